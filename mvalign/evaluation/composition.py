"""Does an edit that asks for nothing wear the picture down? Unmasked, since a mask would hide it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mvalign.evaluation import similarity
from mvalign.evaluation.cases import Case
from mvalign.evaluation.contenders import Contender, Request, unmasked
from mvalign.evaluation.estimates import Row

CYCLES = {"once": 1, "ten_times": 10}


class Cycles:
    """Takes batches of cases, and keeps the mean absolute error after each count of cycles."""

    def __init__(self, contenders: Sequence[Contender]) -> None:
        self.draws = {contender.name: draw for contender in contenders if (draw := unmasked(contender).draw)}
        self.rows: dict[str, list[Row]] = defaultdict(list)

    def add(self, cases: Sequence[Case]) -> None:
        for name, draw in self.draws.items():
            pictures, done, settled = [case.picture for case in cases], 0, False
            rows: list[Row] = [{"contrast": case.contrast} for case in cases]
            for key, cycles in CYCLES.items():
                while done < cycles and not settled:
                    requests = [Request(one, c.factual, c.factual) for one, c in zip(pictures, cases, strict=True)]
                    again = draw(requests)
                    pictures, done, settled = again, done + 1, all(map(np.array_equal, again, pictures))
                for case, picture, row in zip(cases, pictures, rows, strict=True):
                    row[key] = similarity.distance(picture, case.picture)
            self.rows[name] += rows
