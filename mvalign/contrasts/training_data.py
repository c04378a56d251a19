"""The contrasts that a run trains on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mvalign.causal import CausalModel
from mvalign.config import DataConfig
from mvalign.contrasts.contrast import (
    UNEDITED,
    Contrast,
    ContrastSource,
    Pixels,
    Timing,
    World,
    distinct_sizes,
    evenly,
    spread,
    still,
    timing_of,
)
from mvalign.contrasts.noise import noise_tolerance
from mvalign.contrasts.pictures.scaling import Size, fit, size_within
from mvalign.contrasts.prompt import Prompt
from mvalign.errors import InputError

if TYPE_CHECKING:
    from mvalign.contrasts.simulation import Simulator

ENDLESS = 10**12
"""The length of a source that never repeats."""
SURVEYED_PIXELS = 2**24
SURVEYED_CONTRASTS = 1500
LOSSY_TOLERANCE = 24
INSTRUCTION_SAMPLE = 32


@dataclass(frozen=True)
class Fitted:
    """A source whose pictures are scaled as they are asked for."""

    source: ContrastSource
    size: Size
    frames: int | None = None
    """Of a clip, it keeps so many."""

    @property
    def causal(self) -> CausalModel:
        return self.source.causal

    @property
    def fingerprint(self) -> str:
        return self.source.fingerprint

    @property
    def has_workers(self) -> bool:
        return getattr(self.source, "has_workers", False)

    def close(self) -> None:
        getattr(self.source, "close", lambda: None)()

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Contrast:
        contrast = self.source[index]
        return replace(contrast, worlds=tuple(map(self._fitted, contrast.worlds)))

    def _fitted(self, world: World) -> World:
        picture = world.picture[evenly(len(world.picture), self.frames)] if self.frames else world.picture
        return replace(world, picture=fit(picture, self.size))


@dataclass(frozen=True)
class Frames(Fitted):
    """A source of clips as one of pictures: each contrast, at each moment."""

    timing = None

    def __len__(self) -> int:
        return len(self.source) * (1 if len(self.source) >= ENDLESS else self.frames or 1)

    def __getitem__(self, index: int) -> Contrast:
        turn, place = divmod(range(len(self))[index], len(self.source))
        frame, contrast = (turn + place) % (self.frames or 1), self.source[place]
        worlds = (replace(world, picture=world.picture[frame], fps=None) for world in contrast.worlds)
        return Contrast(f"{contrast.id}-{frame}", tuple(worlds))

    def resized(self, size: Size) -> "Frames":
        return Frames(resized(self.source, size), size, self.frames)


def resized(source: ContrastSource, size: Size, frames: int | None = None) -> ContrastSource:
    """A folder has a cache of its own for this. With `frames`, clips are cut down to so many."""
    if frames:
        return Fitted(resized(source, size), size, frames)
    if hasattr(source, "resized"):
        return source.resized(size)
    if distinct_sizes(source) == {size}:
        return source
    return Fitted(source, size)


@dataclass(frozen=True)
class TrainingData:
    """Any two sources, and what only a folder can tell of them."""

    train: ContrastSource
    validation: ContrastSource
    native_size: Size | None = None
    """Of pixel art, the size before it was enlarged."""
    paired: bool = True
    tolerance: int = 0
    """Pixels that differ by no more than this count as unchanged."""
    values: dict[str, tuple[str, ...]] | None = None
    """The values that occur. By default, all."""
    digests: list[str] = field(default_factory=list)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Of the numbers that occur. By default, the causal model's."""
    overview: ContrastSource | None = None
    """Stands in for `train` in statistics, where that is dear to draw."""
    noisy: bool = False
    """Whether parallel worlds differ a little everywhere. How much depends on the size."""
    _surveys: dict[Size, Pixels] = field(default_factory=dict, init=False, repr=False, compare=False)

    @staticmethod
    def of(config: DataConfig) -> "TrainingData":
        """The config's folder or simulator."""
        from mvalign.contrasts.simulation import Simulator, names_a_function

        kinds = config.model_dump(include={"numbers", "categories", "most_categories"})
        if names_a_function(config.folder):
            if config.contrasts or config.mechanic or config.changes:
                raise InputError(
                    "data.contrasts, mechanic and changes are for the game. `mvalign generate` writes a fixed set."
                )
            simulator = Simulator(str(config.folder), config.workers)
            return TrainingData.from_simulator(simulator, config.repeats, config.bins, **kinds)
        return TrainingData.from_folder(str(config.folder), config.bins, **kinds)

    @staticmethod
    def from_folder(path: str, bins: dict[str, int | list[float]], **kinds: Any) -> "TrainingData":
        """Checks the folder first. The keywords are those of `check`."""
        from mvalign.contrasts.folder import ContrastFolder

        folder = ContrastFolder.open(path, bins or None, **kinds)
        train, validation = folder.split("train"), folder.split("validation")
        if not len(train):
            raise InputError(f"{path} has no contrast to train on. Mark some as train in its split column.")
        tolerance = LOSSY_TOLERANCE if folder.lossy else 0
        digests = train.digests() + validation.digests()
        seen, noisy = (train.values_seen, digests, train.ranges_seen), train.paired and noise_tolerance(train) > 0
        return TrainingData(train, validation, folder.native_size, train.paired, tolerance, *seen, noisy=noisy)

    @staticmethod
    def from_simulator(
        simulator: "Simulator", repeats: int = 1, bins: dict[str, int | list[float]] | None = None, **kinds: Any
    ) -> "TrainingData":
        """Fresh contrasts for every step. The keywords are those of `check`."""
        from mvalign.contrasts.folder import ContrastFolder

        survey = ContrastFolder.open(simulator.survey(), bins or None, **kinds)
        train, overview = simulator.contrasts(survey, "training", range(ENDLESS), repeats), survey.split("train")
        seen = {"values": overview.values_seen, "ranges": overview.ranges_seen, "overview": overview}
        return TrainingData(train, survey.split("test"), survey.native_size, **seen)  # type: ignore[arg-type]

    @property
    def surveyed(self) -> ContrastSource:
        """What statistics of the training set are taken on."""
        return self.overview or self.train

    @property
    def timing(self) -> Timing | None:
        """Of its clips. None for pictures."""
        return timing_of(self.surveyed)

    @property
    def sizes(self) -> set[Size]:
        return distinct_sizes(self.train)

    @property
    def instructed(self) -> bool:
        """Whether most pairs have only an instruction: no variables, and no description of the factual picture."""
        source = self.surveyed
        if source.causal.names or not self.paired:
            return False
        pairs = [worlds for worlds in spread(source, INSTRUCTION_SAMPLE) if len(worlds) == 2]
        found = [Prompt.of_edit(*worlds)[0].caption == UNEDITED for worlds in pairs]
        return 2 * sum(found) > len(found)

    def close(self) -> None:
        """Stop the source's workers, if it has any."""
        if hasattr(self.train, "close"):
            self.train.close()

    def size_within(self, side: int) -> Size:
        return size_within(self.native_size or self.train.size, side)

    def at(self, size: Size, frames: int | None = None) -> "TrainingData":
        scaled = self._with(resized(self.train, size, frames), resized(self.validation, size, frames))
        return replace(scaled, overview=self.overview and resized(self.overview, size, frames))

    def as_frames(self) -> "TrainingData":
        """Of clips."""
        frames = partial(Frames, size=self.train.size, frames=self.timing and self.timing.frames)
        overview = self.overview and frames(self.overview)
        return replace(self, train=frames(self.train), validation=frames(self.validation), overview=overview)

    def in_buckets(self, size: Size, bucket: Callable[[Size], Size]) -> "TrainingData":
        """At `size`; but a folder of several sizes has each contrast at that of its `bucket`."""
        if len(self.sizes) == 1 or not (hasattr(self.train, "in_buckets") and hasattr(self.validation, "in_buckets")):
            return self.at(size)
        return self._with(self.train.in_buckets(bucket), self.validation.in_buckets(bucket))

    def _with(self, train: ContrastSource, validation: ContrastSource) -> "TrainingData":
        tolerance = max(self.tolerance, noise_tolerance(train)) if self.noisy else self.tolerance
        return replace(self, train=train, validation=validation, tolerance=tolerance)

    def survey(self, size: Size) -> Pixels:
        """Pictures from all over the training set, to take statistics of. A clip gives its middle frame."""
        if size not in self._surveys:
            source = resized(self.surveyed, size) if len(self.sizes) == 1 else Fitted(self.surveyed, size)
            count = min(SURVEYED_CONTRASTS, max(32, SURVEYED_PIXELS // (2 * size[0] * size[1])))
            self._surveys[size] = np.stack([still(one.picture) for worlds in spread(source, count) for one in worlds])
        return self._surveys[size]

    def known_values(self) -> dict[str, tuple[str, ...]]:
        return self.values or self.train.causal.values
