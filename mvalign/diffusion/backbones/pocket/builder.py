"""Making a pocket backbone that suits the data."""

import hashlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mvalign.causal import CausalModel
from mvalign.diffusion.backbones.builder import Builder
from mvalign.diffusion.backbones.pocket.config import Architecture, PocketConfig, PocketSpec
from mvalign.diffusion.config import SMALL_SIDE, patch_for
from mvalign.diffusion.data import TrainingData
from mvalign.diffusion.hub import SHIPPED, WEIGHTS
from mvalign.errors import InputError

if TYPE_CHECKING:
    import torch

    from mvalign.diffusion.backbones.pocket.backbone import Pocket

log = logging.getLogger(__name__)


class PocketBuilder(Builder):
    Options = PocketConfig
    how_to_choose = "Drop them, or --base."
    newer_defaults: ClassVar[dict[str, dict[str, Any]]] = {
        "pocket": {"preconditioned": True},
        "loss": {"root": True, "cross_world": 1.0},
        "draw": {"log_noise": [-0.7, 1.3]},
        "edit": {"without_twin": "offset", "order": 2, "ddim_steps": 8},
    }
    options: PocketConfig

    def create(self, data: TrainingData, device: "torch.device") -> "Pocket":
        import torch

        from mvalign.diffusion.backbones.pocket.backbone import Pocket
        from mvalign.diffusion.backbones.pocket.palette import palette_of

        config, options = self.config, self.options
        size = data.size_within(config.data.resolution or SMALL_SIDE)
        twins = data.paired and config.draw.twin > 0 and config.loss.twin > 0
        architecture, start = options.architecture or Architecture(patch_for(size)), self._start(data, size)
        if start:
            architecture = start.spec.architecture
        spec = PocketSpec(architecture=architecture, size=size, twins=twins, preconditioned=options.preconditioned)
        palette, colours = None, ""
        if twins and options.palette:
            found = palette_of(data.survey(size), options.palette)
            if found is not None:
                palette, colours = torch.from_numpy(found), f", {len(found)} colours"
        pocket = Pocket(spec, data.train.causal, palette)
        pocket.half = options.half
        if start:
            pocket.start_from(start)
        pocket.network.to(device)
        count = sum(parameter.numel() for parameter in pocket.network.parameters()) / 1e6
        log.info("The pocket backbone: %.1f million weights, %d x %d pixels%s, on %s.", count, *size, colours, device)
        return pocket

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", *, stock: bool) -> "Pocket":
        from mvalign.diffusion.backbones.pocket.backbone import Pocket

        return Pocket.load(folder, causal, device)

    def check_sources(self) -> None:
        folder = self.local_base()
        if folder and not (folder / "causal.json").is_file():
            raise InputError(f"pocket.start={self.options.start} is not a model folder. Give one, or `shipped`.")

    def local_base(self) -> Path | None:
        if not self.options.start:
            return None
        return SHIPPED if self.options.start == "shipped" else Path(self.options.start).expanduser()

    def base_fingerprint(self) -> str:
        self.check_sources()
        folder = self.local_base()
        if not folder:
            return ""
        return hashlib.sha256((folder / "unet" / WEIGHTS).read_bytes()).hexdigest()[:32]

    def _start(self, data: TrainingData, size: tuple[int, int]) -> "Pocket | None":
        import torch

        folder = self.local_base()
        if not folder:
            return None
        causal, name = CausalModel.load(folder / "causal.json"), f"pocket.start={self.options.start}"
        if _values(causal) != _values(data.train.causal):
            raise InputError(f"{name} has other variables or values than the data. Train without it.")
        start = self.load(folder, causal, torch.device("cpu"), stock=False)
        if start.size != size:
            raise InputError(f"{name} has {start.size[0]} x {start.size[1]} pixels, not {size[0]} x {size[1]}.")
        if self.options.architecture not in (None, start.spec.architecture):
            raise InputError(f"{name} brings its own architecture. Drop pocket.architecture.")
        return start


def _values(causal: CausalModel) -> list[tuple[str, tuple[str, ...]]]:
    return [(name, variable.values) for name, variable in causal.variables.items()]
