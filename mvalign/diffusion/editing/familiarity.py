"""Whether a picture is like those that a model trained on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import Pixels

MARGIN = 2.0


@dataclass(frozen=True)
class Familiarity:
    """A Gaussian over a few statistics of a picture, and how far from its centre the training pictures reached."""

    mean: list[float]
    whitening: list[list[float]]
    reach: float

    def __post_init__(self) -> None:
        if np.shape(self.whitening) != np.array(self.mean, float).shape * 2 or not self.reach > 0:
            raise ValueError("the familiarity's mean, whitening and reach do not fit together")

    @staticmethod
    def of(pictures: Pixels) -> "Familiarity":
        points = np.stack([_statistics(picture) for picture in pictures])
        mean = points.mean(0)
        # The ridge is what rescaling or recompressing may change.
        covariance = (points - mean).T @ (points - mean) / len(points) + 0.03**2 * np.eye(len(mean))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        reach = np.linalg.norm((points - mean) @ whitening.T, axis=1).max()
        return Familiarity(mean.round(4).tolist(), whitening.round(3).tolist(), round(max(float(reach), 2.0), 3))

    def knows(self, picture: Pixels) -> bool:
        return bool(
            np.linalg.norm(np.array(self.whitening) @ (_statistics(picture) - self.mean)) <= MARGIN * self.reach
        )


def _statistics(picture: Pixels) -> NDArray[np.float64]:
    """The mean colour and the contrast of each of four horizontal bands, and how rough the picture is."""
    values = picture.astype(np.float32) / 255
    colours, contrasts = [], []
    for band in np.array_split(values, 4):
        if len(band):
            colours.extend(band.reshape(-1, 3).mean(0))
            contrasts.append(band.reshape(-1, 3).std())
    rough = [np.sqrt(np.abs(np.diff(values, axis=axis)).sum() / values.size) for axis in (0, 1)]
    return np.array([*colours, *contrasts, *rough], float)
