"""The search for a model that errs a little at every step, or at random: a small repair that closes the gap.

Nearly every step of such a model matters beside some others, so `bisect` would blame them all. This search takes the
step that closes most of the gap, then the next. What no single step closes, it covers with as few stretches as it can.
It draws nothing at random, so every seed finds the same repair.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mvalign.diagnostics.blame import shapley
from mvalign.diagnostics.blame.game import Attribution, Game, OutOfBudget, Steps

CANDIDATES = 4
"""How many of the candidates are tried alone in each round."""
DETOURS = 3
"""How many times the rollouts of a plain bisection go into finding the largest step."""
MOST_STEPS = 32
MOST_STRETCHES = 8


def repair(game: Game, result: Attribution) -> None:
    search = _Search(game)
    try:
        search.take_steps()
        search.cover_the_rest()
        search.drop_spare_steps()
    except OutOfBudget:
        result.out_of_budget = True
    if players := search.players():
        shapley.share(game, result, players)
        if result.exact and game.repair is not None:  # Every coalition has been tried, and a smaller one may do.
            shapley.share(game, result, [steps for steps in players if steps[0] in game.repair], tabled=True)


class _Search:
    def __init__(self, game: Game) -> None:
        self.game = game
        self.candidates = [] if game.candidates is None else game.candidates[: MOST_STEPS + CANDIDATES].tolist()
        self.steps: list[int] = []
        self.stretches: list[range] = []

    def players(self) -> list[Steps]:
        """The single steps, and what each stretch has besides them."""
        players = [np.array([step]) for step in self.steps]
        players += [np.setdiff1d(stretch, self.steps).astype(np.intp) for stretch in self.stretches]
        return [steps for steps in players if len(steps)]

    def take_steps(self) -> None:
        """Add the step that closes most of the gap, while there is one that moves the return beyond the noise."""
        noticeable = min(self.game.tolerance, abs(self.game.gap) / 2)
        while len(self.steps) < MOST_STEPS and not self._closes(self.steps, []):
            left = {}
            for step in self._promising():
                left[step] = self._left([*self.steps, step])
                if self._closes([*self.steps, step], []):
                    self.steps.append(step)
                    return
            best = min(left, key=left.__getitem__)
            if self._left(self.steps) - left[best] <= noticeable:
                return
            self.steps.append(best)

    def cover_the_rest(self) -> None:
        """Start with the whole episode repaired. Halve the stretches and give up those that can be spared."""
        if self._closes(self.steps, []):
            return
        kept = [range(self.game.horizon)]
        while any(len(stretch) > 1 for stretch in kept):
            kept = [half for stretch in kept for half in _halves(stretch)]
            for stretch in reversed(list(kept)):
                others = [other for other in kept if other != stretch]
                if self._closes(self.steps, others):
                    kept = others
            if len(kept) > MOST_STRETCHES:
                return
            self.stretches = kept

    def drop_spare_steps(self) -> None:
        for step in reversed(list(self.steps)):
            others = [other for other in self.steps if other != step]
            is_covered = any(step in stretch for stretch in self.stretches)
            if not is_covered and self._closes(others, self.stretches):
                self.steps = others

    def _promising(self) -> Iterator[int]:
        untried = (step for step in self.candidates if step not in self.steps)
        yield from itertools.islice(untried, CANDIDATES)
        yield self._steepest(model_first=False)
        yield self._steepest(model_first=True)

    def _steepest(self, *, model_first: bool) -> int:
        """Change drivers once, and bisect for the step at which a later change moves the return most."""

        @functools.cache
        def worth(change: int) -> float:
            stretch = range(change) if model_first else range(change, self.game.horizon)
            return self._worth(self.steps, [stretch])

        stretch = range(self.game.horizon)
        direction = np.sign(worth(stretch.stop) - worth(0))
        waiting: list[range] = []
        detours = DETOURS * self.game.horizon.bit_length()
        while len(stretch) > 1:
            # Many small errors can outweigh one large one, so for a while the halves left behind stay in the race.
            waiting = [*waiting, *_halves(stretch)] if detours else _halves(stretch)
            detours = max(detours - 1, 0)
            stretch = max(waiting, key=lambda one: direction * (worth(one.stop) - worth(one.start)))
            waiting.remove(stretch)
        return stretch.start

    def _left(self, steps: Sequence[int]) -> float:
        return abs(self.game.gap - self._worth(steps, []))

    def _closes(self, steps: Sequence[int], stretches: Sequence[range]) -> bool:
        return self.game.closes(self._worth(steps, stretches))

    def _worth(self, steps: Sequence[int], stretches: Sequence[range]) -> float:
        mask = self.game.mask(steps)
        for stretch in stretches:
            mask[stretch.start : stretch.stop] = True
        # The reserve pays for one permutation of the players, were one more step and every stretch added.
        return self.game.worth(mask, reserve=len(self.steps) + 1 + MOST_STRETCHES)


def _halves(stretch: range) -> list[range]:
    middle = len(stretch) // 2
    return [half for half in (stretch[:middle], stretch[middle:]) if half]
