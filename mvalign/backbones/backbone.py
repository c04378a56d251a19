"""What the trainer and the editor need of a diffusion model. docs/architecture.md says how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from mvalign.config import OptimizerConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Tree
from mvalign.diffusion.twin import TwinTerm
from mvalign.errors import InputError


class Backbone(ABC):
    network: nn.Module
    """The denoiser, a `Network`. Its parameters that require gradients are what training changes."""
    schedule: Schedule
    size: tuple[int, int]
    """Width and height of the pictures that it works on."""
    latent_shape: tuple[int, int, int]
    """(channel, y, x)"""
    twins: bool = False
    """Whether the network takes a `Twin` and predicts a mask."""
    twin_term: TwinTerm | None = None
    captions: Callable[[Prompt], str] | None = None
    """How it words a prompt, if it is conditioned on text."""
    half: bool = False
    """Whether its model folder stores weights as fp16."""

    @abstractmethod
    def encode(self, pictures: Pixels) -> Tensor:
        """(batch, height, width, 3) pictures as fp32 latents, (batch, channel, y, x), on the network's device."""

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor:
        """Latents as (batch, 3, height, width) in about [-1, 1]. Gradients pass through."""

    @abstractmethod
    def condition(self, prompts: Sequence[Prompt]) -> Tree:
        """Tensors that lead with the batch, on the network's device."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the weights into a model folder, the denoiser's under `unet/`, with all else that shapes an edit."""

    def save_outline(self, folder: Path) -> None:
        """Before training: what `Builder.load_trained` needs beside a checkpoint."""
        self.save(folder)

    def size_for(self, picture: tuple[int, int]) -> tuple[int, int]:
        """The size at which it takes a picture of this size."""
        return self.size

    def scale_lora(self, scale: float) -> None:
        raise InputError("--lora-scale needs a model that was trained with LoRA.")

    def optimizer(self, config: OptimizerConfig) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(trained, config.lr, weight_decay=config.weight_decay, fused=True)

    def layers(self) -> dict[str, nn.Module]:
        """By the names that `loss.subspace_layers` takes."""
        return dict(self.network.named_modules())

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def in_pixels(self) -> bool:
        """Whether its latents are the pictures themselves."""
        return self.latent_shape == (3, *self.size[::-1])
