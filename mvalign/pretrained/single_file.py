"""A checkpoint in one `.safetensors` file, as ComfyUI and A1111 have it, unpacked into the layout of diffusers."""

import logging
import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from mvalign.errors import InputError
from mvalign.files import cache_error
from mvalign.pretrained import architectures
from mvalign.pretrained.architectures import Architecture
from mvalign.pretrained.layout import INDEX, WEIGHTS, unsupported

log = logging.getLogger(__name__)

FIRST_KERNEL = "model.diffusion_model.input_blocks.0.0.weight"
VAE, SECOND_ENCODER = "first_stage_model.", "conditioner.embedders.1.model."


def identify(path: Path) -> tuple[Architecture, dict[str, Any]]:
    """From the file's header: its architecture, and how its noise schedule differs from the usual one."""
    if path.suffix.lower() != ".safetensors":
        raise InputError(
            f"{path} is not a .safetensors file. mvalign does not read .ckpt or .bin files, which can run code: if you "
            "trust it, convert it with StableDiffusionPipeline.from_single_file(FILE).save_pretrained(FOLDER)"
        )
    try:
        with safe_open(path, "numpy") as file:
            keys, metadata = set(file.keys()), file.metadata() or {}
            channels = file.get_slice(FIRST_KERNEL).get_shape()[1] if FIRST_KERNEL in keys else None
    except SafetensorError as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Download it again.") from None

    def has(prefix: str) -> bool:
        return any(key.startswith(prefix) for key in keys)

    if any("lora" in key for key in keys):
        raise InputError(f"{path} holds a LoRA and no whole checkpoint. Give the checkpoint that it adapts.")
    if has("edm_"):
        raise unsupported(str(path), "a model with the noise schedule of EDM (it has edm_ keys)")
    if channels is None:
        raise unsupported(str(path), "a file without a UNet of Stable Diffusion")
    if channels != 4:
        raise unsupported(str(path), f"an inpainting or image-conditioned model ({channels} channels in)")
    if not has(VAE):
        raise InputError(f"{path} has no VAE. Give a checkpoint that has one baked in.")
    if has(SECOND_ENCODER) and has("conditioner.embedders.0.transformer."):
        return architectures.SDXL, _noise(path, keys, metadata)
    if has("cond_stage_model.transformer."):
        return architectures.SD1, _noise(path, keys, metadata)
    raise unsupported(str(path), "Stable Diffusion 2, a refiner or a file without its text encoder")


def _noise(path: Path, keys: set[str], metadata: dict[str, str]) -> dict[str, Any]:
    """No weight tells v from noise. ComfyUI reads marker keys, kohya writes metadata, and A1111 reads a YAML file."""
    beside = path.with_suffix(".yaml")
    in_yaml = beside.is_file() and re.search(rb"(?m)^\s*parameterization:\s*[\"']?v\b", beside.read_bytes())
    if "v_pred" in keys or metadata.get("modelspec.prediction_type") == "v" or in_yaml:
        return {"prediction_type": "v_prediction", "rescale_betas_zero_snr": "ztsnr" in keys}
    return {}


def unpack(path: Path, architecture: Architecture, noise: dict[str, Any], folder: Path, *, weights: bool) -> None:
    """Write what the folder lacks, each file whole or not at all."""
    files = {part: folder / part / f"{WEIGHTS[part]}.safetensors" for part in architecture.parts}
    try:
        if not (folder / INDEX).exists():
            architecture.write(folder, **noise)
        if weights and not all(file.exists() for file in files.values()):
            from mvalign.networks.weights import save_tensors

            log.info("Unpacking %s, as %s, into %s.", path, architecture.title, folder)
            for part, tensors in _converted(path, architecture).items():
                save_tensors(files[part], tensors, {"format": "pt"})
    except OSError as error:
        raise cache_error(folder, error) from None


def _converted(path: Path, architecture: Architecture) -> dict[str, dict[str, Any]]:
    import safetensors.torch
    from diffusers.loaders import single_file_utils as convert

    tensors = safetensors.torch.load_file(path)
    # Early files lack this level of CLIP's names.
    tensors = {
        re.sub(r"^(cond_stage_model\.transformer\.)(?!text_model)", r"\1text_model.", key): tensor
        for key, tensor in tensors.items()
    }
    try:
        parts = {
            "unet": convert.convert_ldm_unet_checkpoint(tensors, architecture.parts["unet"]),
            "vae": convert.convert_ldm_vae_checkpoint(tensors, architecture.parts["vae"]),
            "text_encoder": convert.convert_ldm_clip_checkpoint(tensors),
        }
        if architecture.xl:
            parts["text_encoder_2"] = convert.convert_open_clip_checkpoint(None, tensors, SECOND_ENCODER)
    except (KeyError, AttributeError, IndexError) as error:
        raise InputError(f"{path} does not have the weights of {architecture.title} ({error}).") from None
    return parts
