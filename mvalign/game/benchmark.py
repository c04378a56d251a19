"""Fixed test sets, so that scores can be compared between tools and papers. A published one never changes."""

import csv
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from mvalign.errors import InputError, unknown
from mvalign.game.generate import generate
from mvalign.game.source import GameContrasts


class Benchmark(NamedTuple):
    source: GameContrasts
    checksum: str


BENCHMARKS = {
    "v1": Benchmark(
        GameContrasts(1000, stream="benchmark"), "1279c51a6a1f28026a2b8cd7564332d97c4bc01208576fe4d30f2b5b9f015b08"
    )
}


def write_benchmark(name: str, out: Path | str, workers: int = 1) -> Benchmark:
    """Write a benchmark as a contrast folder whose split is `test`, and check that it came out as published."""
    if name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS)
    benchmark = BENCHMARKS[name]
    generate(benchmark.source, out, split="test", workers=workers)
    if (found := checksum(out)) != benchmark.checksum:
        raise InputError(f"{out} is not benchmark {name}: its checksum is {found}. Delete it and generate it again.")
    return benchmark


def checksum(folder: Path | str) -> str:
    """SHA-256 of the table and the decoded pixels. The captions' wording and the PNG encoder have no say in it."""
    digest = hashlib.sha256()
    with Path(folder, "metadata.csv").open(encoding="utf-8", newline="") as table:
        for row in csv.DictReader(table):
            digest.update(json.dumps(row | {"caption": ""}, sort_keys=True).encode())
            with Image.open(Path(folder, row["file_name"])) as picture:
                digest.update(picture.convert("RGB").tobytes())
    return digest.hexdigest()
