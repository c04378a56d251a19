"""The tint of an edited picture, as a function of colour that undoes it."""

from typing import NamedTuple

import cv2
import numpy as np

from mvalign.contrasts.pictures.scaling import Mask

SAMPLES, ROUNDS = 10_000, 8
MOST_TINT, MOST_MIXING, MOST_ERROR = 40, 45, 5
"""In levels. Past these, the change of colour is the edit: a night for a day, a colouring, or another style."""


class Tint(NamedTuple):
    coefficients: np.ndarray
    """For `untinted`."""
    agreeing: Mask
    """The pixels that differ by the tint alone."""
    strength: float
    plausible: bool


def fit_tint(original: np.ndarray, edited: np.ndarray, anchors: np.ndarray) -> Tint:
    """The fit starts around the anchors, where the pictures show the same, and takes in whatever else it explains.

    Both are blurred first, so that a loss of detail is not taken for one of contrast.
    """
    blurred, blurred_edit = (cv2.GaussianBlur(picture, (0, 0), 2) for picture in (original, edited))
    step = 1 + int(np.sqrt(edited.size / 3 / SAMPLES))
    colours = blurred_edit[::step, ::step].reshape(-1, 3)
    wanted = blurred[::step, ::step].reshape(-1, 3) - colours
    rows, columns = blurred[::step, ::step].shape[:2]
    x, y = (anchors // step).astype(int).clip(0, (columns - 1, rows - 1)).T
    known = y * columns + x
    unclipped = (colours > 2) & (colours < 253)
    terms = _terms(colours).astype(float)
    coefficients = np.zeros((7, 3))
    coefficients[6] = np.median(wanted[known], axis=0)
    for _ in range(ROUNDS):
        errors = np.abs(terms @ coefficients - wanted).max(1)
        usual = np.quantile(errors[known], 0.4)
        limit = 1 + 4 * usual
        weights = np.square(1 - np.minimum(errors / limit, 1) ** 2)  # Tukey's biweight.
        for channel in range(3):
            weighted = terms.T * (weights * unclipped[:, channel])
            prior = np.diag(weights.sum() * (1 + 4 * usual**2) * _stiffness(channel) + 1e-6)  # Stiffer in noise.
            coefficients[:, channel] = np.linalg.solve(weighted @ terms + prior, weighted @ wanted[:, channel])
    errors = np.abs(untinted(blurred_edit, blurred, coefficients) - blurred)
    strength = float(np.average(np.abs(terms @ coefficients).max(1), weights=weights))
    plausible = strength < MOST_TINT and np.abs(coefficients[:3]).max() < MOST_MIXING and usual < MOST_ERROR
    vivid, vivid_edit = (np.ptp(pixels[known], axis=1).mean() for pixels in (colours + wanted, colours))
    plausible &= vivid < 15 + 2 * vivid_edit  # No matrix brings back the colours of a picture that was made grey.
    return Tint(coefficients, np.maximum.reduce(cv2.split(errors)) < 2 * limit, strength, plausible)


def untinted(edited: np.ndarray, original: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Where the tint clipped a channel, only the original knows its value."""
    colours = edited + _terms(edited) @ coefficients.astype(np.float32)
    np.maximum(colours, original, out=colours, where=edited >= 254)
    np.minimum(colours, original, out=colours, where=edited <= 1)
    return colours.clip(0, 255)


def _terms(colours: np.ndarray) -> np.ndarray:
    """A matrix for the balance and the saturation, a square for each channel's gamma, and an offset."""
    centred = colours / np.float32(128) - 1
    return np.concatenate([centred, centred**2, np.ones_like(centred[..., :1])], axis=-1)


def _stiffness(channel: int) -> np.ndarray:
    """An edit brings colours that the rest of the picture lacks. In doubt, a channel depends on itself alone."""
    own = np.arange(3) == channel
    return np.concatenate([np.where(own, 1e-5, 1e-3), np.where(own, 3e-4, 1), [0]])
