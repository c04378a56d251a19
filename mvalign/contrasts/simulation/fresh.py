"""A simulator's contrasts as a source. Workers draw those that are about to be asked for."""

from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from dataclasses import replace

from mvalign import workers
from mvalign.causal import CausalModel
from mvalign.contrasts.contrast import Contrast
from mvalign.contrasts.simulation.drawing import Drawing, Worlds, seed_of
from mvalign.errors import InputError

BLOCK_PIXELS, LARGEST_BLOCK = 2**23, 64
TRIES, ELSEWHERE = 20, 2**23


class ReadAhead:
    """The worlds of one stream by their number. It holds a block behind the last one asked for, and a block ahead."""

    def __init__(self, drawing: Drawing, stream: str, end: int, processes: int) -> None:
        self.drawing, self.stream, self.end = drawing, stream, end
        self.processes = processes if isinstance(drawing.call.function, str) else 0
        self.block = max(4, min(LARGEST_BLOCK, 3 * BLOCK_PIXELS // drawing.like.picture.size))
        self.held: dict[int, Future[Worlds] | Worlds] = {}
        self.pool: ProcessPoolExecutor | None = None

    def __getitem__(self, number: int) -> Worlds:
        for other in [other for other in self.held if abs(other - number) > 2 * self.block]:
            if isinstance(dropped := self.held.pop(other), Future):
                dropped.cancel()
        try:
            if self.processes:
                self._order(range(number, min(number + self.block + 1, self.end)))
            found = self.held.get(number) or self.drawing(seed_of(self.stream, number))
            self.held[number] = worlds = found.result() if isinstance(found, Future) else found
        except BrokenExecutor:
            advice = "It may lack memory, or have crashed. With 0 workers it runs in this process."
            raise InputError(f"A worker that ran {self.drawing.call.name} died. {advice}") from None
        return worlds

    def close(self) -> None:
        """It starts again if it is asked for more."""
        if self.pool:
            self.pool.shutdown(cancel_futures=True)
        self.pool, self.held = None, {}

    def _order(self, numbers: range) -> None:
        self.pool = self.pool or workers.pool(self.processes)
        for number in numbers:
            if number not in self.held:
                self.held[number] = self.pool.submit(self.drawing, seed_of(self.stream, number))


class FreshContrasts:
    """With `repeats`, each block of contrasts comes that many times before the next, which spares a slow engine."""

    has_workers = True

    def __init__(
        self, worlds: ReadAhead, causal: CausalModel, fingerprint: str, numbers: range, repeats: int = 1
    ) -> None:
        self.worlds, self.causal, self.numbers, self.repeats = worlds, causal, numbers, repeats
        self.fingerprint, self.path = fingerprint, worlds.drawing.call.name
        height, width, _ = worlds.drawing.like.picture.shape
        self.size = width, height

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Contrast:
        block, number = self.worlds.block, self.numbers[index]
        number = number // (block * self.repeats) * block + number % block
        worlds, drawing = self.worlds[number], self.worlds.drawing
        for attempt in range(1, TRIES):
            try:
                return self._spelt(number, worlds)
            except InputError:  # A value so rare that the survey never met it.
                worlds = drawing(seed_of(self.worlds.stream, number + attempt * ELSEWHERE))
        return self._spelt(number, worlds)

    def close(self) -> None:
        self.worlds.close()

    def _spelt(self, number: int, worlds: Worlds) -> Contrast:
        spelt = []
        for world in worlds:
            state, names = self.causal.resolve(world.state), (self.causal[name].name for name in world.intervened)
            spelt.append(replace(world, state=state, intervened=tuple(names)))
        return Contrast(f"seed-{seed_of(self.worlds.stream, number)}", tuple(spelt))
