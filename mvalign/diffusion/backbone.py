"""What the trainer and the editor need of a diffusion model. docs/architecture.md says how to add one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from mvalign.contrasts.contrast import Pixels
from mvalign.diffusion.schedule import Schedule
from mvalign.errors import InputError

if TYPE_CHECKING:
    from mvalign.diffusion.training.config import OptimizerConfig


@dataclass(frozen=True)
class Prompt:
    """What a picture should show. The state may leave variables out; the empty prompt is the unconditional one."""

    state: Mapping[str, str] = field(default_factory=dict)
    caption: str | None = None


class Twin(NamedTuple):
    """The factual world, for a denoiser that can look at it."""

    latent: Tensor
    condition: Tensor
    shown: Tensor
    """(batch,) bool: the others are denoised without it."""
    probes: Tensor | None = None
    """(batch, probes): flat indices of the pixels whose `Output.colours` training wants."""


class Output(NamedTuple):
    value: Tensor
    """The noise, v or clean latent, as the schedule says. In fp32."""
    mask: Tensor | None = None
    """(batch, 1, height, width): logits that a pixel differs from the twin's."""
    colours: Tensor | None = None
    """(batch, probes, palette): logits of each probed pixel's colour."""


Network = Callable[..., Output]
"""`network(noisy, t, condition)`, and `network(noisy, t, condition, twin)` where the backbone has twins."""


class Backbone(Protocol):
    @property
    def network(self) -> nn.Module:
        """The denoiser, a `Network`. Its parameters that require gradients are what training changes."""

    @property
    def schedule(self) -> Schedule: ...

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of the pictures that it works on."""

    @property
    def twins(self) -> bool:
        """Whether the network takes a `Twin` and predicts a mask."""

    @property
    def palette(self) -> Tensor | None:
        """(colours, 3) uint8: what `Output.colours` chooses from."""

    def encode(self, pictures: Pixels) -> Tensor:
        """(batch, height, width, 3) pictures as fp32 latents, (batch, channel, y, x), on the network's device."""

    def decode(self, latents: Tensor) -> Tensor:
        """Latents as (batch, 3, height, width) in about [-1, 1]. Gradients pass through."""

    def condition(self, prompts: Sequence[Prompt]) -> Tensor:
        """(batch, ...), on the network's device."""

    def optimizer(self, config: "OptimizerConfig") -> torch.optim.Optimizer: ...

    def save(self, folder: Path) -> None:
        """Write the weights into a model folder, the denoiser's under `unet/`."""


def to_tensor(pictures: Pixels, device: torch.device | str = "cpu") -> Tensor:
    """(..., height, width, 3) bytes as (..., 3, height, width) in [-1, 1]."""
    return torch.from_numpy(np.array(pictures)).to(device).movedim(-1, -3) / 127.5 - 1


def to_pixels(pictures: Tensor) -> Pixels:
    """The inverse of `to_tensor`. NaN would come out as a black picture, so it is an error."""
    if not pictures.isfinite().all():
        raise InputError("The model's output is not finite. Its weights are damaged, or it needs more precision.")
    return ((pictures.float() + 1) * 127.5).round().clamp(0, 255).byte().movedim(-3, -1).contiguous().cpu().numpy()
