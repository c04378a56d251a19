"""Writing a fine-tuned UNet and its frozen parts as a pipeline that stock diffusers opens."""

import json
import shutil
from pathlib import Path
from typing import Any

import diffusers

from mvalign.files import atomic, write_text
from mvalign.networks.diffusers_unet import Network
from mvalign.networks.weights import save_tensors
from mvalign.pretrained.base import Base
from mvalign.pretrained.layout import DIFFUSERS, INDEX, SCHEDULER, WEIGHTS, Layout, index_of

NOISE_KEYS = (
    *("num_train_timesteps", "beta_start", "beta_end", "beta_schedule", "trained_betas"),
    *("prediction_type", "rescale_betas_zero_snr"),
)


def ddim_config(layout: Layout) -> dict[str, Any]:
    """The checkpoint's noise schedule, with which `DDIMScheduler` takes the steps that we take."""
    noise = {key: layout.scheduler[key] for key in NOISE_KEYS if key in layout.scheduler}
    return noise | {"clip_sample": False, "set_alpha_to_one": True, "timestep_spacing": "trailing", "steps_offset": 1}


def save_pipeline(network: Network, base: Base, size: tuple[int, int], folder: Path) -> None:
    """Each file whole or not at all, and the index last. A twin becomes an InstructPix2Pix pipeline."""
    layout, weights = base.layout, network.unet.state_dict()
    if network.twin:
        weights["conv_in.weight"] = network.twin.widened(weights["conv_in.weight"])
    save_tensors(folder / "unet" / f"{DIFFUSERS}.safetensors", weights, {"format": "pt"})
    width, height = (side // layout.factor for side in size)
    shape = {"sample_size": width if width == height else [height, width]}
    if layout.xl:  # Its pipeline takes no pair of sides.
        shape["sample_size"] = max(width, height)
    _write(folder / "unet" / "config.json", layout.unet | shape | {"in_channels": weights["conv_in.weight"].shape[1]})
    for part in "vae", *layout.encoders, *layout.tokenizers:
        for path in base.files(part):
            # An fp16 variant takes the plain name, which is the one that diffusers looks for.
            whole = path.name == f"{WEIGHTS.get(part)}.fp16.safetensors" or path.name.endswith(".index.fp16.json")
            with atomic(folder / part / (path.name.replace(".fp16", "") if whole else path.name)) as scratch:
                shutil.copyfile(path, scratch)
    for part in layout.encoders:  # Or transformers would load it as fp16, beside a UNet in fp32.
        config = {key: value for key, value in getattr(layout, part).items() if key != "torch_dtype"}
        write_text(folder / part / "config.json", json.dumps(config | {"dtype": "float32"}, indent=2))
    _write(folder / SCHEDULER, {"_class_name": "DDIMScheduler", **ddim_config(layout)})
    _write(folder / INDEX, index_of(xl=layout.xl, twin=bool(network.twin), zero_empty=layout.zero_empty))


def _write(path: Path, config: dict[str, Any]) -> None:
    config = {key: value for key, value in config.items() if key != "_name_or_path"}
    write_text(path, json.dumps(config | {"_diffusers_version": diffusers.__version__}, indent=2) + "\n")
