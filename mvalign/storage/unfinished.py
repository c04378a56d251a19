"""A training checkpoint as a model: its weights, and the outline that says what network they belong to."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from torch import Tensor

from mvalign.errors import InputError
from mvalign.files import check_format

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
OUTLINE = "outline"
"""In an unfinished run: a model folder that lacks the trained weights, and the reader."""
DENOISERS = "denoiser-*.safetensors"


class Checkpoint(NamedTuple):
    path: Path
    outline: Path

    def weights(self) -> dict[str, Tensor]:
        """Their moving average, if the run keeps one."""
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


def find(path: Path, record: str) -> Checkpoint | None:
    """The checkpoint at `path`, or the last of an unfinished run there. `record` is the file that marks a model."""
    if path.is_file():
        run = path.absolute().parent.parent
        if not path.match(DENOISERS):
            raise InputError(f"{path} is a file. A model is a folder, or one of a run's checkpoints/{DENOISERS}.")
        for outline in run, run / OUTLINE:
            if (outline / record).exists():
                return Checkpoint(path, outline)
        raise InputError(f"{path} opens only in the checkpoints/ of its run. If it lies there, resume the run first.")
    if (path / record).exists() or not (path / OUTLINE / record).exists():
        return None
    saved = sorted((path / "checkpoints").glob(DENOISERS))
    if not saved:
        raise InputError(f"The training in {path} has no checkpoint yet. Wait for one, or run its command again.")
    log.warning("The training in %s has not finished, so this is its last checkpoint, %s.", path, saved[-1].name)
    return Checkpoint(saved[-1], path / OUTLINE)
