"""The parts of the retoucher."""

from pathlib import Path

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.codecs import Codec
from mvalign.backbones.conditioners import EstimatedVariables
from mvalign.backbones.heads.transform import TransformHead
from mvalign.causal import CausalModel
from mvalign.config import SMALL_SIDE, RetoucherConfig
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.training_data import size_within
from mvalign.diffusion.schedule import Schedule
from mvalign.networks.retoucher import Retoucher, RetoucherSpec
from mvalign.networks.weights import save_network

FOLDER = "retoucher"
ANY_SCHEDULE = Schedule.cosine(1)
"""Its network reads no noise."""


class Retouching(Backbone):
    """Its `size` is only that at which a picture is read, and compared with those of training."""

    def __init__(self, spec: RetoucherSpec, causal: CausalModel, config: RetoucherConfig) -> None:
        self.spec = spec
        parts = Codec(), EstimatedVariables(causal), Retoucher(spec, causal), TransformHead(spec, config)
        super().__init__(*parts, ANY_SCHEDULE, size_within(spec.original_size, SMALL_SIDE))

    @property
    def methods(self) -> tuple[str, ...]:
        return ("twin",)

    def size_for(self, picture: Size) -> Size:
        return picture

    def save(self, folder: Path) -> None:
        save_network(folder / FOLDER, self.network, self.spec, self.half)
