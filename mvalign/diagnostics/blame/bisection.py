"""Bisection for the steps that matter, then Shapley values among those alone.

Fix who drives at the blamed steps. If the return then depends on who drives the rest, handing the rest to the model
one step at a time must move it somewhere, and bisection finds where. So each blamed step has a witness: two rollouts
that differ at that step only, and in their returns. The search ends when the rest no longer matters.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from mvalign.diagnostics.blame import shapley
from mvalign.diagnostics.blame.game import Attribution, Game, Mask, OutOfBudget, Steps, Stretch

FOLLOWED_UP_TO = 32
"""Blamed steps past which a repair is answer enough. In a chaotic world, alternatives to it never run out."""
EVERY_CONTEXT_UP_TO = 4
"""Blamed steps beside each of whose coalitions the rest is tried. Of more, only those that interact are varied."""


def bisect(game: Game, result: Attribution) -> None:
    search = _Search(game)
    try:
        result.notes += search.run()
    except OutOfBudget:
        result.out_of_budget = True
        result.suspects = tuple(search.suspects())
    blamed = sorted(search.blamed)
    if not blamed:
        return
    shapley.share(game, result, [np.array([step]) for step in blamed], tabled=search.tabled == len(blamed))
    sharing = game.nonzero(result.phi)
    if result.out_of_budget:  # A step whose partner is still to be found has no share yet.
        waiting = [step for step in blamed if not game.differ(result.phi[step], 0)]
        result.suspects += tuple(Stretch(step, step + 1, search.blamed[step]) for step in waiting)
        result.phi = sharing
    # A share can cancel, or be missed by a sample, although the repair needs its step.
    elif game.left >= 1 and not game.differ(game.worth(game.mask(sharing)), game.worth(game.mask(blamed))):
        result.phi = sharing


class _Search:
    def __init__(self, game: Game) -> None:
        self.game = game
        self.candidates = None if game.candidates is None else game.mask(game.candidates)
        self.blamed: dict[int, float] = {}  # With the effect that each one's witness shows.
        self.tabled = -1  # How many steps were blamed when all their coalitions had last been rolled out.
        self._repeated = False
        self._order: Steps = np.arange(game.horizon)
        self._open = [(-abs(game.gap), game.horizon, 0, 0.0, game.gap)]  # priority, length, start, worth at both ends

    def run(self) -> tuple[str, ...]:
        """Blame steps until the rest does not matter. If it stops sooner, a note says why."""
        while True:
            known, rest, diffuse = len(self.blamed), ~self.game.mask(self.blamed), False
            for index, context in enumerate(self._contexts()):
                if self.game.differ(self._worth(context), self._worth(context | rest)):
                    if index and known > FOLLOWED_UP_TO:
                        return ("Still more steps interact with the blamed ones, and were not followed up.",)
                    self._hand_over(context, rest)
                    if len(self.blamed) > known:
                        break
                    diffuse = True
                if diffuse and index:
                    return ("Steps not blamed matter together, but none was seen to by more than the tolerance.",)
            else:
                return ()

    def suspects(self) -> Iterator[Stretch]:
        """The stretches that were still being bisected, largest effect first."""
        for _, length, start, before, after in sorted(self._open):
            yield Stretch(int(self._order[start]), int(self._order[start + length - 1]) + 1, after - before)

    def _worth(self, mask: Mask, *, cached: bool = True) -> float:
        # The reserve pays for one permutation of the blamed steps, and of one more.
        return self.game.worth(mask, cached=cached, reserve=len(self.blamed) + 1)

    def _contexts(self) -> Iterator[Mask]:
        """Ways to drive the blamed steps, beside which the rest may still matter."""
        blamed = np.array(list(self.blamed), dtype=np.intp)
        yield self.game.mask(blamed)  # Shows a fault that is not repaired yet, or needs several repairs.
        yield self.game.mask(())  # Shows another way to repair one, as when two errors harm only together.
        if 2 ** len(blamed) > self.game.samples:
            return
        if 2 ** len(blamed) + len(blamed) > self.game.left:
            raise OutOfBudget
        table = np.array([self._worth(self.game.mask(blamed[row])) for row in shapley.coalitions(len(blamed))])
        self.tabled = len(blamed)
        if len(blamed) > EVERY_CONTEXT_UP_TO:
            added = np.array([shapley.marginals(table, player) for player in range(len(blamed))])
            blamed = blamed[(np.ptp(added, axis=1) > self.game.tolerance) | (abs(added[:, 0]) <= self.game.tolerance)]
        for row in shapley.coalitions(len(blamed)):  # Shows the third of a fault that needs any two of three.
            yield self.game.mask(blamed[row])

    def _hand_over(self, context: Mask, rest: Mask) -> None:
        """Hand the rest to the model from left to right, and blame each step at which the return is seen to move."""
        before = self._worth(context)
        if self.candidates is not None and self.game.differ(before, self._worth(context | rest & self.candidates)):
            rest = rest & self.candidates
        self._order, self._open = np.flatnonzero(rest), []
        self._push(0, len(self._order), before, self._worth(context | rest))
        while self._open:
            _, length, start, before, after = self._open[0]
            if length == 1:
                if self.game.left <= len(self.blamed):
                    raise OutOfBudget
                heapq.heappop(self._open)
                self.blamed[int(self._order[start])] = after - before
                continue
            middle = start + length // 2
            mask = context.copy()
            mask[: self._order[middle]] |= rest[: self._order[middle]]
            between = self._worth(mask)
            heapq.heappop(self._open)
            self._push(start, middle, before, between)
            self._push(middle, start + length, between, after)
            if not self._repeated:  # A return that is noisy would blame every step. The game refuses it.
                self._worth(mask, cached=False)
                self._repeated = True

    def _push(self, start: int, stop: int, before: float, after: float) -> None:
        if self.game.differ(before, after):
            heapq.heappush(self._open, (-abs(after - before), stop - start, start, before, after))
