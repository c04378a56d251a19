"""Whether a picture is like those that a model trained on: by its colours, and by what the reader makes of it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import Pixels
from mvalign.reading.interpretation import ReaderOutput

MARGIN = 2.0
"""A picture is unfamiliar if it lies this many times as far out as the model's own did."""
RETOUCHER_MARGIN = 3.0
"""A retoucher is meant for new backdrops, and those move a picture further than anything in front of them."""
DIRECTIONS = 16
DEVIATIONS = 4
"""A limit lies at least this many standard deviations above the mean."""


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

    def knows(self, picture: Pixels, margin: float = MARGIN) -> bool:
        distance = np.linalg.norm(np.array(self.whitening) @ (_statistics(picture) - self.mean))
        return bool(distance <= margin * self.reach)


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


@dataclass(frozen=True)
class Calibration:
    """The reader's features and doubt on the model's own data, and how far they reached on held-out pictures."""

    mean: list[float]
    deviation: list[float]
    directions: list[list[float]]
    """The principal ones of the standardised features. A picture's distance is that from their span."""
    most_distance: float
    usual_doubt: float
    most_doubt: float

    def __post_init__(self) -> None:
        widths = {len(row) for row in (self.mean, self.deviation, *self.directions)}
        if len(widths) > 1 or not self.directions or not min(self.deviation, default=0) > 0:
            raise ValueError("the calibration's mean, deviation and directions do not fit together")

    @staticmethod
    def of(training: ReaderOutput, held_out: ReaderOutput) -> "Calibration":
        mean, deviation = training.features.mean(0), training.features.std(0) + 0.001
        count = max(1, min(DIRECTIONS, min(training.features.shape) // 4))
        directions = np.linalg.svd((training.features - mean) / deviation, full_matrices=False).Vh[:count]
        rounded = mean.round(4).tolist(), deviation.round(4).tolist(), directions.round(3).tolist()
        usual = round(float(np.median(held_out.doubts)), 3)
        fitted = Calibration(*rounded, 0, usual, _limit(held_out.doubts))
        return replace(fitted, most_distance=_limit(fitted.distances(held_out)))

    def distances(self, output: ReaderOutput) -> NDArray[np.float64]:
        points, directions = (output.features - self.mean) / self.deviation, np.array(self.directions)
        return np.linalg.norm(points - points @ directions.T @ directions, axis=1)

    def knows(self, output: ReaderOutput) -> NDArray[np.bool_]:
        return (self.distances(output) <= self.most_distance) & (output.doubts <= self.most_doubt)

    def rejects(self, output: ReaderOutput, margin: float) -> NDArray[np.bool_]:
        """Past both limits, or far past one. The model's own edits are often a little past one."""
        distance = self.distances(output) / self.most_distance
        doubt = (output.doubts - self.usual_doubt) / (self.most_doubt - self.usual_doubt)
        return (np.minimum(distance, doubt) > margin / MARGIN) | (np.maximum(distance, doubt) > margin)


def _limit(values: NDArray[np.float64]) -> float:
    """Rounded upwards."""
    return round(float(max(values.max(), values.mean() + DEVIATIONS * values.std())) + 0.001, 3)
