"""A simulator that has been checked, as contrast folders and as sources of fresh contrasts."""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from mvalign import files, terminal, workers
from mvalign.contrasts.contrast import Contrast
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.simulation.calling import Call, Function
from mvalign.contrasts.simulation.drawing import Drawing, seed_of
from mvalign.contrasts.simulation.fresh import FreshContrasts, ReadAhead
from mvalign.contrasts.simulation.running import Runner, timeout
from mvalign.contrasts.writer import FolderWriter, save_contrast
from mvalign.errors import InputError

log = logging.getLogger(__name__)

OBSERVED, SURVEYED, VALIDATED = 96, 256, 48
A_SEED = 10**6
"""The contrasts that each `--seed` has to itself."""


class Simulator:
    def __init__(self, function: str | Function, processes: int | None = None) -> None:
        """Workers load the function by its name, `file.py:function`. The function itself runs in this process."""
        if processes is None:
            processes = min(4, max(1, workers.cores() // 2))
        if processes < 0:
            raise InputError(f"The number of workers is 0 or more, not {processes}.")
        if not isinstance(function, str):
            processes = 0
        call = Call(function, timeout() if processes else None)
        self.name = call.name
        self.runner = Runner(call.name, processes)
        self.drawing: Drawing = self.runner.order(Drawing.of, call, OBSERVED).result()
        for name in self.drawing.ignored:
            log.info("%s ignores an intervention on %s, so that is only ever an effect.", self.name, name)

    def generate(self, out: Path | str, count: int = 1000, seed: int = 0) -> None:
        """Write a contrast folder, with the `graph.json` that its interventions show."""
        self._write(Path(out), "public", _numbers(count, seed), lambda _: None)

    def survey(self) -> Path:
        """A contrast folder in the cache, for the causal model and all statistics. Its test split validates."""
        folder = files.cache_folder("simulators") / self.drawing.digest[:24]
        with FileLock(folder.with_suffix(".lock")):
            if not (folder / "metadata.csv").exists():
                self._write(folder, "survey", range(SURVEYED), lambda n: "test" if n < VALIDATED else "train")
        return folder

    def contrasts(self, survey: ContrastFolder, stream: str, numbers: range, repeats: int = 1) -> FreshContrasts:
        """In the variables and values of the survey, as it was opened."""
        key = repr((survey.fingerprint, stream, numbers, repeats)).encode()
        worlds = ReadAhead(self.drawing, self.runner, stream, numbers.stop)
        return FreshContrasts(worlds, survey.causal, hashlib.sha256(key).hexdigest()[:32], numbers, repeats)

    def test_set(self, survey: ContrastFolder, count: int, seed: int = 0) -> FreshContrasts:
        return self.contrasts(survey, "test", _numbers(count, seed))

    def _write(self, out: Path, stream: str, numbers: range, split: Callable[[int], str | None]) -> None:
        edges: dict[tuple[str, str], None] = {}
        source = ReadAhead(self.drawing, self.runner, stream, numbers.stop)
        command = repr((self.name, stream, numbers))
        with FolderWriter(out, command=command, texts=["graph.json"]) as writer, terminal.progress() as bar:
            for place, number in enumerate(bar.track(numbers, description=f"Running {self.name}")):
                first, second = worlds = source[number]
                (cause,) = second.intervened
                edges |= {(cause, name): None for name, value in first.state.items() if second.state[name] != value}
                contrast = Contrast(f"seed-{seed_of(stream, number)}", worlds)
                writer.add(save_contrast(out, place, contrast, split(place), fast=stream == "survey"))
            links = [{"source": cause, "target": effect} for cause, effect in edges if cause != effect]
            writer.texts["graph.json"] = json.dumps({"links": links}, indent=1) + "\n"


def _numbers(count: int, seed: int) -> range:
    if not (1 <= count <= A_SEED // 2 and 0 <= seed < 400):
        raise InputError(f"A simulator gives 1 to {A_SEED // 2:,} contrasts, with a --seed from 0 to 399.")
    return range(seed * A_SEED, seed * A_SEED + count)
