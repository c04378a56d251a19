"""The model folder: `mvalign.json`, `causal.json`, the backbone's weights and the reader's. No pickle, no code."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from mvalign import stored
from mvalign.causal import CausalModel
from mvalign.diffusion.backbones import BACKBONES
from mvalign.diffusion.backbones.protocol import Backbone
from mvalign.diffusion.config import EditConfig, Section
from mvalign.diffusion.editing.familiarity import Familiarity
from mvalign.diffusion.editing.reader import Reader
from mvalign.diffusion.hub import SHIPPED, Repository, is_hub_id
from mvalign.errors import InputError
from mvalign.files import check_format, read_json, write_text

FORMAT = 2
RECORD, CAUSAL, TRAINED_ON = "mvalign.json", "causal.json", "trained_on.txt"
SAMPLER = "sampler"
"""A model folder inside the model's, whose denoiser then serves every method but twin."""


@dataclass(frozen=True)
class Record:
    """What `mvalign.json` says of a model."""

    backbone: str
    config: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    """Of the training data."""
    values: dict[str, list[str]] = field(default_factory=dict)
    """The values that it trained on."""
    familiarity: Familiarity | None = None


class _ForEditing(Section, extra="ignore"):
    """The part of a stored config that editing reads."""

    edit: EditConfig
    reader: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Model:
    backbone: Backbone
    causal: CausalModel
    reader: Reader | None
    record: Record
    folder: Path

    @cached_property
    def edit(self) -> EditConfig:
        """The defaults of its edits."""
        return _for_editing(self.record, self.folder).edit

    def for_method(self, method: str) -> "Model":
        """The model whose denoiser draws by this method."""
        return self if method == "twin" else self._sampler

    @cached_property
    def _sampler(self) -> "Model":
        """Loaded when it is first needed, so that a twin's edit does not wait for it."""
        if not (self.folder / SAMPLER / RECORD).exists():
            return self
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            sampler = load(self.folder / SAMPLER, self.backbone.device)
        ours = self.backbone.size, list(self.record.values.items())
        if (sampler.backbone.size, list(sampler.record.values.items())) != ours:
            raise InputError(f"{sampler.folder} was trained on other variables or another size than {self.folder}.")
        return sampler

    def trained_on(self) -> set[str]:
        """The digests of the contrasts that it trained on. Fresh ones from the game, which never recur, have none."""
        path = self.folder / TRAINED_ON
        if not path.exists():
            return set()
        return set(path.read_text(encoding="utf-8").split())


def save(model: Model, digests: list[str]) -> None:
    """The record goes last: a folder without it is not a model yet."""
    model.backbone.save(model.folder)
    model.causal.save(model.folder / CAUSAL)
    if model.reader:
        model.reader.save(model.folder / "reader", model.backbone.half)
    if digests:
        write_text(model.folder / TRAINED_ON, "\n".join(digests) + "\n")
    entries = {"format": FORMAT, **asdict(model.record)}
    lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in entries.items())
    write_text(model.folder / RECORD, f"{{\n{lines}\n}}\n")


def load(name: str | Path | None, device: torch.device) -> Model:
    """One of our model folders, or a stock checkpoint, which has no variables."""
    folder = locate(name)
    record, stock = _record_of(folder), not (folder / RECORD).exists()
    causal = CausalModel([]) if stock else CausalModel.load(folder / CAUSAL)
    has_reader = _for_editing(record, folder).reader.get("steps") != 0
    backbone = BACKBONES[record.backbone].load(folder, causal, device, stock=stock)
    backbone.network.eval().requires_grad_(False)
    reader = None
    if causal.names and has_reader:
        reader = Reader.load(folder / "reader", causal, device)
    return Model(backbone, causal, reader, record, folder)


def locate(name: str | Path | None) -> Path:
    """The folder of the shipped model, of a local one, or of a hub id, which is downloaded."""
    if name is None:
        return SHIPPED
    if Path(name).is_dir():
        return Path(name)
    if isinstance(name, Path) or not is_hub_id(name):
        raise InputError(f"There is no model folder at {name}. Give a folder that training wrote, or a hub id.")
    repository = Repository(name, (RECORD, *_stock_markers()))
    if repository.get(RECORD):
        repository.get(CAUSAL)
        repository.get(TRAINED_ON)
        repository.get_network("reader")
    if repository.get(f"{SAMPLER}/{RECORD}"):
        repository.get(f"{SAMPLER}/{CAUSAL}")
        repository.get_network(f"{SAMPLER}/unet")
        repository.get_network(f"{SAMPLER}/reader")
    BACKBONES[_record_of(repository.folder).backbone].download(repository)
    return repository.folder


def _record_of(folder: Path) -> Record:
    path = folder / RECORD
    if path.exists():
        data = read_json(path)
        check_format(path, data.get("format"), FORMAT)
        record = stored.parse(Record, data, path)
        if record.backbone not in BACKBONES:
            raise InputError(f"{path} names the backbone {record.backbone!r}; there are {' and '.join(BACKBONES)}.")
        return record
    if (folder / "checkpoints").is_dir():
        raise InputError(f"The training in {folder} has not finished. Run its command again to resume it.")
    for marker, backbone in _stock_markers().items():
        if (folder / marker).exists():
            return Record(backbone)
    raise InputError(f"{folder} is not a model folder: it has no {RECORD}.")


def _stock_markers() -> dict[str, str]:
    return {builder.stock_marker: name for name, builder in BACKBONES.items() if builder.stock_marker}


def _for_editing(record: Record, folder: Path) -> _ForEditing:
    defaults = {"edit": BACKBONES[record.backbone].defaults({}).get("edit", {})}
    return stored.parse(_ForEditing, defaults | record.config, folder / RECORD)
