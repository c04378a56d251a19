"""What a model sees in a picture: where its frame lies, what the reader makes of it, and whether it is familiar."""

from dataclasses import dataclass

from mvalign.contrasts.contrast import Pixels, still
from mvalign.contrasts.pictures.scaling import fit, is_blocky, size_of
from mvalign.editing import framing
from mvalign.editing.framing import Box
from mvalign.reading.familiarity import MARGIN, RETOUCHER_MARGIN, Calibration
from mvalign.reading.interpretation import ReaderOutput
from mvalign.storage.model_folder import Model

GAIN = 0.1
"""Another box must lower the doubt by this share of the way from its limit to what is usual."""


@dataclass(frozen=True)
class Preprocessed:
    box: Box
    pixels: Pixels
    """The box, at the model's size."""
    output: ReaderOutput | None
    """None without a reader."""
    familiar: bool
    doubted: bool
    """Past any one limit, though perhaps too little to be unfamiliar."""


def preprocess(model: Model, picture: Pixels) -> Preprocessed:
    """The whole picture, or what lies inside its border, unless the reader is clearly surer of another box."""
    seen = _read_box(model, picture, framing.whole(picture))
    reader, calibration, size = model.reader, model.record.calibration, model.backbone.size
    if not (reader and calibration and seen.output) or size_of(picture) == size or model.backbone.clips:
        return seen
    if model.head and model.head.any_size:  # It edits the whole picture. The reader needs proportions that it knows.
        view = model.head.field_of_view(size_of(picture))
        if framing.in_proportion(seen.box, view):
            return seen
        windows = [_read_box(model, picture, box) for box in framing.windows(picture, view)]
        return min(windows, key=lambda one: one.output.doubts[0] if one.output else 0)
    if framing.in_proportion(seen.box, size) and _is_frame(seen, picture, calibration):
        return seen
    # The reader is as sure of a frame that is shifted a little, so a border's edges place it better than a search.
    fallback = seen
    for box in framing.trimmed(picture, size):
        inside = _read_box(model, picture, box)
        if _is_frame(inside, picture, calibration):
            return inside
        if inside.familiar and not fallback.familiar:
            fallback = inside
    doubt = seen.output.doubts[0]
    gain = GAIN * (calibration.most_doubt - calibration.usual_doubt)
    box = framing.find_frame(picture, reader.size, lambda glimpses: reader.look(glimpses).doubts, gain)
    other = _read_box(model, picture, box)
    assert other.output
    if not other.doubted and (seen.doubted or other.output.doubts[0] < doubt - gain):
        return other
    return fallback


def _is_frame(seen: Preprocessed, picture: Pixels, calibration: Calibration) -> bool:
    """Not doubted, and either read with no more than the usual doubt or made of the model's own pixels."""
    assert seen.output
    usual = seen.output.doubts[0] <= calibration.usual_doubt
    return not seen.doubted and (usual or is_blocky(framing.cut(picture, seen.box), size_of(seen.pixels)))


def _read_box(model: Model, picture: Pixels, box: Box) -> Preprocessed:
    pixels = fit(framing.cut(picture, box), model.backbone.size)
    output = model.reader.look(pixels[None]) if model.reader else None
    colours = model.record.familiarity
    calibration = model.record.calibration
    margin = RETOUCHER_MARGIN if model.any_size else MARGIN
    familiar = True
    doubted = False
    if colours:
        familiar = colours.knows(still(pixels), margin)
        doubted = not colours.knows(still(pixels))
    if calibration and output:
        familiar = familiar and not calibration.rejects(output, margin)[0]
        doubted = doubted or not calibration.knows(output)[0]
    return Preprocessed(box, pixels, output, familiar, doubted)
