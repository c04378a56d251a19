"""Single steps that show how a continuous task treats its features, and whether it has any chance in it."""

from collections.abc import Iterator

from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.world import Start, World, always

STATES, STATES_FOR_CHANCE = 8, 128


def is_deterministic(world: World, experience: Experience) -> bool:
    for number, state in enumerate(experience.sample(STATES_FOR_CHANCE)):
        policy = always(number % world.actions)
        first, second = (world.rollout(policy, Start(state), 3, 2 * number + offset) for offset in (0, 1))
        if first != second:
            return False
    return True


def displays(world: World, experience: Experience) -> frozenset[int]:
    """The features that the environment computes anew from the others, whatever they are set to."""
    found = set()
    for index in range(len(world.features)):
        changes = list(_changes(world, experience, index))
        if changes and all(changed == state for state, changed in changes):
            found.add(index)
    return frozenset(found)


def carried(world: World, experience: Experience) -> frozenset[int]:
    """The features whose next value depends on the present one, as a position does and a sensor's reading does not."""
    found = set()
    for index in range(len(world.features)):
        for state, changed in _changes(world, experience, index):
            if changed is not None and _next(world, state)[index] != _next(world, changed)[index]:
                found.add(index)
                break
    return frozenset(found)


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
