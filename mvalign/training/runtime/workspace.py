"""A run's hold on its `--out`, and `run.json`, which names the config and data that its checkpoints belong to."""

import json
import logging
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from mvalign import backbones, stored
from mvalign.config import LENGTHS
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.files import PARTIAL, check_format, read_json, write_text
from mvalign.pretrained.hub import RECORD
from mvalign.storage.migration import migrate
from mvalign.storage.unfinished import first_checkpoints
from mvalign.training.config import Config
from mvalign.training.config_file import flattened
from mvalign.training.runtime.interrupts import STOP

log = logging.getLogger(__name__)

FORMAT = 1
RUN, LOCK = "run.json", ".lock"
FREE_KEYS = (
    *(*LENGTHS, "reader.steps", "retoucher.steps"),
    *("log", "edit", "compile", "device", "precision", "data.folder", "data.workers"),
)
"""What may differ when a run resumes, beside cost keys. The data and a local base may move: content is compared."""


def check_place(out: Path, config: Config) -> Config:
    """Refuse an `--out` that overlaps what the run reads, or holds something else. Returns the config to train with."""
    for kind, other in ("data", config.data.folder), ("base", backbones.builder_for(config).local_base()):
        if other and Path(other).expanduser().exists():
            ours, theirs = out.resolve(), Path(other).expanduser().resolve()
            if ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
                raise InputError(f"--out {out} overlaps the {kind}, {other}. Choose a folder of its own.")
    if out.exists() and not (out / RUN).exists():
        if not out.is_dir() or any(path.name != LOCK and not path.name.startswith(PARTIAL) for path in out.iterdir()):
            raise InputError(f"{out} holds something other than a training run. Choose a new or empty --out.")
    elif out.exists() and has_progress(out):
        run = Run.read(out)
        if backbones.is_undecided(config) and not run.settings(out).base:  # The data chose.
            config = config.with_backbone(backbones.name_of(run.config))
        config = config.with_defaults(run.chosen)
        run.check_config(config, out)
    return config


def check_room(out: Path, needed: float) -> None:
    """Warn if the disk has fewer GiB than `needed`, counting those that the run holds already."""
    if needed and out.exists():
        room = (shutil.disk_usage(out).free + sum(path.stat().st_size for path in out.rglob("*.safetensors"))) / 2**30
        if room < needed:
            words = "The checkpoints and the model will take about %.0f GiB, and %s has room for %.0f. Try log.keep=1."
            log.warning(words, needed, out, room)


@contextmanager
def held(out: Path) -> Iterator[None]:
    """One run at a time. The system lets go of the lock when its process dies, and the next clears its scratch."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is training in {out}. Wait for it, or choose another --out.") from None
    with lock:
        for leftover in (*out.rglob(f"{PARTIAL}*"), *out.glob("*/.tmp??????"), *out.glob(".tmp??????"), out / STOP):
            if leftover.is_file():
                leftover.unlink()
        yield


@dataclass
class Run:
    config: dict[str, Any]
    fingerprint: str
    processes: int
    steps: dict[str, int] = field(default_factory=dict)
    """Of each task, once they are known."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    base: str = ""
    """The fingerprint of the checkpoint that it started from."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The keys of `config` that were chosen to suit the data."""
    fixed_steps: dict[str, int] = field(default_factory=dict)
    """Of tasks that a longer run does not extend."""

    @staticmethod
    def read(out: Path) -> "Run":
        data = read_json(out / RUN)
        check_format(out / RUN, data.get("format"), FORMAT)
        return stored.parse(Run, migrate(data, out), out / RUN)

    @staticmethod
    def open(out: Path, config: Config, data: TrainingData, processes: int) -> "Run":
        """The run that `out` holds if this is the same one, or a new run if it has no checkpoint to lose."""
        fingerprint = data.train.fingerprint
        if not has_progress(out):
            chosen = config.open_keys(backbones.builder_for(config).defaults_for(data))
            return Run(config.with_defaults(chosen).model_dump(mode="json"), fingerprint, processes, chosen=chosen)
        run = Run.read(out)
        if run.fingerprint != fingerprint:
            raise InputError(f"{out} holds a run on other data. Choose another --out.")
        if run.processes != processes:
            raise InputError(
                f"The run in {out} has {run.processes} processes, not {processes}. Launch it the same way."
            )
        return run

    def check_config(self, config: Config, out: Path) -> None:
        if not first_checkpoints(out):
            raise InputError(f"{out} holds a finished model and no checkpoint to go on from. Choose another --out.")
        before = dict(flattened(self.settings(out).model_dump(mode="json")))
        now = dict(flattened(config.model_dump(mode="json")))
        for key in before | now:
            if before.get(key) != now.get(key) and not self._may_change(key, config):
                raise InputError(
                    f"{out} holds a run with {key}={before.get(key)}, not {now.get(key)}. "
                    "Choose another --out; only more --steps extend a run."
                )

    def _may_change(self, key: str, config: Config) -> bool:
        builder = backbones.builder_for(config)
        if key == "base":
            return bool(self.base and builder.local_base())
        if key == "minutes" and config.minutes:
            return False
        section, _, name = key.partition(".")
        if section in backbones.BACKBONES:
            return name in backbones.BACKBONES[section].Options.cost_keys
        return key in FREE_KEYS or section in FREE_KEYS

    def settings(self, out: Path) -> Config:
        try:
            return Config.model_validate(self.config)
        except (ValidationError, AttributeError):
            raise InputError(f"The config in {out / RUN} is damaged, or from a newer mvalign.") from None

    def check_base(self, fingerprint: str, out: Path) -> None:
        if self.base and fingerprint and self.base != fingerprint:
            raise InputError(f"{out} holds a run on another base. Choose another --out.")
        self.base = fingerprint

    def write(self, out: Path) -> None:
        write_text(out / RUN, json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n")


def has_progress(out: Path) -> bool:
    return (out / RECORD).exists() or any((out / "checkpoints").glob("[!.]*.safetensors"))
