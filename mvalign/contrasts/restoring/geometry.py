"""Which part of the original an edited picture shows, to a fraction of a pixel."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from mvalign.contrasts.pictures.scaling import Size, size_within

Box = np.ndarray
"""The edited picture's corners in the original's pixels, [[left, top], [right, bottom]]. They may lie outside it."""

TRACKED_SIDE, CORNERS, WINDOW = 768, 400, 15
FEWEST_AGREEING, LEAST_AGREEMENT, CONVINCING = 8, 0.15, 0.5
WHOLE = 0.12
"""A box whose corners are all this near to whole pixels is taken to lie on them, so that a trim is undone exactly."""


class Alignment(NamedTuple):
    box: Box
    anchors: np.ndarray
    """The (x, y) of places in the original that the edited picture also shows."""
    agreement: float
    """Their share of those that were looked for."""


def align(original: Image.Image, edited: Image.Image) -> tuple[Box, np.ndarray]:
    """The box and its anchors. With too little in common there are none, and the box is the likeliest guess."""
    original, edited = original.convert("L"), edited.convert("L")
    guesses = _guesses(original.size, edited.size)
    best = None
    for box in itertools.chain(guesses, _by_features(original, edited)):
        found = _tracked(original, edited, box)
        if found and (best is None or found.agreement > best.agreement):
            best = found
        if best and best.agreement >= CONVINCING:
            break
    best = best and _tracked(original, edited, best.box)
    if best is None:
        errors = [np.abs(np.subtract(*_overlaid(original, edited, box, 32))).mean() for box in guesses[:2]]
        return guesses[np.argmin(errors)], np.empty((0, 2))
    whole = best.box.round()
    return whole if np.abs(best.box - whole).max() < WHOLE else best.box, best.anchors


def shared(box: Box, size: Size) -> np.ndarray:
    """The whole pixels of the original that lie in the box."""
    return np.array([np.ceil(box[0] - 1e-6), np.floor(box[1] + 1e-6)]).clip(0, size).astype(int)


def resampled(edited: Image.Image, box: Box, part: np.ndarray, size: Size) -> np.ndarray:
    """What the edited picture shows of a part of the original, at `size`."""
    corners = (part - box[0]) / (box[1] - box[0]) * edited.size
    return np.asarray(edited.resize(size, Image.Resampling.LANCZOS, tuple(corners.clip(0, edited.size).ravel())))


def _guesses(size: Size, edited_size: Size) -> list[Box]:
    """The edit was stretched, or cropped about the centre, or trimmed."""
    stretched, trimmed = (np.array([(0, 0), corner], float) for corner in (size, edited_size))
    if size == edited_size:
        return [stretched]
    extent = np.maximum(min(np.divide(size, edited_size)) * trimmed[1], 2)
    return [stretched, np.array([size - extent, size + extent]) / 2, trimmed]


def _by_features(original: Image.Image, edited: Image.Image) -> Iterator[Box]:
    """A guess for any other crop or zoom, from matching SIFT features."""
    (places, features), (edited_places, edited_features) = _features(original), _features(edited)
    if min(len(places), len(edited_places)) >= FEWEST_AGREEING:
        matches = cv2.BFMatcher(crossCheck=True).match(edited_features, features)
        source = edited_places[[match.queryIdx for match in matches]]
        target = places[[match.trainIdx for match in matches]]
        if fitted := _fitted(source, target, tolerance=0.005 * max(original.size)):
            scale, shift, _ = fitted
            yield shift + scale * np.array([(0, 0), edited.size])


def _features(grey: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    small = grey.resize(size_within(grey.size, TRACKED_SIDE // 2))
    points, features = cv2.SIFT.create(CORNERS).detectAndCompute(np.asarray(small), None)
    return np.array([point.pt for point in points]) * grey.width / small.width, features


def _tracked(original: Image.Image, edited: Image.Image, box: Box) -> Alignment | None:
    """A better box: corners of the original are followed into the edit, by the method of Lucas and Kanade."""
    part = shared(box, original.size)
    if min(part[1] - part[0]) < WINDOW:
        return None
    fixed, moving = map(_detail, _overlaid(original, edited, box, min(TRACKED_SIDE, max(edited.size))))
    corners = cv2.goodFeaturesToTrack(fixed, CORNERS, 0.01, np.sqrt(fixed.size / CORNERS) / 1.5)
    if corners is None:
        return None
    found, _, _ = cv2.calcOpticalFlowPyrLK(fixed, moving, corners, None, winSize=(WINDOW, WINDOW))
    cell = (part[1] - part[0]) / fixed.shape[::-1]
    source, target = (part[0] + cell * (points.reshape(-1, 2) + 0.5) for points in (found, corners))
    if not (fitted := _fitted(source, target, tolerance=0.5 * cell.max())):
        return None
    scale, shift, agreeing = fitted
    if agreeing.mean() < LEAST_AGREEMENT:
        return None
    return Alignment(shift + scale * box, target[agreeing], agreeing.mean())


def _overlaid(original: Image.Image, edited: Image.Image, box: Box, side: int) -> np.ndarray:
    """What both show, at no more than `side`."""
    part = shared(box, original.size)
    size = size_within(tuple(part[1] - part[0]), side)
    own = original.resize(size, Image.Resampling.LANCZOS, tuple(part.ravel()))
    return np.array([own, resampled(edited, box, part, size)], np.float32)


def _detail(grey: np.ndarray) -> np.ndarray:
    """Without the light and the contrast, which a tint or a shadow changes."""
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 4)
    contrast = np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 6) + 4)
    return (128 + 45 * detail / contrast).clip(0, 255).astype(np.uint8)


def _fitted(source: np.ndarray, target: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...] | None:
    """The scale and the shift along each axis that take most points to their targets, and which points those are."""
    if len(source) < FEWEST_AGREEING:
        return None
    _, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=tolerance)
    agreeing = inliers.ravel() > 0
    for limit in tolerance, tolerance / 2, tolerance:
        if agreeing.sum() < FEWEST_AGREEING or not source[agreeing].std(0).all():
            return None
        scale, shift = np.transpose([np.polyfit(source[agreeing, axis], target[agreeing, axis], 1) for axis in (0, 1)])
        agreeing = np.hypot(*(shift + scale * source - target).T) < limit
    return (scale, shift, agreeing) if scale.min() > 0 else None
