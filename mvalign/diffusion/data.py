"""The contrasts that a run trains on."""

from dataclasses import dataclass, field, replace

import numpy as np

from mvalign.causal import CausalModel
from mvalign.contrasts.contrast import Contrast, ContrastSource, Pixels
from mvalign.contrasts.pictures import fit
from mvalign.errors import InputError

ENDLESS = 10**12
"""The length of a source that never repeats."""
SURVEYED_PIXELS = 2**24
SURVEYED_CONTRASTS = 1500
LOSSY_TOLERANCE = 24


@dataclass(frozen=True)
class Fitted:
    """A source whose pictures are scaled as they are asked for."""

    source: ContrastSource
    size: tuple[int, int]

    @property
    def causal(self) -> CausalModel:
        return self.source.causal

    @property
    def fingerprint(self) -> str:
        return self.source.fingerprint

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Contrast:
        contrast = self.source[index]
        return replace(contrast, worlds=tuple(replace(w, picture=fit(w.picture, self.size)) for w in contrast.worlds))


def resized(source: ContrastSource, size: tuple[int, int]) -> ContrastSource:
    """A folder has a cache of its own for this."""
    if hasattr(source, "resized"):
        return source.resized(size)
    if source.size == size:
        return source
    return Fitted(source, size)


@dataclass(frozen=True)
class TrainingData:
    """Any two sources, and what only a folder can tell of them."""

    train: ContrastSource
    validation: ContrastSource
    native_size: tuple[int, int] | None = None
    """Of pixel art, the size before it was enlarged."""
    paired: bool = True
    tolerance: int = 0
    """Pixels that differ by no more than this count as unchanged."""
    values: dict[str, tuple[str, ...]] | None = None
    """The values that occur. By default, all."""
    digests: list[str] = field(default_factory=list)
    _surveys: dict[tuple[int, int], Pixels] = field(default_factory=dict, init=False, repr=False, compare=False)

    @staticmethod
    def from_folder(path: str, bins: dict[str, int | list[float]]) -> "TrainingData":
        """Checks the folder first."""
        from mvalign.contrasts.folder import ContrastFolder

        folder = ContrastFolder.open(path, bins=bins or None)
        train, validation = folder.split("train"), folder.split("validation")
        if not len(train):
            raise InputError(f"{path} has no contrast to train on. Mark some as train in its split column.")
        tolerance = LOSSY_TOLERANCE if folder.lossy else 0
        digests = train.digests() + validation.digests()
        return TrainingData(train, validation, folder.native_size, train.paired, tolerance, train.values_seen, digests)

    def size_within(self, side: int) -> tuple[int, int]:
        """The pictures' own size, or less if their longer side is over this."""
        width, height = self.native_size or self.train.size
        scale = min(1, side / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))

    def at(self, size: tuple[int, int]) -> "TrainingData":
        return replace(self, train=resized(self.train, size), validation=resized(self.validation, size))

    def survey(self, size: tuple[int, int]) -> Pixels:
        """Pictures from all over the training set, to take statistics of."""
        if size not in self._surveys:
            source = resized(self.train, size)
            count = min(len(source), SURVEYED_CONTRASTS, max(32, SURVEYED_PIXELS // (2 * size[0] * size[1])))
            pictures = []
            for index in range(count):
                pictures += [world.picture for world in source[index * len(source) // count].worlds[:2]]
            self._surveys[size] = np.stack(pictures)
        return self._surveys[size]

    def known_values(self) -> dict[str, tuple[str, ...]]:
        return self.values or {name: variable.values for name, variable in self.train.causal.variables.items()}
