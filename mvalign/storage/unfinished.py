"""A training checkpoint as a model: its weights, and the outline that says what network they belong to."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from safetensors import SafetensorError, safe_open

from mvalign.errors import InputError
from mvalign.files import check_format
from mvalign.pretrained.hub import RECORD

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
OUTLINE = "outline"
"""In an unfinished run: a model folder that lacks the trained weights, and the reader."""
PATTERNS = "denoiser-*.safetensors", "retoucher-*.safetensors"
"""Of the checkpoints of the networks that edit, in the order in which they train."""


class Checkpoint(NamedTuple):
    path: Path
    outline: Path

    def weights_for(self, task: str) -> "dict[str, Tensor] | None":
        """Their moving average, if the run keeps one. None if the checkpoint is of another task."""
        if not self.path.name.startswith(task):
            return None
        try:
            with safe_open(self.path, "pt") as file:
                check_format(self.path, json.loads(file.metadata()["mvalign"])["format"], CHECKPOINT_FORMAT)
                keys = list(file.keys())
                part = "average/" if any(key.startswith("average/") for key in keys) else "weights/"
                weights = {key.removeprefix(part): file.get_tensor(key) for key in keys if key.startswith(part)}
        except (OSError, SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{self.path} is damaged ({error}). Give another checkpoint.") from None
        if not weights:
            raise InputError(f"{self.path} holds no weights. Give another checkpoint.")
        return weights


def first_checkpoints(run: Path) -> list[Path]:
    """Those of the network that a run trains first, the oldest first."""
    for pattern in PATTERNS:
        if saved := sorted((run / "checkpoints").glob(pattern)):
            return saved
    return []


def find(path: Path) -> Checkpoint | None:
    """The checkpoint at `path`, or the last of an unfinished run there."""
    if path.is_file():
        run = path.absolute().parent.parent
        if not any(map(path.match, PATTERNS)):
            raise InputError(f"{path} is a file. A model is a folder, or one of a run's checkpoints/{PATTERNS[0]}.")
        for outline in run, run / OUTLINE:
            if (outline / RECORD).exists():
                return Checkpoint(path, outline)
        raise InputError(f"{path} opens only in the checkpoints/ of its run. If it lies there, resume the run first.")
    if (path / RECORD).exists() or not (path / OUTLINE / RECORD).exists():
        return None
    saved = first_checkpoints(path)
    if not saved:
        raise InputError(f"The training in {path} has no checkpoint yet. Wait for one, or run its command again.")
    log.warning("The training in %s has not finished, so this is its last checkpoint, %s.", path, saved[-1].name)
    return Checkpoint(saved[-1], path / OUTLINE)
