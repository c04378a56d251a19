"""LoRA on the attention layers: trained through peft, and stored as `load_lora_weights` reads it."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from mvalign.diffusion.backbones.stable.layout import LORA
from mvalign.diffusion.weights import save_tensors
from mvalign.errors import InputError

TARGETS = ("to_q", "to_k", "to_v", "to_out.0")
DOWN, UP = ".lora_A.weight", ".lora_B.weight"


def attach(unet: Any, rank: int, frozen: torch.dtype) -> None:
    """Leave only the adapters to train, in fp32. Alpha is the rank, so the file needs no scale."""
    from peft import LoraConfig

    unet.requires_grad_(False)
    unet.add_adapter(LoraConfig(r=rank, lora_alpha=rank, init_lora_weights="gaussian", target_modules=list(TARGETS)))
    for layer in unet.modules():
        # Autocast would round these at every pass. Norms stay in fp32, as it keeps them.
        if isinstance(layer, nn.Linear | nn.Conv2d) and not layer.weight.requires_grad:
            layer.to(frozen)


def save(unet: Any, folder: Path) -> None:
    adapters = {f"unet.{name.replace('.default.', '.')}": p for name, p in unet.named_parameters() if "lora_" in name}
    save_tensors(folder / LORA, adapters, {"format": "pt"})


@torch.no_grad()
def merge(unet: Any, folder: Path) -> None:
    """Add the adapters to the weights, so that an edit costs what it does without them."""
    try:
        adapters = safetensors.torch.load_file(folder / LORA)
        for layer in {name.removesuffix(DOWN).removesuffix(UP) for name in adapters}:
            weight = unet.get_parameter(f"{layer.removeprefix('unet.')}.weight")
            weight += adapters[layer + UP].float() @ adapters[layer + DOWN].float()
    except (OSError, SafetensorError, KeyError, AttributeError, RuntimeError) as error:
        raise InputError(f"{folder / LORA} is damaged or does not fit its base ({error}).") from None
