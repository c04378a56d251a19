"""The model folder: `mvalign.json`, `causal.json`, and the weights of its networks. No pickle, no code."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

from mvalign import outputs
from mvalign.backbones import all_builders
from mvalign.backbones.backbone import Backbone
from mvalign.backbones.heads.plain import Head
from mvalign.causal import CausalModel
from mvalign.config import METHODS, EditConfig
from mvalign.errors import InputError
from mvalign.files import write_text
from mvalign.networks.precision import Guard
from mvalign.pretrained.hub import RECORD, SHIPPED, SHIPPED_CLIPS, Repository, is_hub_id
from mvalign.pretrained.layout import INDEX
from mvalign.reading.reader import Reader
from mvalign.storage import unfinished
from mvalign.storage.record import CAUSAL, SAMPLER, Listed, Record

log = logging.getLogger(__name__)

TRAINED_ON = "trained_on.txt"
READER = "reader"
NAMED = {"shipped": SHIPPED, "shipped-clips": SHIPPED_CLIPS}


@dataclass(frozen=True)
class Model:
    backbones: list[Backbone]
    """Of the networks that the record lists in the folder itself."""
    causal: CausalModel
    reader: Reader | None
    record: Record
    folder: Path
    precision: str = "auto"
    """As it was asked for."""

    @property
    def backbone(self) -> Backbone:
        return self.backbones[0]

    @cached_property
    def edit(self) -> EditConfig:
        """The defaults of its edits."""
        return self.record.for_editing(self.folder).edit

    @cached_property
    def methods(self) -> tuple[str, ...]:
        """The default first."""
        served = {method for network in self.record.networks for method in network.serves}
        if not any(backbone.head for backbone in self.backbones):
            served.discard("twin")
        return self.edit.ranked(served)

    @property
    def head(self) -> Head | None:
        """That of its twin."""
        return self.for_method("twin").backbone.head if "twin" in self.methods else None

    @property
    def any_size(self) -> bool:
        """Whether its twin edits a picture at the picture's own size."""
        return bool(self.head and self.head.any_size)

    def for_method(self, method: str) -> "Model":
        """The model whose `backbone` edits by this method."""
        index, network = next(found for found in enumerate(self.record.networks) if method in found[1].serves)
        if network.folder == SAMPLER:
            return self._sampler
        return replace(self, backbones=[self.backbones[index]]) if index else self

    @cached_property
    def _sampler(self) -> "Model":
        """Loaded when it is first needed, so that a twin's edit does not wait for it."""
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            sampler = load(self.folder / SAMPLER, self.backbone.device, self.precision)
        self.check_matches(sampler)
        return sampler

    def check_matches(self, other: "Model") -> None:
        if bool(other.backbone.clips) != bool(self.backbone.clips):
            raise InputError(f"Of {self.folder} and {other.folder}, one edits pictures and the other clips.")
        ours = self.backbone.size, self.record.values, self.causal.vocabulary
        if (other.backbone.size, other.record.values, other.causal.vocabulary) != ours:
            raise InputError(f"{other.folder} was trained on other variables or another size than {self.folder}.")

    def trained_on(self) -> set[str]:
        """The digests of the contrasts that it trained on. Fresh ones from the game, which never recur, have none."""
        path = self.folder / TRAINED_ON
        if not path.exists():
            return set()
        return set(path.read_text(encoding="utf-8").split())


def listed(backbones: dict[str, Backbone]) -> list[Listed]:
    """What each of a run's networks serves. Where two could, the later does."""
    serves: dict[str, list[str]] = {name: [] for name in backbones}
    for method in METHODS:
        able = [name for name, backbone in backbones.items() if method in backbone.methods]
        if able:
            serves[able[-1]].append(method)
    return [Listed(name, methods) for name, methods in serves.items()]


def save(model: Model, digests: Iterable[str], *, outline: bool = False) -> None:
    """The record goes last: a folder without it is not a model yet. An `outline` needs a checkpoint's weights."""
    for backbone in model.backbones:
        if outline:
            backbone.save_outline(model.folder)
        else:
            backbone.save(model.folder)
    if outline:
        model.causal.save(model.folder / CAUSAL)
    else:
        _save_causal(model.causal, model.folder / CAUSAL)
    if model.reader:
        model.reader.save(model.folder / READER, model.backbone.half)
    if digests:
        write_text(model.folder / TRAINED_ON, "\n".join(digests) + "\n")
    replace(model.record, vocabulary=model.causal.vocabulary).write(model.folder)


def _save_causal(causal: CausalModel, path: Path) -> None:
    """Users may edit this file, and a run that goes on must not undo that."""
    if outputs.is_free(path):
        causal.save(path)
        outputs.record([path])
    else:
        log.info("%s may hold changes of yours, so it is kept. To get the data's, delete it and train again.", path)


def load(name: str | Path | None, device: torch.device, precision: str = "auto") -> Model:
    """One of our model folders, an unfinished run, a training checkpoint, or a stock one, which has no variables."""
    folder, checkpoint = opened(name)
    record = Record.read(folder)
    causal = record.load_causal(folder)
    backbones = []
    for network in record.networks:
        if network.folder == ".":
            builder = all_builders()[network.backbone]
            backbone = builder.load(folder, causal, device, checkpoint and checkpoint.weights_for(builder.task))
            backbone.network.eval().requires_grad_(False)
            backbone.network.forward = Guard(backbone.network, precision, str(folder))
            backbones.append(backbone)
    reader = None
    if causal.names and record.for_editing(folder).reader.get("steps") != 0:
        reader = Reader.load(folder / READER, causal, device)
        if record.calibration and len(record.calibration.mean) != reader.spec.architecture.channels[-1]:
            raise InputError(f"The calibration in {folder / RECORD} is that of another reader.")
    return Model(backbones, causal, reader, record, folder, precision)


def opened(name: str | Path | None) -> tuple[Path, unfinished.Checkpoint | None]:
    """The folder that describes a model, and its training checkpoint if it is one."""
    checkpoint = unfinished.find(Path(name)) if name else None
    return (checkpoint.outline if checkpoint else locate(name)), checkpoint


def locate(name: str | Path | None) -> Path:
    """The folder of a shipped model, of a local one, or of a hub id, which is downloaded."""
    if name is None:
        return SHIPPED
    if Path(name).is_dir():
        return Path(name)
    if name in NAMED:
        return NAMED[str(name)]
    if isinstance(name, Path) or not is_hub_id(name):
        raise InputError(f"There is no model folder at {name}. Give a folder that training wrote, or a hub id.")
    repository = Repository(name, (RECORD, INDEX))
    if repository.get(RECORD):
        repository.get(CAUSAL)
        repository.get(TRAINED_ON)
        repository.get_network(READER)
    if repository.get(f"{SAMPLER}/{RECORD}"):
        repository.get(f"{SAMPLER}/{CAUSAL}")
        repository.get_network(f"{SAMPLER}/unet")
        repository.get_network(f"{SAMPLER}/{READER}")
    for network in Record.read(repository.folder).networks:
        if network.folder == ".":
            all_builders()[network.backbone].download(repository)
    return repository.folder
