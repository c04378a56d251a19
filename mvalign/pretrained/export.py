"""Writing a fine-tuned UNet and its frozen parts as a pipeline that stock diffusers opens."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import diffusers
from torch import Tensor

from mvalign.files import atomic, write_text
from mvalign.networks.text_unet import TextUNet
from mvalign.networks.weights import save_tensors
from mvalign.pretrained.base import Base
from mvalign.pretrained.layout import DIFFUSERS, INDEX, SCHEDULER, WEIGHTS, Layout
from mvalign.pretrained.stable_layout import StableLayout, index_of


def ddim_config(layout: Layout) -> dict[str, Any]:
    """The checkpoint's noise schedule, with which `DDIMScheduler` takes the steps that we take."""
    steps = {"clip_sample": False, "set_alpha_to_one": True, "timestep_spacing": "trailing", "steps_offset": 1}
    return layout.noise | steps


def save_unet(folder: Path, weights: Mapping[str, Tensor], config: dict[str, Any]) -> None:
    save_tensors(folder / "unet" / f"{DIFFUSERS}.safetensors", weights, {"format": "pt"})
    _write(folder / "unet" / "config.json", config)


def sample_size(size: tuple[int, int], factor: int) -> int | list[int]:
    width, height = (side // factor for side in size)
    return width if width == height else [height, width]


def save_pixel_pipeline(weights: Mapping[str, Tensor], layout: Layout, size: tuple[int, int], folder: Path) -> None:
    """`DDPMPipeline` opens it, and draws pictures of any state."""
    config = layout.unet | {"sample_size": sample_size(size, 1), "num_class_embeds": None}
    save_unet(folder, weights, config)
    _write(folder / SCHEDULER, layout.scheduler | {"_class_name": "DDPMScheduler"})
    parts = {"unet": ["diffusers", "UNet2DModel"], "scheduler": ["diffusers", "DDPMScheduler"]}
    _write(folder / INDEX, {"_class_name": "DDPMPipeline", **parts})


def save_pipeline(network: TextUNet, base: Base[StableLayout], size: tuple[int, int], folder: Path) -> None:
    """Each file whole or not at all, and the index last. A twin becomes an InstructPix2Pix pipeline."""
    layout, weights = base.layout, network.unet.state_dict()
    if network.twin:
        weights["conv_in.weight"] = network.twin.widened(weights["conv_in.weight"])
    cells = max(size) // layout.factor if layout.xl else sample_size(size, layout.factor)  # SDXL takes no two sides.
    save_unet(folder, weights, layout.unet | {"sample_size": cells, "in_channels": weights["conv_in.weight"].shape[1]})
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
