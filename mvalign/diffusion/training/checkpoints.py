"""Checkpoints: one safetensors file each, which is either whole or absent."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from mvalign.diffusion.weights import save_tensors
from mvalign.errors import InputError
from mvalign.files import check_format

FORMAT = 1


@dataclass
class Progress:
    """All that changes in training. Randomness is not in it: that derives from the step."""

    weights: dict[str, Tensor]
    average: dict[str, Tensor]
    optimizer: Any
    scaler: Any = None
    step: int = 0

    def save(self, path: Path) -> None:
        tensors = {f"weights/{name}": value for name, value in self.weights.items()}
        tensors |= {f"average/{name}": value for name, value in self.average.items()}
        for name, parameter in self.weights.items():
            tensors |= {f"optimizer/{name}/{key}": v for key, v in self.optimizer.state.get(parameter, {}).items()}
        scaler = self.scaler.state_dict() if self.scaler else {}
        save_tensors(path, tensors, {"mvalign": json.dumps({"format": FORMAT, "step": self.step, "scaler": scaler})})

    @torch.no_grad()
    def load(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                record = json.loads(file.metadata()["mvalign"])
                check_format(path, record["format"], FORMAT)
                if missing := {f"weights/{name}" for name in self.weights} - set(file.keys()):
                    raise KeyError(min(missing))
                for key in file.keys():  # noqa: SIM118
                    self._restore(file.get_tensor(key), *key.split("/"))
        except (SafetensorError, KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it to resume from the one before.") from None
        self.step = record["step"]
        if self.scaler and record["scaler"]:
            self.scaler.load_state_dict(record["scaler"])

    def _restore(self, value: Tensor, part: str, name: str, key: str = "") -> None:
        parameter = self.weights[name]
        if part != "optimizer":
            (self.weights if part == "weights" else self.average)[name].copy_(value)
        elif key == "step":
            fused = self.optimizer.defaults.get("fused")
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
        last = "".join(
            f" {path.name} is whole, and the same command resumes from it." for path in saved(folder, task)[-1:]
        )
        raise InputError(f"Step {progress.step} was not saved. {error}. Is the disk full?{last}") from None
    for path in saved(folder, task)[:-count]:
        path.unlink()
