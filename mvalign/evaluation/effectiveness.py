"""Does what was set show? The pictures wait in a file, so that the other scores need not wait for a judge."""

from collections import Counter
from collections.abc import Mapping
from typing import IO

import numpy as np

from mvalign.causal import State
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Size, fit
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.judge import Judge

AT_ONCE = 16


class Accuracy:
    """How often a classifier is right about each variable."""

    def __init__(self) -> None:
        self.right, self.pictures = Counter[str](), 0

    def add(self, found: State, true: Mapping[str, str]) -> None:
        for name, value in found.items():
            self.right[name] += value == true[name]
        self.pictures += 1

    def shares(self) -> dict[str, float]:
        return {name: right / self.pictures for name, right in self.right.items()}


class Exhibits:
    """Pictures at the judge's `size`, each with the values that it should show."""

    def __init__(self, file: IO[bytes], size: Size) -> None:
        self.file, self.size = file, size
        self.claims: list[tuple[Mapping[str, str], Row | None]] = []

    def add(self, picture: Pixels, shows: Mapping[str, str], row: Row | None = None) -> None:
        """An edit with its row; or without one a true picture, which tests the judge."""
        self.file.write(fit(picture, self.size).tobytes())
        self.claims.append((shows, row))

    def show_to(self, judge: Judge) -> Accuracy:
        """Enter each edit's effectiveness in its row, and return the judge's accuracy on the true pictures."""
        (width, height), accuracy = self.size, Accuracy()
        self.file.seek(0)
        for start in range(0, len(self.claims), AT_ONCE):
            claims = self.claims[start : start + AT_ONCE]
            data = self.file.read(len(claims) * height * width * 3)
            pictures = np.frombuffer(data, np.uint8).reshape(-1, height, width, 3)
            for (shows, row), seen in zip(claims, judge.read(list(pictures)), strict=True):
                if row is None:
                    accuracy.add(seen, shows)
                else:
                    row["effectiveness"] = shows.items() <= seen.items()
        return accuracy
