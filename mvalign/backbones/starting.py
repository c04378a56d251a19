"""What the builders share that can start from a pocket model: `options.start` names its folder, or `shipped`."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from mvalign.backbones.builder import Builder
from mvalign.causal import CausalModel
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.files import WEIGHTS
from mvalign.pretrained.hub import SHIPPED

if TYPE_CHECKING:
    from mvalign.backbones.pocket.backbone import Pocket


class StartingBuilder(Builder):
    section: ClassVar[str]

    def check_sources(self) -> None:
        folder = self.local_base()
        if folder and not ((folder / "causal.json").is_file() and (folder / "unet" / WEIGHTS).is_file()):
            name = f"{self.section}.start={self.options.start}"
            raise InputError(f"{name} is not a model folder of the pocket backbone. Give one, or `shipped`.")

    def local_base(self) -> Path | None:
        if not self.options.start:
            return None
        return SHIPPED if self.options.start == "shipped" else Path(self.options.start).expanduser()

    def base_fingerprint(self) -> str:
        """The shipped model has none: a release may retrain it, and a checkpoint holds every weight."""
        self.check_sources()
        folder = self.local_base()
        if not folder or self.options.start == "shipped":
            return ""
        return hashlib.sha256((folder / "unet" / WEIGHTS).read_bytes()).hexdigest()[:32]

    def start(self, data: TrainingData, size: tuple[int, int]) -> "Pocket | None":
        import torch

        from mvalign.backbones.pocket.backbone import Pocket

        self.check_sources()
        folder = self.local_base()
        if not folder:
            return None
        causal, name = CausalModel.load(folder / "causal.json"), f"{self.section}.start={self.options.start}"
        if causal.vocabulary != data.train.causal.vocabulary:
            raise InputError(f"{name} has other variables or values than the data. Train without it.")
        start = Pocket.load(folder, causal, torch.device("cpu"))
        if start.size != size:
            raise InputError(f"{name} has {start.size[0]} x {start.size[1]} pixels, not {size[0]} x {size[1]}.")
        return start
