"""Networks of our own on disk: `config.json` beside safetensors, as diffusers lays a component out."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from torch import Tensor, nn

from mvalign import stored
from mvalign.errors import InputError
from mvalign.files import WEIGHTS, atomic, read_json, write_text

Spec = TypeVar("Spec", bound=BaseModel)
BLOCK, SCALES = 32, ":scales"
"""Weights in int8 have a scale for each block, stored under their name with this ending."""


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Whole or not at all."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path, durable=True) as scratch:
        try:
            safetensors.torch.save_file(plain, scratch, metadata)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # safetensors writes for the owner alone.


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is damaged or missing ({error}).") from None


def load_into(layers: nn.Module, path: Path) -> None:
    try:
        layers.load_state_dict(read_tensors(path))
    except RuntimeError as error:
        raise InputError(f"{path} is damaged or does not fit its UNet ({str(error).splitlines()[0]}).") from None


def restore(network: nn.Module, trained: Mapping[str, Tensor], outline: Path) -> None:
    """Put the weights of a training checkpoint into a network. It holds only those that train."""
    try:
        if network.load_state_dict(trained, strict=False).unexpected_keys:
            raise RuntimeError
    except RuntimeError:
        raise InputError(f"The checkpoint does not fit the model in {outline}. Is it from another run?") from None


def save_network(folder: Path, network: nn.Module, spec: BaseModel, half: bool, *, int8: bool = False) -> None:
    tensors = quantised(network.state_dict()) if int8 else network.state_dict()
    for name, tensor in tensors.items():
        if half and tensor.dtype == torch.float32:
            tensors[name] = tensor.half()
    save_tensors(folder / WEIGHTS, tensors)
    write_text(folder / "config.json", json.dumps(spec.model_dump(mode="json"), indent=2) + "\n")


def quantised(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The matrices in int8. Rounding moves no weight by more than 0.4% of the largest in its block."""
    found = dict(tensors)
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and tensor.ndim > 1 and tensor.numel() % BLOCK == 0:
            blocks = tensor.reshape(-1, BLOCK)
            scales = (blocks.abs().amax(1, keepdim=True) / 127).clamp(min=1e-12)
            found[name] = (blocks / scales).round().to(torch.int8).view(tensor.shape)
            found[name + SCALES] = scales
    return found


def dequantised(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    found = {name: tensor for name, tensor in tensors.items() if not name.endswith(SCALES)}
    for name, tensor in found.items():
        if name + SCALES in tensors:
            found[name] = (tensor.reshape(-1, BLOCK) * tensors[name + SCALES].float()).view(tensor.shape)
    return found


@contextmanager
def stored_network(folder: Path, kind: type[Spec]) -> Iterator[tuple[Spec, dict[str, Tensor]]]:
    """The config and the weights, to build a network from. Weights that do not fit are reported by folder."""
    spec = stored.parse(kind, read_json(folder / "config.json"), folder / "config.json")
    try:
        weights = dequantised(safetensors.torch.load_file(folder / WEIGHTS))
        for name, tensor in weights.items():
            if not tensor.isfinite().all():
                raise ValueError(f"{name} is not finite")
        yield spec, weights
    except (OSError, SafetensorError, RuntimeError, KeyError, TypeError, ValueError, IndexError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The weights in {folder} are damaged or do not fit their config.json ({reason}).") from None
