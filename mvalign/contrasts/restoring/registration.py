"""One registration of a pair, for `restore`, `import`, `check` and `export`."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures import Picture, Source, open_picture
from mvalign.contrasts.pictures.modes import in_profile
from mvalign.contrasts.pictures.scaling import Mask, Size, size_of, size_within
from mvalign.contrasts.restoring import change, geometry
from mvalign.contrasts.restoring.colour import fit_tint, untinted
from mvalign.errors import InputError

COMPARED_SIDE = 1280
LEAST_EDIT = 0.003
"""Of the tint's energy. With less than this left after it is undone, the tint was the edit."""
MOST_DRIFT = 0.08
"""Of the longer side. What moved farther, in a frame of the same size, was meant to."""
STRIP = 256
"""Rows that are blended at a time, which bounds the memory."""
WIDE_CROP = 0.2
"""Of the original. Over a smaller part that the edited picture lacks, an edit that touches it is carried on."""


class UnrelatedError(InputError):
    """Two pictures share too little for drift to be told from the edit."""


@dataclass(frozen=True)
class Drift:
    """What an editor did to the whole picture. It is false if that was next to nothing."""

    shift: tuple[float, float] = (0.0, 0.0)
    """Of the centre, to the right and down, in the original's pixels."""
    scale: tuple[float, float] = (1.0, 1.0)
    """The edited picture's pixels to one of the original's, across and down."""
    cropped: float = 0.0
    """The share of the original that it lacks."""
    misalignment: float = 0.0
    """The farthest that an edge would be off, in pixels, if it were merely stretched over the original."""
    tint: float = 0.0
    """The mean change of the colours outside the edit, in the channel that changes most, out of 255."""
    converted: bool = False
    """Whether it was in another colour profile."""

    @property
    def moved(self) -> bool:
        return self.misalignment >= 0.25 or bool(np.abs(np.log(self.scale)).max() > 0.002)

    def __bool__(self) -> bool:
        return self.moved or self.tint >= 1 or self.converted

    def __str__(self) -> str:
        words = []
        if np.abs(self.shift).max() >= 0.1:
            words.append("shifted by ({:+.1f}, {:+.1f}) pixels".format(*self.shift))
        if np.abs(np.log(self.scale)).max() >= 0.0005:
            words.append("scaled by {:.3f} x {:.3f}".format(*self.scale))
        if self.cropped:
            words.append(f"cropped by {self.cropped:.1%}")
        if self.tint >= 1:
            words.append(f"tinted by {self.tint:.1f} levels")
        if self.converted:
            words.append("converted to another colour profile")
        return (", ".join(words) or "given a border") if self else "not moved or tinted"


@dataclass(frozen=True, eq=False)
class Restored:
    """`image` has the original's size and, outside `mask`, its very pixels."""

    image: Image.Image
    mask: Mask
    drift: Drift


class Registered(NamedTuple):
    """`aligned` is the edited picture in the original's frame, of which it shows the part `shown`."""

    aligned: Pixels
    shown: tuple[slice, slice]
    drift: Drift
    restored: Pixels
    mask: Mask
    fault: str = ""
    """Why drift cannot be told from the edit. All of the aligned picture then counts as the edit."""
    drifted: bool = False
    """Whether there is drift, and an edit beside it."""


def restore(original: Source, edited: Source) -> Restored:
    """Lay what an editor really changed over the original. Each is a path, a PIL image or an array.

    Raises `UnrelatedError`, an `InputError`, if the two share too little.
    """
    before, after = open_picture(original), open_picture(edited)
    found = register(before, after)
    if found.fault:
        raise UnrelatedError(f"{after.name} cannot be restored: {found.fault}.")
    if before.image.mode in ("L", "LA") and (np.ptp(found.restored[found.mask], axis=-1) > 8).any():
        before = replace(before, image=before.image.convert(before.image.mode.replace("L", "RGB")))
    return Restored(*before.restored(found.restored, found.mask), found.drift)


def register(original: Picture, edited: Picture) -> Registered:
    """Editors convert colours to another profile, or only change the label. The reading with less tint is taken."""
    found = _registered(original.pixels, edited.pixels)
    profile, edited_profile = (picture.image.info.get("icc_profile") for picture in (original, edited))
    if profile != edited_profile and found.drift.tint >= 1:
        converted = np.asarray(in_profile(Image.fromarray(edited.pixels), edited_profile, profile))
        other = _registered(original.pixels, converted)
        if other.drift.tint < found.drift.tint:
            found = other._replace(drift=replace(other.drift, converted=True))
    return found._replace(drifted=bool(found.drift) and not found.fault and _is_unmeant(found, original, edited))


def _is_unmeant(found: Registered, original: Picture, edited: Picture) -> bool:
    """Drift is itself the edit if little else changed, if it is a wide pan, or if it comes with another sharpness."""
    left = cv2.norm(found.restored, original.pixels, cv2.NORM_L2SQR) / original.pixels.size
    if left <= LEAST_EDIT * max(found.drift.tint, 3) ** 2:
        return False
    if edited.size != original.size:
        return True
    if left < 2 and _identical(original.pixels, edited.pixels, in_detail=False):
        return False  # A thing moved on a blank ground, and left some noise.
    softer, sharper = sorted(cv2.norm(cv2.Laplacian(one.pixels, cv2.CV_16S)) for one in (original, edited))
    return found.drift.misalignment <= max(16, MOST_DRIFT * max(original.size)) and sharper < 4 * softer


def _registered(original: Pixels, edited: Pixels) -> Registered:
    if original.shape == edited.shape and _identical(original, edited, in_detail=True):
        return Registered(edited, np.s_[:, :], Drift(), edited, changed_pixels((original, edited), 0))
    size, image = size_of(original), Image.fromarray(edited)
    box, anchors = geometry.align(Image.fromarray(original), image)
    part = (left, top), (right, bottom) = geometry.shared(box, size)
    shown = np.s_[top:bottom, left:right]
    margins = (top, size[1] - bottom), (left, size[0] - right), (0, 0)
    aligned = np.pad(geometry.resampled(image, box, part, size_of(original[shown])), margins, "edge")
    whole = Registered(aligned, shown, _moved(box, part, size, image.size), aligned, np.ones(size[::-1], bool))
    if not _identical(original[shown], aligned[shown], in_detail=True):
        found = _denoised(original, whole, part, anchors)
        if (found.mask.any() and not found.fault) or not _identical(original[shown], aligned[shown], in_detail=False):
            return found
    restored = original.copy()
    restored[shown] = aligned[shown]
    return whole._replace(restored=restored, mask=changed_pixels((original, restored), 0))


def _denoised(original: Pixels, whole: Registered, part: np.ndarray, anchors: np.ndarray) -> Registered:
    """For pictures that differ everywhere. They are compared at no more than the edit's own resolution."""
    if not len(anchors):
        return whole._replace(fault="too little of it lines up with the original")
    extent, scale = size_of(original[whole.shown]), min(whole.drift.scale)
    size = size_within(extent, min(COMPARED_SIDE, round(max(extent) * (scale if scale < 0.8 else 1))))
    before, after = (_shrunk(pixels[whole.shown], size) for pixels in (original, whole.aligned))
    tint = fit_tint(before, after, (anchors - part[0]) * size / extent)
    whole = whole._replace(drift=replace(whole.drift, tint=tint.strength))
    if not tint.plausible:
        return whole._replace(fault="its colours differ from the original's everywhere, by more than a tint")
    after = untinted(after, before, tint.coefficients)
    weights = change.blend(before, after, tint.agreeing)
    carried_on = whole.drift.cropped < WIDE_CROP
    restored, mask = _blended(original, whole.aligned, tint.coefficients, weights, part, carried_on)
    return whole._replace(restored=restored, mask=mask)


def _identical(first: Pixels, second: Pixels, *, in_detail: bool) -> bool:
    """Whether a tenth of the picture, or of its detail, is the same to the bit. A plain ground survives drift, too."""
    same = cv2.dilate(changed_pixels((first, second), 0).view(np.uint8), np.ones((5, 5))) == 0
    if in_detail:
        across, down = (cv2.morphologyEx(first[..., 1], cv2.MORPH_GRADIENT, np.ones(way)) for way in ((1, 5), (5, 1)))
        same = same[(across > 0) & (down > 0)]
    return bool(same.sum() > 0.1 * same.size)


def _moved(box: geometry.Box, part: np.ndarray, size: Size, edited_size: Size) -> Drift:
    frame = np.array([(0, 0), size])
    shift, scale = frame.mean(0) - box.mean(0), edited_size / (box[1] - box[0])
    cropped = 1 - np.prod((part[1] - part[0]) / size)
    return Drift(tuple(shift.tolist()), tuple(scale.tolist()), float(cropped), float(np.abs(box - frame).max()))


def _shrunk(pixels: Pixels, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC), np.float32)


def _blended(
    original: Pixels, aligned: Pixels, tint: np.ndarray, weights: np.ndarray, part: np.ndarray, carried_on: bool
) -> tuple[Pixels, Mask]:
    """At full size, from the `weights` of `change.blend`, which cover `part` at any resolution."""
    result, mask = original.copy(), np.zeros(original.shape[:2], bool)
    scale = weights.shape[1::-1] / (part[1] - part[0])
    border = cv2.BORDER_REPLICATE if carried_on else cv2.BORDER_CONSTANT
    for top in range(0, len(original), STRIP):
        rows = slice(top, top + STRIP)
        matrix = np.column_stack([np.diag(scale), ((0.5, top + 0.5) - part[0]) * scale - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        strip = cv2.warpAffine(weights, matrix, size_of(original[rows]), flags=flags, borderMode=border)
        inside = mask[rows] = cv2.transform(np.abs(strip), np.ones((1, 4))) > 1e-4
        own, weight = original[rows][inside].astype(np.float32), strip[inside]
        drawn = untinted(aligned[rows][inside], own, tint)
        result[rows][inside] = np.rint(own + weight[:, :3] * own + weight[:, 3:] * drawn).clip(0, 255)
    return result, mask
