"""LoRA: trained through peft, and stored as `load_lora_weights` reads it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mvalign.errors import InputError
from mvalign.networks.weights import read_tensors, save_tensors
from mvalign.pretrained.layout import LORA

ATTENTION = ("to_q", "to_k", "to_v", "to_out.0")
DOWN, UP = ".lora_A.weight", ".lora_B.weight"


def attach(unet: Any, rank: int, frozen: torch.dtype, targets: Sequence[str] = ATTENTION) -> None:
    """Leave only the adapters to train, in fp32. Alpha is the rank, so the file needs no scale."""
    from peft import LoraConfig, inject_adapter_in_model

    unet.requires_grad_(False)
    config = LoraConfig(r=rank, lora_alpha=rank, init_lora_weights="gaussian", target_modules=list(targets))
    inject_adapter_in_model(config, unet)
    for layer in unet.modules():
        # Autocast would round these at every pass. Norms stay in fp32, as it keeps them.
        if isinstance(layer, nn.Linear | nn.Conv2d) and not layer.weight.requires_grad:
            layer.to(frozen)


def adapters_among(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Of a network's weights, or of those in a training checkpoint, under the keys that they are stored by."""
    return {name.replace(".default.", "."): weight for name, weight in weights.items() if ".lora_" in name}


def save(network: nn.Module, folder: Path) -> None:
    save_tensors(folder / LORA, adapters_among(dict(network.named_parameters())), {"format": "pt"})


def read(folder: Path) -> dict[str, Tensor]:
    return read_tensors(folder / LORA)


def others_among(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: weight for name, weight in weights.items() if ".lora_" not in name}


@torch.no_grad()
def merged_weights(unet: nn.Module) -> dict[str, Tensor]:
    """Those of a UNet in training, as a UNet without adapters has them."""
    weights = {name.replace(".base_layer.", "."): weight for name, weight in others_among(unet.state_dict()).items()}
    for layer, (down, up) in by_layer(adapters_among(unet.state_dict())).items():
        weight = weights[f"{layer}.weight"]
        weights[f"{layer}.weight"] = weight + _product(down, up, weight)
    return weights


def _product(down: Tensor, up: Tensor, like: Tensor) -> Tensor:
    return (up.float().flatten(1) @ down.float().flatten(1)).view(like.shape).to(like.device)


def by_layer(adapters: Mapping[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
    """The UNet's name of each adapted layer -> its down and up matrices."""
    layers = sorted({name.removesuffix(DOWN).removesuffix(UP) for name in adapters})
    try:
        return {layer.removeprefix("unet."): (adapters[layer + DOWN], adapters[layer + UP]) for layer in layers}
    except KeyError as error:
        raise InputError(f"The LoRA is damaged: it lacks {error}.") from None


@torch.no_grad()
def merge(unet: Any, adapters: Mapping[str, Tensor], scale: float, folder: Path) -> None:
    """Add the adapters to the weights, so that an edit costs what it does without them."""
    try:
        for layer, (down, up) in by_layer(adapters).items():
            weight = unet.get_parameter(f"{layer}.weight")
            weight += scale * _product(down, up, weight)
    except (AttributeError, RuntimeError) as error:
        raise InputError(f"The LoRA in {folder} is damaged or does not fit its base ({error}).") from None
