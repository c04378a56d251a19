"""What a model sees in a picture: where its frame lies, what the reader makes of it, and whether it is familiar."""

from dataclasses import dataclass

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import fit, is_blocky, size_of
from mvalign.diffusion.editing import framing
from mvalign.diffusion.editing.framing import Box
from mvalign.diffusion.editing.reading import Impressions
from mvalign.diffusion.model_folder import Model
from mvalign.diffusion.retouching.applying import frame_size

GAIN = 0.1
"""Another box must lower the doubt by this share of the way from its limit to what is usual."""


@dataclass(frozen=True)
class Sight:
    box: Box
    pixels: Pixels
    """The box, at the model's size."""
    impression: Impressions | None
    """None without a reader."""
    familiar: bool


def see(model: Model, picture: Pixels) -> Sight:
    """The whole picture, unless the reader is clearly surer of another box."""
    sight = _sight(model, picture, framing.whole(picture))
    reader, calibration, size = model.reader, model.record.calibration, model.backbone.size
    if model.retoucher and framing.in_proportion(picture, model.retoucher.spec.original_size):
        return sight
    if not (reader and calibration and sight.impression) or size_of(picture) == size:
        return sight
    if model.retoucher:
        sights = [
            _sight(model, picture, box)
            for box in framing.windows(picture, frame_size(model.retoucher.spec, size_of(picture)))
        ]
        return min(sights, key=lambda one: one.impression.doubts[0] if one.impression else 0)
    doubt = sight.impression.doubts[0]
    fits = framing.in_proportion(picture, size) and (doubt <= calibration.usual_doubt or is_blocky(picture, size))
    if sight.familiar and fits:
        return sight
    gain = GAIN * (calibration.most_doubt - calibration.usual_doubt)
    box = framing.find_frame(picture, reader.size, lambda glimpses: reader.look(glimpses).doubts, gain)
    other = _sight(model, picture, box)
    assert other.impression
    if other.familiar and (not sight.familiar or other.impression.doubts[0] < doubt - gain):
        return other
    return sight


def _sight(model: Model, picture: Pixels, box: Box) -> Sight:
    pixels, record = fit(framing.cut(picture, box), model.backbone.size), model.record
    familiar = not record.familiarity or record.familiarity.knows(pixels)
    if not model.reader:
        return Sight(box, pixels, None, familiar)
    impression = model.reader.look(pixels[None])
    if record.calibration:
        familiar = familiar and bool(record.calibration.knows(impression)[0])
    return Sight(box, pixels, impression, familiar)
