"""What really changed between two aligned pictures that differ a little everywhere.

Resampling, JPEG and a VAE all spoil detail, so their noise is measured as a function of the detail around a pixel.
Pictures are floats from 0 to 255, and `agreeing` marks pixels that are known to be unchanged.
"""

import cv2
import numpy as np

from mvalign.contrasts.pictures.scaling import Mask

SCALES = (0.5, 1.5, 4.0)
SURE, LIKELY = 8.0, 3.0
"""In deviations of the noise. A change needs a sure pixel, and then takes in the likely ones that it touches."""
PEAK = 0.3
"""A change ends where it falls below this share of its strength nearby, however far the blur has spread it."""
FLOOR = 0.25
NEW = 0.5
RELIT = 1.5
GAIN = 2
SAMPLES = 20_000
LUMA_AND_CHROMA = np.array([[0.299, 0.587, 0.114], [0.5, -0.419, -0.081], [-0.169, -0.331, 0.5]])


def changed(original: np.ndarray, edited: np.ndarray, agreeing: Mask) -> Mask:
    """Sharp changes are found first, and taken out, so that they do not spread at the scales that show faint ones."""
    difference = cv2.transform(edited - original, LUMA_AND_CHROMA)
    detail = np.maximum(_detail(original), NEW * _detail(edited))
    mask = np.zeros(agreeing.shape, bool)
    for scale in SCALES:
        difference[mask] = 0
        power, nearby = _blurred(difference, scale) ** 2, _blurred(detail, scale)
        floor, slope = _noise(power, nearby, agreeing)
        evidence = np.sqrt(_summed(power / (floor + slope * nearby)))
        strength = _summed(power)
        peaks = cv2.dilate(strength, np.ones((2 * round(scale + 0.6) + 1,) * 2))
        likely = mask | ((evidence > LIKELY) & (strength > PEAK**2 * peaks))
        mask = _parts_with(mask | (evidence > SURE), likely)
    return mask


def blend(original: np.ndarray, edited: np.ndarray, mask: Mask, agreeing: Mask) -> np.ndarray:
    """Four weights a pixel, 0 outside the mask: what to add of each of the original's channels, and of the edit.

    Where the edit is the original in another light, as in a shadow, the original's own texture is kept.
    """
    inside = mask[..., None].astype(np.float32)
    gain = (_blurred(inside * edited, GAIN) + 1) / (_blurred(inside * original, GAIN) + 1)
    detail = _detail(original)
    floor, slope = _noise(_power(edited - original), detail, agreeing)
    noise = _summed(floor + slope * np.minimum(gain[..., 1:2] ** 2 * detail, _detail(edited)))
    unexplained = _summed(_power(inside * (edited - gain * original)))
    painted = 1 - np.minimum(RELIT * noise / (unexplained + 1e-3), 1)[..., None]  # Wiener's filter.
    return inside * np.dstack([(1 - painted) * gain - 1, painted])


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
    third = 1 + len(places) // 3
    floor = np.quantile(powers[:third], 0.68, axis=0) + FLOOR
    slope = np.quantile(powers[-third:] / (details[-third:] + 1), 0.68, axis=0)
    return np.array([floor, slope], np.float32)


def _parts_with(seeds: Mask, mask: Mask) -> Mask:
    count, labels = cv2.connectedComponents(mask.astype(np.uint8))
    return (np.bincount(labels[seeds & mask], minlength=count) > 0)[labels]
