"""Single steps that show how a continuous task treats its features, and whether it has any chance in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.world import Start, World, always

STATES, STATES_FOR_CHANCE = 8, 128


@dataclass(frozen=True)
class Kinds:
    """The features that need special treatment, by index."""

    carried: set[int] = field(default_factory=set)
    """Their next value depends on the present one, as a position's does and a sensor's reading does not."""
    displays: set[int] = field(default_factory=set)
    """The environment computes them anew from the others, whatever they are set to."""
    refused: set[int] = field(default_factory=set)
    """The environment accepts no change to them alone."""
    mediators: set[int] = field(default_factory=set)
    """Carried features through which actions move other carried ones, as a push moves a cart through its velocity."""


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
    for index in found.carried:
        if _follows_the_action(world, experience, index) and _moves(world, experience, index, found.carried - {index}):
            found.mediators.add(index)
    return found


def _follows_the_action(world: World, experience: Experience, index: int) -> bool:
    for state in experience.sample(STATES):
        if len({_next(world, state, action)[index] for action in range(world.actions)}) > 1:
            return True
    return False


def _moves(world: World, experience: Experience, index: int, others: set[int]) -> bool:
    """Whether setting a feature changes the next value of any of the others."""
    for state, changed in _changes(world, experience, index):
        if changed is not None:
            usual, moved = _next(world, state), _next(world, changed)
            if any(usual[other] != moved[other] for other in others):
                return True
    return False


def _changes(world: World, experience: Experience, index: int) -> Iterator[tuple[State, State | None]]:
    """Visited states, and what setting one feature to another value makes of each."""
    states = experience.sample(STATES)
    for value in world.features.values(index, list(experience.visits)):
        for state in states:
            if value != state[index]:
                world.reset(0)
                world.set(state)
                yield state, world.intervene(state, index, value)


def _next(world: World, state: State, action: int = 0) -> State:
    return world.rollout(always(action), Start(state), 1, 0)[0].after
