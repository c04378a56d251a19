"""A model as four parts. The trainer and the editor use them, and never ask of which kind they are."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from mvalign.backbones.codecs import Codec
from mvalign.backbones.conditioners import Conditioner
from mvalign.backbones.heads.plain import Head
from mvalign.config import METHODS, OptimizerConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Tree, each, sent
from mvalign.errors import InputError
from mvalign.networks.clips.config import ClipSpec
from mvalign.networks.clips.motion import MotionNetwork
from mvalign.networks.muon import Muon


class Backbone(ABC):
    """A subclass chooses the parts, and stores them. docs/architecture.md says how to add one."""

    half = False
    """Whether its model folder stores weights as fp16."""
    twin_dropout = 0.0
    """The share of the twin's pairs that train only the network's cheap layers."""
    is_large = False
    """Whether the activations of several passes are too many to keep."""
    clips: ClipSpec | None = None
    """What its clips are like. None if it edits pictures."""
    motion: MotionNetwork | None = None
    """It trains after the network, on the tracks that the network finds."""

    def __init__(
        self,
        codec: Codec,
        conditioner: Conditioner,
        network: nn.Module,
        head: Head | None,
        schedule: Schedule,
        size: Size,
    ) -> None:
        """With a head it is a twin, and its `Network` takes a reference. `size` is that of its pictures."""
        self.codec = codec
        self.conditioner = conditioner
        self.network = network
        self.head = head
        self.schedule = schedule
        self.size = size
        if head:
            for name, layer in head.layers().items():
                network.set_submodule(name, layer)

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the weights into a model folder, with all else that shapes an edit."""

    def save_outline(self, folder: Path) -> None:
        """Before training: what `Builder.load` needs beside a checkpoint."""
        self.save(folder)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def methods(self) -> tuple[str, ...]:
        """Those by which it can edit."""
        return tuple(method for method in METHODS if method != "twin" or self.head)

    def encode(self, pictures: Pixels) -> Tensor:
        """(batch, height, width, 3) bytes as latents, on the network's device."""
        return self.codec.encode(pictures, self.device)

    def condition(self, prompts: Sequence[Prompt]) -> Tree:
        """On the network's device."""
        return each(lambda tensor: sent(tensor, self.device), self.conditioner(prompts))

    def size_for(self, picture: Size) -> Size:
        """The size at which it takes a picture of this size."""
        return self.size

    def optimizer(self, config: OptimizerConfig) -> torch.optim.Optimizer:
        """Of the parameters that require gradients."""
        return Muon(self.network, config)

    def layers(self) -> dict[str, nn.Module]:
        """By the names that `loss.subspace_layers` takes."""
        return dict(self.network.named_modules())

    def scale_lora(self, scale: float) -> None:
        raise InputError("--lora-scale needs a model that was trained with LoRA.")
