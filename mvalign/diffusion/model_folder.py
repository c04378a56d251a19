"""The model folder: `mvalign.json`, `causal.json`, the backbone's weights and the reader's. No pickle, no code."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from mvalign.causal import CausalModel
from mvalign.diffusion.backbone import Backbone
from mvalign.diffusion.familiarity import Familiarity
from mvalign.diffusion.pocket.backbone import Pocket
from mvalign.diffusion.reader import Reader
from mvalign.errors import InputError
from mvalign.files import check_format, read_json, write_text

FORMAT = 1
RECORD, TRAINED_ON = "mvalign.json", "trained_on.txt"
SECTIONS = ("data", "edit", "reader", "stable")
"""Those of the config that editing reads."""
SHIPPED = Path(__file__).parent.parent / "models" / "battle"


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


@dataclass(frozen=True)
class Model:
    backbone: Backbone
    causal: CausalModel
    reader: Reader | None
    record: Record
    folder: Path

    def trained_on(self) -> set[str]:
        """The digests of the contrasts that it trained on. Fresh ones from the game, which never recur, have none."""
        path = self.folder / TRAINED_ON
        return set(path.read_text(encoding="utf-8").split()) if path.exists() else set()


def save(model: Model, digests: list[str], half: bool) -> None:
    """The record goes last: a folder without it is not a model yet."""
    model.backbone.save(model.folder)
    model.causal.save(model.folder / "causal.json")
    if model.reader:
        model.reader.save(model.folder / "reader", half)
    if digests:
        write_text(model.folder / TRAINED_ON, "\n".join(digests) + "\n")
    entries = {"format": FORMAT, **asdict(model.record)}
    lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in entries.items())
    write_text(model.folder / RECORD, f"{{\n{lines}\n}}\n")


def locate(name: str | Path | None) -> Path:
    """The folder of the shipped model, of a local one, or of a hub id, which is downloaded."""
    if name is None:
        return SHIPPED
    if Path(name).is_dir():
        return Path(name)
    local = isinstance(name, Path) or Path(name).exists() or Path(name).parent.is_dir()
    if local or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(name)):
        raise InputError(f"There is no model folder at {name}. Give a folder that training wrote, or a hub id.")
    from mvalign.diffusion.hub import download

    return download(str(name))


def load(name: str | Path | None, device: torch.device) -> Model:
    """One of our model folders, or a stock Stable Diffusion checkpoint, which has no variables."""
    folder = locate(name)
    if (folder / RECORD).exists():
        record, causal = _read_record(folder / RECORD), CausalModel.load(folder / "causal.json")
    elif (folder / "checkpoints").is_dir():
        raise InputError(f"The training in {folder} has not finished. Run its command again to resume it.")
    elif (folder / "model_index.json").exists():
        record, causal = Record("stable"), CausalModel([])
    else:
        raise InputError(f"{folder} is not a model folder: it has no {RECORD}.")
    backbone = _load_backbone(folder, record, causal, device)
    backbone.network.eval().requires_grad_(False)
    has_reader = causal.names and record.config.get("reader", {}).get("steps") != 0
    return Model(
        backbone, causal, Reader.load(folder / "reader", causal, device) if has_reader else None, record, folder
    )


def _read_record(path: Path) -> Record:
    data = read_json(path)
    check_format(path, data.get("format"), FORMAT)
    try:
        familiarity = Familiarity(**data["familiarity"]) if data.get("familiarity") else None
        config = {key: dict(value) if key in SECTIONS else value for key, value in data["config"].items()}
        values = {name: list(known) for name, known in data["values"].items()}
        return Record(data["backbone"], config, data["fingerprint"], values, familiarity)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from None


def _load_backbone(folder: Path, record: Record, causal: CausalModel, device: torch.device) -> Backbone:
    if record.backbone == "pocket":
        return Pocket.load(folder, causal, device)
    if record.backbone == "stable":
        from mvalign.diffusion import stable

        return stable.load(folder, record.config, causal, device)
    raise InputError(f"{folder / RECORD} names the backbone {record.backbone!r}; there are pocket and stable.")
