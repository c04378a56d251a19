"""Does what was set show, and did the rest stay? The pictures wait in a file, so that other scores need no judge."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from mvalign.causal import CausalModel, State
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Size, fit
from mvalign.evaluation.cases import Case
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.judge import AnyJudge
from mvalign.reading.interpretation import NEAR

AT_ONCE = 16
SEVERAL = "(several)"


def agrees(causal: CausalModel, found: State, true: Mapping[str, Any], near: float = NEAR) -> bool:
    """On all of `true`. A number may be off by this share of its range."""
    for name, value in true.items():
        if name in causal.numbers:
            if abs(found[name] - value) > near * causal.numbers[name].span:
                return False
        elif found[name] != value:
            return False
    return True


class Accuracy:
    """How often a classifier is right about each variable, and how far off it is about a number."""

    def __init__(self, causal: CausalModel) -> None:
        self.causal, self.right, self.off, self.pictures = causal, Counter[str](), defaultdict[str, float](float), 0

    def add(self, found: State, true: Mapping[str, Any]) -> None:
        for name, value in found.items():
            self.right[name] += agrees(self.causal, found, {name: true[name]})
            if name in self.causal.numbers:
                self.off[name] += abs(value - true[name])
        self.pictures += 1

    def shares(self) -> dict[str, float]:
        return {name: right / self.pictures for name, right in self.right.items()}

    def errors(self) -> dict[str, float]:
        """The mean absolute one of each number."""
        return {name: off / self.pictures for name, off in self.off.items()}


class Exhibit(NamedTuple):
    state: Mapping[str, Any]
    """What it should show."""
    do: State
    editor: str | None = None
    """A true picture has none, and no row."""
    row: Row | None = None


class Findings(NamedTuple):
    on_true_pictures: Accuracy
    by_intervention: dict[str, dict[str, Accuracy]]
    """Editor -> the variable that was set -> how well its edits show the whole counterfactual state."""


class Exhibits:
    """Pictures at the judge's `size`, each with the values that it should show."""

    def __init__(self, file: IO[bytes], size: Size, causal: CausalModel) -> None:
        self.file, self.size, self.causal = file, size, causal
        self.listed: list[Exhibit] = []

    def add_edit(self, picture: Pixels, case: Case, editor: str, row: Row) -> None:
        self._add(picture, Exhibit(case.target.state, case.do, editor, row))

    def add_true(self, picture: Pixels, state: Mapping[str, Any]) -> None:
        """It tests the judge."""
        self._add(picture, Exhibit(state, {}))

    def batches(self) -> Iterator[tuple[Sequence[Exhibit], list[Pixels]]]:
        width, height = self.size
        self.file.seek(0)
        for start in range(0, len(self.listed), AT_ONCE):
            exhibits = self.listed[start : start + AT_ONCE]
            data = self.file.read(len(exhibits) * height * width * 3)
            yield exhibits, list(np.frombuffer(data, np.uint8).reshape(-1, height, width, 3))

    def show_to(self, judge: AnyJudge) -> Findings:
        """This also enters each edit's effectiveness in its row, where the judge reads all that was set."""
        found = Findings(Accuracy(self.causal), defaultdict(dict))
        for exhibits, pictures in self.batches():
            for (state, do, editor, row), seen in zip(exhibits, judge.read(pictures), strict=True):
                if editor is None or row is None:
                    found.on_true_pictures.add(seen, state)
                    continue
                found.by_intervention[editor].setdefault(group_of(do), Accuracy(self.causal)).add(seen, state)
                if do.keys() <= seen.keys():
                    row["effectiveness"] = agrees(self.causal, seen, do)
        return found

    def _add(self, picture: Pixels, exhibit: Exhibit) -> None:
        self.file.write(fit(picture, self.size).tobytes())
        self.listed.append(exhibit)


def group_of(do: State) -> str:
    return next(iter(do)) if len(do) == 1 else SEVERAL
