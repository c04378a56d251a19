"""Single steps that show how a continuous task treats its features, and whether it has any chance in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.world import Start, World, always

STATES, STATES_FOR_CHANCE = 8, 128


@dataclass(frozen=True)
class Kinds:
    """The features that cannot simply be set and held, by index."""

    carried: set[int] = field(default_factory=set)
    """Their next value depends on the present one, as a position's does and a sensor's reading does not."""
    displays: set[int] = field(default_factory=set)
    """The environment computes them anew from the others, whatever they are set to."""
    refused: set[int] = field(default_factory=set)
    """The environment accepts no change to them alone."""


def is_deterministic(world: World, experience: Experience) -> bool:
    for number, state in enumerate(experience.sample(STATES_FOR_CHANCE)):
        policy = always(number % world.actions)
        first, second = (world.rollout(policy, Start(state), 3, 2 * number + offset) for offset in (0, 1))
        if first != second:
            return False
    return True


def kinds(world: World, experience: Experience) -> Kinds:
    found = Kinds()
    for index in range(len(world.features)):
        changes = list(_changes(world, experience, index))
        allowed = [(state, changed) for state, changed in changes if changed is not None]
        if changes and not allowed:
            found.refused.add(index)
        elif allowed and all(changed == state for state, changed in allowed):
            found.displays.add(index)
        elif any(_next(world, state)[index] != _next(world, changed)[index] for state, changed in allowed):
            found.carried.add(index)
    return found


def _changes(world: World, experience: Experience, index: int) -> Iterator[tuple[State, State | None]]:
    """Visited states, and what setting one feature to another value makes of each."""
    states = experience.sample(STATES)
    for value in world.features.values(index, list(experience.visits)):
        for state in states:
            if value != state[index]:
                world.reset(0)
                world.set(state)
                yield state, world.intervene(state, index, value)


def _next(world: World, state: State) -> State:
    return world.rollout(always(0), Start(state), 1, 0)[0].after
