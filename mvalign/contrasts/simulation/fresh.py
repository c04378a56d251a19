"""A simulator's contrasts as a source. Workers draw those that are about to be asked for."""

from dataclasses import replace

from mvalign.causal import CausalModel
from mvalign.contrasts.contrast import Contrast
from mvalign.contrasts.pictures.scaling import size_of
from mvalign.contrasts.simulation.drawing import Drawing, Worlds, seed_of
from mvalign.contrasts.simulation.running import Order, Runner
from mvalign.errors import InputError

BLOCK_PIXELS, LARGEST_BLOCK = 2**23, 64
TRIES, ELSEWHERE = 20, 2**23


class ReadAhead:
    """The worlds of one stream by their number. It holds a block behind the last one asked for, and a block ahead."""

    def __init__(self, drawing: Drawing, runner: Runner, stream: str, end: int) -> None:
        self.drawing, self.runner, self.stream, self.end = drawing, runner, stream, end
        self.block = max(4, min(LARGEST_BLOCK, BLOCK_PIXELS // drawing.like.picture[..., 0].size))
        self.held: dict[int, Order] = {}

    def __getitem__(self, number: int) -> Worlds:
        for other in [other for other in self.held if abs(other - number) > 2 * self.block]:
            self.held.pop(other).cancel()
        for other in range(number, min(number + self.block + 1, self.end)):
            if other not in self.held:
                self.held[other] = self.order(other)
        return self.held[number].result()

    def order(self, number: int) -> Order:
        return self.runner.order(self.drawing, seed_of(self.stream, number))


class FreshContrasts:
    """With `repeats`, each block of contrasts comes that many times before the next, which spares a slow engine."""

    has_workers = True

    def __init__(
        self, worlds: ReadAhead, causal: CausalModel, fingerprint: str, numbers: range, repeats: int = 1
    ) -> None:
        self.worlds, self.causal, self.numbers, self.repeats = worlds, causal, numbers, repeats
        self.fingerprint, self.path = fingerprint, worlds.drawing.call.name
        self.size = size_of(worlds.drawing.like.picture)
        self.timing = worlds.drawing.like.timing

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Contrast:
        block, number = self.worlds.block, self.numbers[index]
        number = number // (block * self.repeats) * block + number % block
        worlds = self.worlds[number]
        for attempt in range(1, TRIES):
            try:
                return self._spelt(number, worlds)
            except InputError:  # A value so rare that the survey never met it.
                worlds = self.worlds.order(number + attempt * ELSEWHERE).result()
        return self._spelt(number, worlds)

    def close(self) -> None:
        self.worlds.runner.close()
        self.worlds.held.clear()

    def _spelt(self, number: int, worlds: Worlds) -> Contrast:
        spelt = []
        for world in worlds:
            state, names = self.causal.resolve(world.state), (self.causal[name].name for name in world.intervened)
            spelt.append(replace(world, state=state, intervened=tuple(names)))
        return Contrast(f"seed-{seed_of(self.worlds.stream, number)}", tuple(spelt))
