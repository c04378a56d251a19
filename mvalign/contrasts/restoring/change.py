"""What really changed between two aligned pictures that differ a little everywhere.

Resampling, JPEG and a VAE all spoil detail, so their noise is measured as a function of the detail around a pixel.
Pictures are floats from 0 to 255, and `agreeing` marks pixels that are known to be unchanged.
"""

import cv2
import numpy as np

from mvalign.contrasts.pictures.scaling import Mask

SCALES = {0.5: 9, 1.5: 8, 5: 6}
"""Of the blur, each with the deviations of the noise from which a change is sure there."""
LIKELY, POSSIBLE = 3, 1.8
"""A sure change takes in the likely pixels that it touches, and a rim of possible ones."""
FEWEST_SURE = 5
PEAK = 0.3
"""A change ends where it falls below this share of its strength nearby, however far the blur has spread it."""
VIVID = 0.03
"""The share of a colour's chroma by which it may be off."""
FAINT = 0.4
"""Of the logarithm of a gain. Past this the edit is painted over the original, since a relit one would show ghosts."""
SAMPLES = 20_000
LUMA_AND_CHROMA = np.array([[0.299, 0.587, 0.114], [0.5, -0.419, -0.081], [-0.169, -0.331, 0.5]])
Details = tuple[np.ndarray, np.ndarray]


def blend(original: np.ndarray, edited: np.ndarray, agreeing: Mask) -> np.ndarray:
    """Four weights a pixel, 0 outside the change: what to add of each of the original's channels, and of the edit."""
    details = _detail(original), _detail(edited)
    return _changed(original, edited, details, agreeing)[..., None] * _weights(original, edited, details, agreeing)


def _changed(original: np.ndarray, edited: np.ndarray, details: Details, agreeing: Mask) -> Mask:
    """Sharp changes are found first, and taken out, so that they do not spread at the scales that show faint ones."""
    difference = cv2.transform(edited - original, LUMA_AND_CHROMA)
    of_original, of_edit = details
    detail = np.maximum(of_original, of_edit / 2)
    vivid = cv2.transform(original, LUMA_AND_CHROMA * [[0], [VIVID], [VIVID]]) ** 2
    mask, evidence = np.zeros(agreeing.shape, bool), []
    for scale, sure in SCALES.items():
        difference[mask] = 0
        power, nearby = _blurred(difference, scale) ** 2, _blurred(detail, scale)
        floor, slope = _noise(power, nearby, agreeing)
        evidence.append(np.sqrt(_summed(power / (floor + slope * nearby + vivid))))
        strength = _summed(power)
        likely = (evidence[-1] > LIKELY) & (strength > PEAK**2 * cv2.dilate(strength, _disc(round(scale + 0.6))))
        mask = _parts_with(mask | (evidence[-1] > sure), mask | likely)
    closed = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, _disc(3))
    return (closed > 0) | ((cv2.dilate(closed, _disc(1)) > 0) & (evidence[0] > POSSIBLE))


def _weights(original: np.ndarray, edited: np.ndarray, details: Details, agreeing: Mask) -> np.ndarray:
    """Where the edit is the original in a slightly different light, as in a faint shadow, its texture is kept."""
    gain = (_blurred(edited, 3) + 4) / (_blurred(original, 3) + 4)
    of_original, of_edit = details
    floor, slope = _noise(_power(edited - original), of_original, agreeing)
    noise = _summed(floor + slope * np.minimum(of_original, of_edit))
    unexplained = 1 - 3 * noise / (_summed(_power(edited - gain * original)) + 1e-3)  # Wiener's filter.
    strong = cv2.dilate(np.maximum.reduce(cv2.split(np.abs(np.log(gain)))), _disc(2)) / FAINT - 1
    painted = np.maximum(unexplained, strong).clip(0, 1)[..., None]
    return np.dstack([(1 - painted) * gain - 1, painted])


def _disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _blurred(values: np.ndarray, scale: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (2 * round(2.5 * scale) + 1,) * 2, scale)


def _summed(channels: np.ndarray) -> np.ndarray:
    return cv2.transform(channels, np.ones((1, 3)))


def _power(values: np.ndarray) -> np.ndarray:
    return _blurred(cv2.transform(values, LUMA_AND_CHROMA) ** 2, 1.5)


def _detail(picture: np.ndarray) -> np.ndarray:
    """Of each channel, with a little of the luma's, since its edges also disturb the colours."""
    power = _power(picture - _blurred(picture, 1.5))
    return power + 0.05 * power[..., :1]


def _noise(power: np.ndarray, detail: np.ndarray, agreeing: Mask) -> np.ndarray:
    """Each channel's variance, as a floor from the smoothest third of the pixels and a slope from the busiest."""
    places = np.flatnonzero(agreeing)
    places = places[:: 1 + len(places) // SAMPLES]
    powers, details = (values.reshape(-1, 3)[places] for values in (power, detail))
    order = np.argsort(details, axis=0)
    powers, details = (np.take_along_axis(values, order, 0) for values in (powers, details))
    floor = np.quantile(powers[: 1 + len(places) // 3], 0.68, axis=0) + 0.25
    busiest = 1 + np.count_nonzero(details[:, 0] > 0.05) // 3  # A blank ground says nothing of detail.
    slope = np.quantile(powers[-busiest:] / (details[-busiest:] + 1), 0.68, axis=0)
    return np.array([floor, slope], np.float32)


def _parts_with(seeds: Mask, mask: Mask) -> Mask:
    count, labels = cv2.connectedComponents(mask.astype(np.uint8))
    return (np.bincount(labels[seeds & mask], minlength=count) >= FEWEST_SURE)[labels]
