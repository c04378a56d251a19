"""Writing a fine-tuned UNet and its frozen parts as a pipeline that stock diffusers opens."""

import json
import shutil
from pathlib import Path
from typing import Any

import diffusers

from mvalign.diffusion.backbones.stable.base import Base
from mvalign.diffusion.backbones.stable.layout import DIFFUSERS, INDEX, SCHEDULER, WEIGHTS, Layout
from mvalign.diffusion.weights import save_tensors
from mvalign.files import atomic, write_text

PIPELINE = {
    "_class_name": "StableDiffusionPipeline",
    "unet": ["diffusers", "UNet2DConditionModel"],
    "vae": ["diffusers", "AutoencoderKL"],
    "scheduler": ["diffusers", "DDIMScheduler"],
    "text_encoder": ["transformers", "CLIPTextModel"],
    "tokenizer": ["transformers", "CLIPTokenizer"],
    "safety_checker": [None, None],
    "feature_extractor": [None, None],
    "requires_safety_checker": False,
}
NOISE_KEYS = (
    *("num_train_timesteps", "beta_start", "beta_end", "beta_schedule", "trained_betas"),
    *("prediction_type", "rescale_betas_zero_snr"),
)


def ddim_config(layout: Layout) -> dict[str, Any]:
    """The checkpoint's noise schedule, with which `DDIMScheduler` takes the steps that we take."""
    noise = {key: layout.scheduler[key] for key in NOISE_KEYS if key in layout.scheduler}
    return noise | {"clip_sample": False, "set_alpha_to_one": True, "timestep_spacing": "trailing", "steps_offset": 1}


def save_pipeline(unet: Any, base: Base, size: tuple[int, int], folder: Path) -> None:
    """Each file whole or not at all, and the index last."""
    save_tensors(folder / "unet" / f"{DIFFUSERS}.safetensors", unet.state_dict(), {"format": "pt"})
    width, height = (side // base.layout.factor for side in size)
    cells = width if width == height else [height, width]
    _write(folder / "unet" / "config.json", base.layout.unet | {"sample_size": cells})
    for part in "vae", "text_encoder", "tokenizer":
        for path in base.files(part):
            # An fp16 variant takes the plain name, which is the one that diffusers looks for.
            whole = path.name == f"{WEIGHTS.get(part)}.fp16.safetensors" or path.name.endswith(".index.fp16.json")
            with atomic(folder / part / (path.name.replace(".fp16", "") if whole else path.name)) as scratch:
                shutil.copyfile(path, scratch)
    # Or transformers would load it as fp16, beside a UNet in fp32.
    text_encoder = {key: value for key, value in base.layout.text_encoder.items() if key != "torch_dtype"}
    write_text(folder / "text_encoder" / "config.json", json.dumps(text_encoder | {"dtype": "float32"}, indent=2))
    _write(folder / SCHEDULER, {"_class_name": "DDIMScheduler", **ddim_config(base.layout)})
    _write(folder / INDEX, PIPELINE)


def _write(path: Path, config: dict[str, Any]) -> None:
    config = {key: value for key, value in config.items() if key != "_name_or_path"}
    write_text(path, json.dumps(config | {"_diffusers_version": diffusers.__version__}, indent=2) + "\n")
