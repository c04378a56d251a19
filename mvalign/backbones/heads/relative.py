"""The plain head, trained on each edit's error as a share of the error of leaving the picture as it is."""

from mvalign.backbones.heads.plain import Errors, Head, Truth
from mvalign.diffusion.twin import relative_error
from mvalign.networks.protocol import Output

MASK_WEIGHT = 0.1


class RelativeHead(Head):
    def errors(self, output: Output, truth: Truth, area_power: float) -> Errors:
        _, mask = super().errors(output, truth, area_power)["twin_mask"]
        picture = relative_error(output.value, truth.clean, truth.changed)
        return {"twin_picture": (1.0, picture), "twin_mask": (MASK_WEIGHT, mask)}
