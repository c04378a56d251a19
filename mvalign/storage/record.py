"""`mvalign.json`, which says what a model folder holds and what the model trained on."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from mvalign import backbones, stored
from mvalign.causal import CausalModel
from mvalign.config import METHODS, EditConfig, Section
from mvalign.errors import InputError
from mvalign.files import check_format, read_json, write_text
from mvalign.pretrained.hub import RECORD
from mvalign.pretrained.layout import INDEX
from mvalign.reading.familiarity import Calibration, Familiarity
from mvalign.storage.migration import migrate

FORMAT = 3
CAUSAL = "causal.json"
SAMPLER = "sampler"


@dataclass(frozen=True)
class Listed:
    """One of a model's networks."""

    backbone: str
    serves: list[str]
    """Edit methods. The one with ddim also samples."""
    folder: Literal[".", "sampler"] = "."
    """Inside the model's folder may lie that of a second model, of the same variables and size."""


class _ForEditing(Section, extra="ignore"):
    """The part of a stored config that editing reads."""

    edit: EditConfig = EditConfig()
    reader: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Record:
    backbone: str
    """The one that the config chose."""
    networks: list[Listed]
    config: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    """Of the training data."""
    values: dict[str, list[str]] = field(default_factory=dict)
    """The values that it trained on."""
    familiarity: Familiarity | None = None
    calibration: Calibration | None = None
    """Of the reader."""
    vocabulary: list[tuple[str, list[str]]] | None = None
    """Every variable and value, in the order by which the networks number them, if that was recorded."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Of the numbers that it trained on."""
    unshown: list[str] = field(default_factory=list)
    """The variables that never made a difference to a picture by themselves."""
    unread: list[str] = field(default_factory=list)
    """The other variables that the reader gets no better than chance. An edit needs them given."""

    @staticmethod
    def read(folder: Path) -> "Record":
        """A stock checkpoint of Stable Diffusion has none, and gets that of a model without variables."""
        path = folder / RECORD
        if not path.exists():
            return _stock_record(folder)
        data = read_json(path)
        check_format(path, data.get("format"), FORMAT)
        record = stored.parse(Record, migrate(data, folder), path)
        if not record.networks or record.networks[0].folder != ".":
            raise InputError(f"{path} is damaged (networks: the first must be the folder's own).")
        for network in record.networks:
            if network.backbone not in backbones.all_builders():
                known = ", ".join(backbones.all_builders())
                raise InputError(f"{path} names the backbone {network.backbone!r}; there are {known}.")
        return record

    def write(self, folder: Path) -> None:
        """One line a key."""
        entries = {"format": FORMAT, **asdict(self)}
        lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in entries.items())
        write_text(folder / RECORD, f"{{\n{lines}\n}}\n")

    def for_editing(self, folder: Path) -> _ForEditing:
        return stored.parse(_ForEditing, self.config, folder / RECORD)

    def load_causal(self, folder: Path) -> CausalModel:
        """The model's own. Its mechanisms may have been changed since training, but not its variables or values."""
        if not (folder / RECORD).exists():
            return CausalModel([])
        causal = CausalModel.load(folder / CAUSAL)
        if difference := self._difference(causal):
            raise InputError(
                f"{folder / CAUSAL} is not what the model was trained on: {difference}. "
                "Restore that, or train again. Tables, parents and aliases may change."
            )
        return causal

    def _difference(self, causal: CausalModel) -> str | None:
        """In words. Without a vocabulary, only the values that occurred in training can be compared."""
        trained = dict(self.vocabulary or self.values)
        stated = dict(causal.vocabulary)
        for name, values in trained.items():
            if name not in stated:
                return f"it lacks the variable {name}"
            found = [value for value in stated[name] if self.vocabulary or value in values]
            if found != values:
                return f"the values of {name} were {', '.join(values)}, in this order"
        if self.vocabulary and causal.names != tuple(trained):
            return f"the variables were {', '.join(trained)}, in this order"
        return None


def _stock_record(folder: Path) -> Record:
    if (folder / "checkpoints").is_dir():
        raise InputError(
            f"The training in {folder} has not finished, and cannot be opened yet. Run its command again to resume it."
        )
    if not (folder / INDEX).exists():
        raise InputError(f"{folder} is not a model folder: it has no {RECORD}.")
    name = backbones.name_for(folder)
    builder = backbones.BACKBONES[name]
    if not builder.reads_captions:
        raise InputError(
            f"{folder} knows neither variables nor prompts. Fine-tune it first: give it to train as --base."
        )
    return Record(name, [Listed(name, list(METHODS))], {"edit": builder.defaults({})["edit"]})
