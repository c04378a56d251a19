"""A contrast folder as captioned tensors, for a training loop of one's own."""

import functools
from typing import Any

import torch
from datasets import Dataset

from mvalign.contrasts.captions import caption
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.store import PictureStore
from mvalign.errors import InputError


def captioned_tensors(folder: ContrastFolder, style: str = "terse") -> Dataset:
    """One item a contrast, so that no shuffle or batch parts its worlds. The pictures stay on disk until they are read.

    An item has `contrast`, `captions` (one a world, the factual first) and `pixel_values`, (world, 3, height, width)
    in [-1, 1]. Clips have their frames after the world.
    """
    if not len(folder):
        raise InputError(f"This part of {folder.path} has no contrasts.")
    store = folder.resized(folder.size).store
    assert store is not None
    indices = range(len(folder))
    columns = {
        "contrast": [folder.id(index) for index in indices],
        "captions": [_captions(folder, index, style) for index in indices],
        "pixel_values": folder.indices,
    }
    return Dataset.from_dict(columns).with_transform(functools.partial(_with_tensors, store))


def _captions(folder: ContrastFolder, index: int, style: str) -> list[str]:
    if style != "column" and folder.causal.names:
        return [caption(state, style, folder.causal) for state in folder.states(index)]
    if not folder.has_captions:
        raise InputError(f"{folder.path} has no caption column. Add one, or choose another style.")
    return [text or "" for text in folder.captions(index)]


def _with_tensors(store: PictureStore, batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Until here, `pixel_values` holds places in the store."""
    if "pixel_values" not in batch:
        return batch
    tensors = [torch.tensor(store[place]).movedim(-1, -3) / 127.5 - 1 for place in batch["pixel_values"]]
    return batch | {"pixel_values": tensors}
