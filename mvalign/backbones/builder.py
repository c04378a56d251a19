"""What is known of a backbone before there is one: its config, its checks, and how to make or load it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mvalign.causal import CausalModel
from mvalign.config import Section, SharedConfig
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.pretrained.hub import Repository

if TYPE_CHECKING:
    import torch

    from mvalign.backbones.backbone import Backbone
    from mvalign.pretrained.clip import Clip


class Builder(ABC):
    """`create` and `load` are all that a backbone must have. They import torch; the checks come before and do not."""

    Options: ClassVar[type[Section]] = Section
    """Its own section of the config."""
    how_to_choose: ClassVar[str] = "Drop them, or choose it with the key backbone."
    newer_defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    """By section: those that the first release did not have. A run that it began goes on without them."""
    stock_marker: ClassVar[str | None] = None
    """The file that marks a published checkpoint which it opens without an `mvalign.json`."""
    formats: ClassVar[tuple[str, ...]] = ()
    """Those of other tools that `export` writes."""

    def __init__(self, config: SharedConfig, options: Any) -> None:
        self.config, self.options = config, options

    @abstractmethod
    def create(self, data: TrainingData, device: "torch.device") -> "Backbone":
        """Ready to be trained on this data. torch's generator has been seeded."""

    @staticmethod
    @abstractmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", *, stock: bool) -> "Backbone":
        """What `Backbone.save` wrote, or a `stock` checkpoint, ready to edit with."""

    @classmethod
    def load_trained(
        cls, outline: Path, trained: Mapping[str, "torch.Tensor"], causal: CausalModel, device: "torch.device"
    ) -> "Backbone":
        """What `Backbone.save_outline` wrote, with the weights of a training checkpoint."""
        from mvalign.networks.weights import restore

        backbone = cls.load(outline, causal, device, stock=False)
        restore(backbone.network, trained, outline)
        return backbone

    @staticmethod
    def export(folder: Path, trained: Mapping[str, "torch.Tensor"] | None, format: str, out: Path) -> None:
        """Write a model, or an outline with its `trained` weights, in one of `formats`."""
        raise InputError(f"{folder} has no form that other tools load. A LoRA of Stable Diffusion has.")

    @staticmethod
    def download(repository: Repository) -> None:
        """Fetch the files that `load` reads."""
        repository.get_network("unet")

    @staticmethod
    def defaults(given: dict[str, Any]) -> dict[str, Any]:
        """For the shared keys, with a length. `given` is what the user wrote, not yet validated."""
        return {"minutes": 10}

    def defaults_for(self, data: TrainingData) -> dict[str, Any]:
        """Nested keys that suit this data better than the usual defaults. They hold where none was given."""
        return {}

    def check_config(self) -> None:
        """Refuse shared keys that ask for what this backbone cannot do."""
        if self.config.base:
            raise InputError(
                f"The {self.config.backbone} backbone trains from scratch. Drop --base, or the key backbone."
            )
        if self.config.loss.text:
            raise InputError(
                "loss.text compares a picture with its caption, so it needs Stable Diffusion. Give --base."
            )

    def check_sources(self) -> None:  # noqa: B027
        """Refuse weights to start from that are missing or of the wrong kind, without fetching them."""

    def check_data(self, data: TrainingData) -> None:
        """Refuse data that lacks what the backbone is conditioned on."""
        if not data.train.causal.names:
            raise InputError(
                "These pictures have captions and no variables, so they need Stable Diffusion. Give --base."
            )

    def local_base(self) -> Path | None:
        """The weights that it starts from, if they lie on this machine."""
        return None

    def base_fingerprint(self) -> str:
        """A hash of the weights that it starts from."""
        return ""

    def disk(self) -> float:
        """GiB that a run takes, where that is worth a warning."""
        return 0.0

    def estimates(self, data: TrainingData, device: "torch.device", steps: int | None, processes: int) -> list[str]:
        """Lines on memory and time for `--dry-run`. With none, the backbone is small enough to try."""
        return []

    def clip(self, device: "torch.device") -> "Clip | None":
        """For the text term."""
        return None
