"""What a model sees in a picture: where its frame lies, what the reader makes of it, and whether it is familiar."""

from dataclasses import dataclass

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import fit, is_blocky, size_of
from mvalign.editing import framing
from mvalign.editing.framing import Box
from mvalign.reading.familiarity import Calibration
from mvalign.reading.interpretation import Impressions
from mvalign.storage.model_folder import Model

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
    """The whole picture, or what lies inside its border, unless the reader is clearly surer of another box."""
    sight = _sight(model, picture, framing.whole(picture))
    reader, calibration, size = model.reader, model.record.calibration, model.backbone.size
    if not (reader and calibration and sight.impression) or size_of(picture) == size:
        return sight
    if model.head and model.head.any_size:  # It edits the whole picture. The reader needs proportions that it knows.
        view = model.head.field_of_view(size_of(picture))
        if framing.in_proportion(sight.box, view):
            return sight
        sights = [_sight(model, picture, box) for box in framing.windows(picture, view)]
        return min(sights, key=lambda one: one.impression.doubts[0] if one.impression else 0)
    if framing.in_proportion(sight.box, size) and _is_frame(sight, picture, calibration):
        return sight
    # The reader is as sure of a frame that is shifted a little, so a border's edges place it better than a search.
    for box in framing.trimmed(picture, size):
        inside = _sight(model, picture, box)
        if _is_frame(inside, picture, calibration):
            return inside
    doubt = sight.impression.doubts[0]
    gain = GAIN * (calibration.most_doubt - calibration.usual_doubt)
    box = framing.find_frame(picture, reader.size, lambda glimpses: reader.look(glimpses).doubts, gain)
    other = _sight(model, picture, box)
    assert other.impression
    if other.familiar and (not sight.familiar or other.impression.doubts[0] < doubt - gain):
        return other
    return sight


def _is_frame(sight: Sight, picture: Pixels, calibration: Calibration) -> bool:
    """Familiar, and either read with no more than the usual doubt or made of the model's own pixels."""
    assert sight.impression
    usual = sight.impression.doubts[0] <= calibration.usual_doubt
    return sight.familiar and (usual or is_blocky(framing.cut(picture, sight.box), size_of(sight.pixels)))


def _sight(model: Model, picture: Pixels, box: Box) -> Sight:
    pixels, record = fit(framing.cut(picture, box), model.backbone.size), model.record
    familiar = not record.familiarity or record.familiarity.knows(pixels)
    if not model.reader:
        return Sight(box, pixels, None, familiar)
    impression = model.reader.look(pixels[None])
    if record.calibration:
        familiar = familiar and bool(record.calibration.knows(impression)[0])
    return Sight(box, pixels, impression, familiar)
