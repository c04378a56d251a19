"""The model folder: `mvalign.json`, `causal.json`, the backbone's weights and the reader's. No pickle, no code."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from mvalign import stored
from mvalign.backbones import BACKBONES
from mvalign.backbones.backbone import Backbone
from mvalign.causal import CausalModel
from mvalign.config import EditConfig, Section
from mvalign.errors import InputError, unknown
from mvalign.files import check_format, read_json, write_text
from mvalign.networks.precision import Guard
from mvalign.networks.retoucher import Retoucher
from mvalign.pretrained.hub import SHIPPED, Repository, is_hub_id
from mvalign.reading.familiarity import Calibration, Familiarity
from mvalign.reading.reader import Reader
from mvalign.storage import unfinished

FORMAT = 2
RECORD, CAUSAL, TRAINED_ON = "mvalign.json", "causal.json", "trained_on.txt"
RETOUCHER = "retoucher"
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
    calibration: Calibration | None = None
    """Of the reader."""
    vocabulary: list[tuple[str, list[str]]] | None = None
    """Every variable and value, in the order by which the networks number them. The first release wrote none."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Of the numbers that it trained on."""
    unshown: list[str] = field(default_factory=list)
    """The variables that never made a difference to a picture by themselves."""


class _ForEditing(Section, extra="ignore"):
    """The part of a stored config that editing reads."""

    edit: EditConfig
    reader: dict[str, Any] = {}  # noqa: RUF012
    retoucher: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Model:
    backbone: Backbone
    causal: CausalModel
    reader: Reader | None
    record: Record
    folder: Path
    precision: str = "auto"
    """As it was asked for."""
    retoucher: Retoucher | None = None
    """It serves the method twin, at any size."""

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
            sampler = load(self.folder / SAMPLER, self.backbone.device, self.precision)
        ours = self.backbone.size, self.record.values, self.causal.vocabulary
        if (sampler.backbone.size, sampler.record.values, sampler.causal.vocabulary) != ours:
            raise InputError(f"{sampler.folder} was trained on other variables or another size than {self.folder}.")
        return sampler

    def trained_on(self) -> set[str]:
        """The digests of the contrasts that it trained on. Fresh ones from the game, which never recur, have none."""
        path = self.folder / TRAINED_ON
        if not path.exists():
            return set()
        return set(path.read_text(encoding="utf-8").split())


def save(model: Model, digests: list[str], *, outline: bool = False) -> None:
    """The record goes last: a folder without it is not a model yet. An `outline` needs a checkpoint's weights."""
    if outline:
        model.backbone.save_outline(model.folder)
    else:
        model.backbone.save(model.folder)
    model.causal.save(model.folder / CAUSAL)
    if model.reader:
        model.reader.save(model.folder / "reader", model.backbone.half)
    if model.retoucher:
        model.retoucher.save(model.folder / RETOUCHER, model.backbone.half)
    if digests:
        write_text(model.folder / TRAINED_ON, "\n".join(digests) + "\n")
    record = replace(model.record, vocabulary=model.causal.vocabulary)
    write_record(model.folder, {"format": FORMAT, **asdict(record)})


def write_record(folder: Path, entries: dict[str, Any]) -> None:
    """One line a key."""
    lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in entries.items())
    write_text(folder / RECORD, f"{{\n{lines}\n}}\n")


def load(name: str | Path | None, device: torch.device, precision: str = "auto") -> Model:
    """One of our model folders, an unfinished run, a training checkpoint, or a stock one, which has no variables."""
    folder, trained = _opened(name)
    record, stock = _record_of(folder), not (folder / RECORD).exists()
    causal = CausalModel([]) if stock else load_causal(folder)
    has_reader = _for_editing(record, folder).reader.get("steps") != 0
    if trained:
        backbone = BACKBONES[record.backbone].load_trained(folder, trained, causal, device)
    else:
        backbone = BACKBONES[record.backbone].load(folder, causal, device, stock=stock)
    backbone.network.eval().requires_grad_(False)
    backbone.network.forward = Guard(backbone.network, precision, str(folder))
    reader = None
    if causal.names and has_reader:
        reader = Reader.load(folder / "reader", causal, device)
        if record.calibration and len(record.calibration.mean) != reader.architecture.channels[-1]:
            raise InputError(f"The calibration in {folder / RECORD} is that of another reader.")
    retoucher = None
    if _for_editing(record, folder).retoucher.get("enabled"):
        retoucher = Retoucher.load(folder / RETOUCHER, causal, device)
    return Model(backbone, causal, reader, record, folder, precision, retoucher)


def export(name: str | Path, out: Path, format: str) -> None:
    """Write what `load` takes as a file that other tools load."""
    formats = [known for builder in BACKBONES.values() for known in builder.formats]
    if format not in formats:
        raise unknown("format", format, formats)
    if out.suffix != ".safetensors":
        raise InputError(f"--out names a .safetensors file, not {out}.")
    folder, trained = _opened(name)
    BACKBONES[_record_of(folder).backbone].export(folder, trained, format, out)


def _opened(name: str | Path | None) -> tuple[Path, dict[str, torch.Tensor] | None]:
    """The folder that describes a model, and the weights of its training checkpoint if it is one."""
    found = unfinished.find(Path(name), RECORD) if name else None
    if not found:
        return locate(name), None
    return found.outline, found.weights()


def load_causal(folder: Path) -> CausalModel:
    """A model's own. Its mechanisms may have been changed since training, but not its variables or values."""
    causal = CausalModel.load(folder / CAUSAL)
    if difference := _difference(causal, _record_of(folder)):
        raise InputError(
            f"{folder / CAUSAL} is not what the model was trained on: {difference}. "
            "Restore that, or train again. Tables, parents and aliases may change."
        )
    return causal


def _difference(causal: CausalModel, record: Record) -> str | None:
    """In words. Without a vocabulary, only the values that occurred in training can be compared."""
    trained, stated = dict(record.vocabulary or record.values), dict(causal.vocabulary)
    for name, values in trained.items():
        if name not in stated:
            return f"it lacks the variable {name}"
        found = [value for value in stated[name] if record.vocabulary or value in values]
        if found != values:
            return f"the values of {name} were {', '.join(values)}, in this order"
    if record.vocabulary and causal.names != tuple(trained):
        return f"the variables were {', '.join(trained)}, in this order"
    return None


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
        repository.get_network(RETOUCHER)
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
        raise InputError(
            f"The training in {folder} has not finished, and cannot be opened yet. Run its command again to resume it."
        )
    for marker, backbone in _stock_markers().items():
        if (folder / marker).exists():
            return Record(backbone)
    raise InputError(f"{folder} is not a model folder: it has no {RECORD}.")


def _stock_markers() -> dict[str, str]:
    return {builder.stock_marker: name for name, builder in BACKBONES.items() if builder.stock_marker}


def _for_editing(record: Record, folder: Path) -> _ForEditing:
    defaults = {"edit": BACKBONES[record.backbone].defaults({}).get("edit", {})}
    return stored.parse(_ForEditing, defaults | record.config, folder / RECORD)
