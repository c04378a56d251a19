"""Editors that learn nothing: the mean change of the training pairs, and the change of the nearest one."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mvalign.causal import CausalModel
from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.contrasts.pictures.scaling import Size, fit
from mvalign.evaluation.cases import Case, Cases, edits_of

MEAN_CHANGE, MEAN_RATIO, NEAREST_PAIR = BASELINES = "mean change", "mean ratio", "nearest pair"
MOST_PAIRS, MOST_PIXELS = 1000, 128**2
FEWEST_ALIKE, MOST_ALIKE = 8, 64
DARK = 4
"""Added to both means of a ratio, so that black divides nothing."""


class Precedent(NamedTuple):
    pictures: Pixels
    """Before and after, perhaps shrunk."""
    codes: NDArray[np.float64]
    origin: tuple[int, int, int]
    """Its contrast, its edit there, and 1, or -1 for that edit's undoing."""


class Baselines:
    """From the training pairs that set the same variables, to and from the same values or the nearest numbers."""

    def __init__(self, source: ContrastSource, size: Size, most: int) -> None:
        self.source, self.size, self.causal = source, size, source.causal
        scale = min(1, (MOST_PIXELS / (size[0] * size[1])) ** 0.5)
        self.small = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
        self.precedents: dict[object, list[Precedent]] = defaultdict(list)
        self.count = min(len(source), most, MOST_PAIRS)
        for index in range(self.count):
            for place, case in enumerate(edits_of(source[index], size)):
                assert case.truth is not None
                pictures, codes = fit(np.stack([case.picture, case.truth]), self.small), _codes(self.causal, case)
                for way in (1, -1) if case.do else (1,):
                    self.precedents[_kind(case)].append(Precedent(pictures[::way], codes[::way], (index, place, way)))

    def edits(self, case: Case) -> dict[str, Pixels]:
        """With no precedent, each is the picture itself."""
        if _kind(case) not in self.precedents:
            return dict.fromkeys(BASELINES, case.picture)
        alike = self._alike(case)
        pictures = np.stack([precedent.pictures for precedent in alike])
        before, after = pictures.mean(0, dtype=np.float32)
        gaps = np.square(pictures[:, 0] - fit(case.picture, self.small).astype(np.float32)).sum((1, 2, 3))
        edits = {
            MEAN_CHANGE: case.picture + self._enlarged(after - before),
            MEAN_RATIO: (case.picture + np.float32(DARK)) * self._enlarged((after + DARK) / (before + DARK)) - DARK,
            NEAREST_PAIR: case.picture + self._change(*alike[gaps.argmin()].origin),
        }
        return {name: np.clip(np.rint(edit), 0, 255).astype(np.uint8) for name, edit in edits.items()}

    def _alike(self, case: Case) -> list[Precedent]:
        precedents = self.precedents[_kind(case)]
        gaps = np.abs(np.stack([precedent.codes for precedent in precedents]) - _codes(self.causal, case))
        numeric = np.array([name in self.causal.numbers for name in sorted(case.do)], bool)
        mismatches, distances = (gaps[..., ~numeric] > 0).sum((1, 2)), gaps[..., numeric].sum((1, 2))
        order = np.lexsort([distances, mismatches])
        order = order[mismatches[order] == mismatches.min()][: FEWEST_ALIKE if numeric.any() else MOST_ALIKE]
        return [precedents[place] for place in order]

    def _change(self, contrast: int, place: int, way: int) -> NDArray[np.int16]:
        """At full size."""
        case = list(edits_of(self.source[contrast], self.size))[place]
        return way * (np.asarray(case.truth, np.int16) - case.picture)

    def _enlarged(self, field: NDArray[np.float32]) -> NDArray[np.float32]:
        channels = (Image.fromarray(field[..., index]) for index in range(3))
        return np.dstack([np.asarray(channel.resize(self.size, Image.Resampling.BILINEAR)) for channel in channels])


def baselines_for(cases: Cases) -> Baselines | None:
    if cases.timing:
        cases.caveats.not_computed["Baselines"] = "For clips they are copying, and any --model of pictures."
        return None
    source = None if cases.mixed else cases.testbed.training_pairs or cases.unscored()
    baselines = Baselines(source, cases.size, max(64, 10 * len(cases))) if source else None
    if baselines and baselines.precedents:
        return baselines
    cases.caveats.not_computed["Baselines"] = "They need training pairs of one size, apart from those scored."
    return None


def _kind(case: Case) -> object:
    """Pairs with no variables are alike by their caption."""
    return frozenset(case.do) or case.target.caption


def _codes(causal: CausalModel, case: Case) -> NDArray[np.float64]:
    """(2, variables set), before and after. Numbers are scaled by their range."""
    codes = np.empty((2, len(case.do)))
    for column, name in enumerate(sorted(case.do)):
        values = np.array([causal[name].encode(prompt.state[name]) for prompt in (case.factual, case.target)])
        codes[:, column] = causal.numbers[name].scaled(values) if name in causal.numbers else values
    return codes
