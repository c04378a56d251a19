"""Checkpoints: one safetensors file each, which is either whole or absent."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from mvalign import stored
from mvalign.errors import InputError
from mvalign.files import check_format
from mvalign.networks.weights import save_tensors
from mvalign.storage.unfinished import CHECKPOINT_FORMAT as FORMAT


@dataclass(frozen=True)
class _Metadata:
    step: int
    scaler: dict[str, Any]


@dataclass
class Progress:
    """All that changes in training. Randomness is not in it: that derives from the step."""

    weights: dict[str, Tensor]
    average: dict[str, Tensor]
    optimizer: Any
    scaler: Any = None
    step: int = 0

    def save(self, path: Path) -> None:
        tensors = {}
        for name, parameter in self.weights.items():
            tensors[f"weights/{name}"] = parameter
            if self.average:
                tensors[f"average/{name}"] = self.average[name]
            for key, value in self.optimizer.state.get(parameter, {}).items():
                tensors[f"optimizer/{name}/{key}"] = value
        scaler = self.scaler.state_dict() if self.scaler else {}
        save_tensors(path, tensors, {"mvalign": json.dumps({"format": FORMAT, "step": self.step, "scaler": scaler})})

    @torch.no_grad()
    def load(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                record = json.loads(file.metadata()["mvalign"])
                check_format(path, record["format"], FORMAT)
                missing = {f"weights/{name}" for name in self.weights} - set(file.keys())
                if missing:
                    raise KeyError(min(missing))
                for key in file.keys():  # noqa: SIM118
                    self._restore(file.get_tensor(key), *key.split("/"))
        except (SafetensorError, KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it to resume from the one before.") from None
        metadata = stored.parse(_Metadata, record, path)
        self.step = metadata.step
        if self.scaler and metadata.scaler:
            self.scaler.load_state_dict(metadata.scaler)

    def _restore(self, value: Tensor, part: str, name: str, key: str = "") -> None:
        parameter = self.weights[name]
        if part == "weights":
            parameter.copy_(value)
        elif part == "average":
            self.average[name].copy_(value)
        elif key == "step":
            fused = any(parameter in set(group["params"]) for group in self.optimizer.param_groups if group["fused"])
            self.optimizer.state[parameter][key] = value.to(parameter.device if fused else "cpu", copy=True)
        else:
            self.optimizer.state[parameter][key] = torch.empty_like(parameter).copy_(value)


def saved(folder: Path, task: str) -> list[Path]:
    """The oldest first."""
    return sorted(folder.glob(f"{task}-*.safetensors"))


def keep(progress: Progress, folder: Path, task: str, count: int) -> None:
    """Save, and only then drop the oldest."""
    try:
        progress.save(folder / f"{task}-{progress.step:09}.safetensors")
    except OSError as error:
        message, earlier = f"Step {progress.step} was not saved. {error}. Is the disk full?", saved(folder, task)
        if earlier:
            message += f" {earlier[-1].name} is whole, and the same command resumes from it."
        raise InputError(message) from None
    for path in saved(folder, task)[:-count]:
        path.unlink()
