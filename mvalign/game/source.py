"""Fresh contrasts from the game, each a function of its stream, seed and index alone."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from random import Random
from typing import NamedTuple, TypeVar

from mvalign.causal import State, Statement
from mvalign.causal.spelling import plain
from mvalign.causal.statements import occurs
from mvalign.contrasts.contrast import Contrast, World
from mvalign.errors import InputError, unknown, whole
from mvalign.game.referee import settle
from mvalign.game.rules import BATTLE
from mvalign.game.turn import Turn, enlarged

STREAMS = ("public", "training", "validation", "benchmark")
IMPACT_RULES = ("poma", "constant", "equilibrium")
MAX_COUNT = 2**40
_TWO_AT_ONCE = 0.15

T = TypeVar("T")


class Setting(NamedTuple):
    """One world before it is drawn."""

    state: State
    do: State


class Take(NamedTuple):
    """A setting with its turn, and the index of its impact frame."""

    state: State
    do: State
    turn: Turn
    impact: int


class GameContrasts:
    """A `ContrastSource` of `count` contrasts, drawn when they are asked for.

    Level 3 gives a factual world and `worlds - 1` counterfactuals of it, level 2 one intervened world, and level 1 one
    observed world. An intervention is `do`, or one of the `mechanic`'s statements in turn, or by default any one
    variable (sometimes two; with `changes`, from one to that many) set to a value that it does not have.
    `impact` is poma, constant or equilibrium. No two streams, seeds or indices share a scene seed.
    """

    causal = BATTLE

    def __init__(
        self,
        count: int,
        seed: int = 0,
        *,
        size: int = 64,
        level: int = 3,
        mechanic: str | None = None,
        do: Mapping[str, object] | None = None,
        stream: str = "public",
        worlds: int = 2,
        changes: int | None = None,
        impact: str = "poma",
    ) -> None:
        self.count = whole("count", count, 0, MAX_COUNT)
        self.seed = whole("seed", seed, 0, 2**64 - 1)
        self.size = (whole("size", size, 16, 2048),) * 2
        self.level = whole("level", level, 1, 3)
        self.worlds = whole("number of worlds", worlds, 2, 256)
        self.changes = None if changes is None else whole("number of changes", changes, 1, len(BATTLE.names))
        self.mechanic = None if mechanic is None else plain(mechanic)
        self.do, self.stream, self.impact = BATTLE.resolve(do), stream, impact
        if mechanic is not None and self.mechanic not in BATTLE.mechanics:
            raise unknown("mechanic", mechanic, BATTLE.mechanics)
        if impact not in IMPACT_RULES:
            raise unknown("impact rule", impact, IMPACT_RULES)
        if stream not in STREAMS:
            raise unknown("stream", stream, STREAMS)
        if self.do and self.mechanic:
            raise InputError("A mechanic brings its own interventions. Give a mechanic or variables to set, not both.")
        if self.do and level == 1:
            raise InputError("Level 1 only observes. To set variables, choose level 2 or 3.")
        self._statements = [statement for statement in BATTLE.statements if statement.mechanic == self.mechanic]

    @cached_property
    def fingerprint(self) -> str:
        """From the arguments and the first contrasts, so that a change to the rules or the art shows too."""
        arguments = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        digest = hashlib.sha256(json.dumps([arguments, BATTLE.to_json()["variables"]], sort_keys=True).encode())
        for index in range(min(self.count, 8)):
            for world in self[index].worlds:
                digest.update(world.picture.tobytes())
        return digest.hexdigest()[:32]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Contrast:
        takes = self.takes(index)
        worlds = [World(enlarged(turn.frame(at), self.size[0]), state, tuple(do)) for state, do, turn, at in takes]
        return Contrast(self.id(index), tuple(worlds))

    def takes(self, index: int) -> list[Take]:
        """The worlds of a contrast, ready to be drawn or filmed."""
        settings = self.settings(index)
        turns = [Turn(state, self.scene_seed(index)) for state, _ in settings]
        timed = [turns[0]] * len(turns) if self.impact == "constant" else turns  # Appendix F.2.3.
        ticks = [turn.equilibrium if self.impact == "equilibrium" else turn.impact for turn in timed]
        return [Take(*setting, turn, tick) for setting, turn, tick in zip(settings, turns, ticks, strict=True)]

    def id(self, index: int) -> str:
        return f"{self.stream}-{self.seed}-{range(self.count)[index]:06}"

    def scene_seed(self, index: int) -> int:
        """The seed with which `render` draws any state in this contrast's scene."""
        return (self.seed * MAX_COUNT + range(self.count)[index]) * len(STREAMS) + STREAMS.index(self.stream)

    def statement(self, index: int) -> Statement | None:
        """The statement that this contrast is an instance of, if there is a mechanic."""
        return self._statements[range(self.count)[index] % len(self._statements)] if self._statements else None

    def settings(self, index: int) -> list[Setting]:
        """The worlds of a contrast, without their pictures."""
        # Random.random is the one draw that Python promises never to change.
        dice, statement = Random(self.scene_seed(index)), self.statement(index)
        while True:
            noise = [dice.random() for _ in BATTLE.names]
            factual = Setting(settle(noise, {}), {})
            if self.level == 2 or self._suits(factual.state, statement):
                break
        others = []
        for _ in range({1: 0, 2: 1, 3: self.worlds - 1}[self.level]):
            do = dict(statement.do if statement else self.do) or self._intervention(dice, factual.state)
            do = {name: do[name] for name in sorted(do, key=BATTLE.columns.__getitem__)}
            others.append(Setting(settle(noise, do), do))
        return others if self.level == 2 else [factual, *others]

    def _suits(self, factual: State, statement: Statement | None) -> bool:
        """Whether the statement's preconditions hold on the player's turn, or `do` has something to change."""
        if statement:
            return factual["attacker"] == "player" and occurs(statement.given, factual)
        return not self.do or any(factual[name] != value for name, value in self.do.items())

    def _intervention(self, dice: Random, factual: State) -> State:
        count = _pick(dice, range(1, self.changes + 1)) if self.changes else 1 + (dice.random() < _TWO_AT_ONCE)
        do: State = {}
        while len(do) < count:
            name = _pick(dice, BATTLE.names)
            # Level 2 chooses blind to the world, or the value that was set would tell of the noise.
            values = [value for value in BATTLE[name].values if value != factual[name] or self.level == 2]
            do[name] = _pick(dice, values)
        return do


def _pick(dice: Random, options: Sequence[T]) -> T:
    return options[int(dice.random() * len(options))]
