"""What the frozen encoders have computed, on disk and keyed on content."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mvalign.files import atomic

log = logging.getLogger(__name__)


class Cache:
    """A file an entry, so that processes can share it. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.writable = folder, True

    def get(self, content: bytes, compute: Callable[[], Tensor]) -> Tensor:
        if self.folder is None:
            return compute()
        key = hashlib.sha256(content).hexdigest()
        path = self.folder / key[:2] / f"{key[2:34]}.npy"
        try:
            return torch.from_numpy(np.load(path))
        except (OSError, ValueError, EOFError):
            value = compute()
        if self.writable and value.isfinite().all():
            try:
                with atomic(path) as scratch:
                    np.save(scratch, value.cpu().numpy())
            except OSError as error:
                self.writable = False
                log.warning("Cannot add to the cache in %s (%s), so training will be slower.", self.folder, error)
        return value
