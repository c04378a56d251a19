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

Weights = Mapping[str, "torch.Tensor"]


class Builder(ABC):
    """`create` and `load` are all that a backbone must have. They import torch; the checks come before and do not."""

    Options: ClassVar[type[Section]] = Section
    """Its own section of the config."""
    how_to_choose: ClassVar[str] = "Drop them, or choose it with the key backbone."
    pretrained: ClassVar[bool] = False
    reads_captions: ClassVar[bool] = False
    takes_clips: ClassVar[bool] = False
    """Any other trains on the frames of clips."""
    task: ClassVar[str] = "denoiser"
    """The name of its training, in logs and checkpoints."""
    keeps_best: ClassVar[bool] = False
    """Whether the model gets the weights whose edits of the validation set were best."""

    def __init__(self, config: SharedConfig, options: Any) -> None:
        self.config = config
        self.options = options

    @abstractmethod
    def create(self, data: TrainingData, device: "torch.device") -> "Backbone":
        """Ready to be trained on this data. torch's generator has been seeded."""

    @staticmethod
    @abstractmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", trained: Weights | None = None) -> "Backbone":
        """What `Backbone.save` wrote; or what `save_outline` did, with the `trained` weights of a checkpoint."""

    @staticmethod
    def download(repository: Repository) -> None:
        """Fetch the files that `load` reads."""
        repository.get_network("unet")

    @staticmethod
    def export_kohya(folder: Path, trained: Weights | None, out: Path) -> None:
        raise InputError(f"{folder} has no form that other tools load. A LoRA of Stable Diffusion has.")

    @staticmethod
    def defaults(given: dict[str, Any]) -> dict[str, Any]:
        """Nested keys, with a length. `given` is what the user wrote, not yet validated."""
        return {"minutes": 10}

    def defaults_for(self, data: TrainingData) -> dict[str, Any]:
        """Nested keys that suit this data better than the usual defaults. They hold where none was given."""
        return {}

    def fitted(self, data: TrainingData, backbone: "Backbone") -> TrainingData:
        """At the sizes that it trains on."""
        return data.in_buckets(backbone.size, backbone.size_for)

    def check_config(self) -> None:
        """Refuse shared keys that ask for what this backbone cannot do."""
        config = self.config
        if config.base and not self.pretrained:
            raise InputError(f"The {config.backbone} backbone trains from scratch. Drop --base, or the key backbone.")
        if self.pretrained and not config.base:
            raise InputError(f"The {config.backbone} backbone starts from a checkpoint. {self.how_to_choose}")
        if config.loss.text and not self.reads_captions:
            raise InputError(
                "loss.text compares a picture with its caption, so it needs Stable Diffusion. Give --base."
            )

    def check_sources(self) -> None:  # noqa: B027
        """Refuse weights to start from that are missing or of the wrong kind, without fetching them."""

    def check_data(self, data: TrainingData) -> None:
        """Refuse data that lacks what the backbone is conditioned on."""
        if not (data.train.causal.names or self.reads_captions):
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
