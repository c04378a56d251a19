"""Networks of our own on disk: `config.json` beside safetensors, as diffusers lays a component out."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from mvalign.errors import InputError
from mvalign.files import atomic, read_json, write_text

WEIGHTS = "diffusion_pytorch_model.safetensors"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Whole or not at all."""
    with atomic(path, durable=True) as scratch:
        try:
            safetensors.torch.save_file(
                {k: v.detach().cpu().contiguous() for k, v in tensors.items()}, scratch, metadata
            )
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # safetensors writes for the owner alone.


def save_network(folder: Path, network: nn.Module, config: Mapping[str, Any], half: bool) -> None:
    tensors = {k: v.half() if half and v.dtype == torch.float32 else v for k, v in network.state_dict().items()}
    save_tensors(folder / WEIGHTS, tensors)
    write_text(folder / "config.json", json.dumps(config, indent=2) + "\n")


@contextmanager
def stored_network(folder: Path) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """The config and the weights, to build a network from. Whatever is wrong with them is reported by folder."""
    config = read_json(folder / "config.json")
    try:
        yield config, safetensors.torch.load_file(folder / WEIGHTS)
    except (OSError, SafetensorError, RuntimeError, KeyError, TypeError, ValueError, IndexError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The weights in {folder} are damaged or do not fit their config.json ({reason}).") from None
