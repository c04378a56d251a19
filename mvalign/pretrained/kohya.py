"""A LoRA under the keys that kohya's scripts write, and that ComfyUI, A1111 and `load_lora_weights` read."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from mvalign.networks.weights import save_tensors
from mvalign.pretrained import lora
from mvalign.pretrained.stable_layout import StableLayout

SD2_WIDTH = 1024
"""Of its text encoder."""


def save(adapters: Mapping[str, Tensor], layout: StableLayout, path: Path) -> None:
    """Alpha is the rank, so a strength of 1 is the LoRA as it was trained."""
    tensors, rank = {}, 0
    for layer, (down, up) in lora.by_layer(adapters).items():
        if layout.xl:
            layer = _in_sgm(layer, layout.unet.get("layers_per_block", 2))
        key, rank = f"lora_unet_{layer.replace('.', '_')}", len(down)
        tensors[f"{key}.lora_down.weight"], tensors[f"{key}.lora_up.weight"] = down, up
        tensors[f"{key}.alpha"] = torch.tensor(float(rank))
    metadata = {"format": "pt", "ss_network_module": "networks.lora"}
    metadata |= {"ss_network_dim": str(rank), "ss_network_alpha": str(rank)}
    metadata["ss_base_model_version"] = _version(layout)
    save_tensors(path, tensors, metadata)


def _version(layout: StableLayout) -> str:
    """As kohya's scripts name the base."""
    if layout.xl:
        return "sdxl_base_v1-0"
    version = "sd_v2" if layout.unet.get("cross_attention_dim") == SD2_WIDTH else "sd_v1"
    return f"{version}_v" if layout.scheduler.get("prediction_type") == "v_prediction" else version


def _in_sgm(layer: str, layers_per_block: int) -> str:
    """For SDXL, kohya has Stability's names of the blocks, which are numbered through all levels."""
    found = re.fullmatch(r"(down|up)_blocks\.(\d+)\.attentions\.(\d+)\.(.+)", layer)
    if not found:
        return layer.replace("mid_block.attentions.0", "middle_block.1")
    number = int(found[2]) * (layers_per_block + 1) + int(found[3])
    if found[1] == "down":
        return f"input_blocks.{number + 1}.1.{found[4]}"
    return f"output_blocks.{number}.1.{found[4]}"
