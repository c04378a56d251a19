"""The stable backbone: a Stable Diffusion 1.x checkpoint, conditioned on captions.

diffusers takes seconds to import, so a checkpoint is found and checked before it is.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mvalign.errors import require

if TYPE_CHECKING:
    import torch

    from mvalign.causal import CausalModel
    from mvalign.diffusion.stable.backbone import Stable
    from mvalign.diffusion.stable.base import Base
    from mvalign.diffusion.training.config import Config
    from mvalign.diffusion.training.data import TrainingData


def check_installed() -> None:
    require("stable", "Stable Diffusion", "diffusers", "transformers", "peft")


def create(config: "Config", data: "TrainingData", device: "torch.device", base: "Base | None" = None) -> "Stable":
    """The config's base, ready to be fine-tuned on this data."""
    from mvalign.diffusion.stable.base import Base

    check_installed()
    base = base or Base.find(str(config.base))
    from mvalign.diffusion.stable.assembly import for_training

    return for_training(base, config, data, device)


def load(folder: Path, config: Mapping[str, Any], causal: "CausalModel", device: "torch.device") -> "Stable":
    """A folder that training wrote, or a stock checkpoint, ready to edit with."""
    from mvalign.diffusion.stable.base import Notes

    check_installed()
    notes = Notes.read(folder, required=bool(config))
    base = notes.find_base(folder)
    from mvalign.diffusion.stable.assembly import for_editing

    return for_editing(base, notes, folder, causal, device)
