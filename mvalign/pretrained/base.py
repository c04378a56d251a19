"""Finding a checkpoint and telling it from any other, and what a model folder says of its own."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

from pydantic import Field
from safetensors import SafetensorError, safe_open

from mvalign import stored
from mvalign.config import Section
from mvalign.errors import InputError
from mvalign.files import cache_folder, read_json, write_text
from mvalign.pretrained import single_file
from mvalign.pretrained.hub import Repository, is_hub_id
from mvalign.pretrained.layout import (
    INDEX,
    LORA,
    SCHEDULER,
    SPEC,
    TOKENIZER,
    TWIN,
    Files,
    Layout,
    inside,
    is_pixel_index,
    unsupported,
)
from mvalign.pretrained.stable_layout import StableLayout

L = TypeVar("L", bound=Layout)
MARKS = INDEX, SPEC, "config.json"
"""The last is that of a lone network, which is told what it is."""


@dataclass(frozen=True)
class Base(Generic[L]):
    name: str
    """The hub id, or the absolute path of the folder or single file."""
    folder: Path
    layout: L

    @staticmethod
    def find(name: str, *, weights: bool = True) -> "Base[Any]":
        """A checked checkpoint. Without `weights`, only configs are downloaded."""
        path = Path(name).expanduser()
        if path.is_file():
            folder, called = _unpacked(path, weights=weights), str(path.resolve())
        elif path.is_dir():
            folder, called = path, str(path.resolve())
        elif is_hub_id(name) and path.suffix != ".safetensors":
            folder, called = download_checkpoint(Repository(name, MARKS), weights=weights), name
        else:
            raise InputError(
                f"There is no checkpoint at {name}. Give a folder, a .safetensors file, or a hub id such as owner/name."
            )
        if (folder / SPEC).exists() and (folder / LORA).exists():
            raise InputError(f"{name} holds a LoRA and no whole checkpoint. Give its base, which {SPEC} names.")
        base = Base(called, folder, read_layout(inside(folder), name))
        if weights or path.is_dir():
            for part in base.layout.weighted:
                base.parameters(part)
        return base

    def weights(self, part: str) -> tuple[list[Path], str | None]:
        return self.layout.weight_files(inside(self.folder), part, self.name)

    def parameters(self, part: str) -> int:
        """Counted from the files' headers, which also finds a download that broke off."""
        count = 0
        for path in self.weights(part)[0]:
            try:
                with safe_open(path, "numpy") as file:
                    count += sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
            except SafetensorError as error:
                raise InputError(f"{path} is damaged or incomplete ({error}). Download it again.") from None
        return count

    def files(self, part: str) -> list[Path]:
        """All that a part is loaded from."""
        if part in self.layout.tokenizers:
            paths = [self.folder / part / name for name in TOKENIZER]
            return [path for path in paths if path.is_file()]
        config = self.folder / self.layout.place(f"{part}/config.json")
        return [config, *self.weights(part)[0], *sorted(config.parent.glob("*.safetensors.index*.json"))]

    def digest(self, *parts: str) -> str:
        """Of the content of these parts, wherever they lie."""
        digest = hashlib.sha256()
        for part in parts:
            for path in self.files(part):
                digest.update(_hashed(path).encode())
        return digest.hexdigest()[:24]

    @cached_property
    def fingerprint(self) -> str:
        scheduler = _hashed(self.folder / self.layout.place(SCHEDULER))
        return self.digest(*self.layout.weighted, *self.layout.tokenizers) + scheduler[:8]


def read_layout(files: Files, name: str) -> Layout:
    index = files(INDEX)
    if not index and (lone := files("config.json")):
        config = read_json(lone)
        kind = str(config.get("_class_name") or config.get("model_type") or "network")[:80]
        raise unsupported(name, f"a lone {kind}, with no {INDEX} and so no pipeline of diffusers")
    if index and is_pixel_index(read_json(index)):
        return Layout.read(files, name)
    return StableLayout.read(files, name)


def works_in_pixels(name: str) -> bool:
    """By its index alone. False for a checkpoint that cannot be found or read."""
    path = Path(name).expanduser()
    with suppress(InputError):
        if not path.exists() and is_hub_id(name) and path.suffix != ".safetensors":
            path = Repository(name, MARKS).folder
        return is_pixel_index(read_json(path / INDEX))
    return False


def _unpacked(path: Path, *, weights: bool) -> Path:
    """A single file's folder in the cache."""
    architecture, noise = single_file.identify(path)
    folder = cache_folder("checkpoints", f"{_hashed(path)[:24]}-{noise.get('prediction_type', 'epsilon')}")
    single_file.unpack(path, architecture, noise, folder, weights=weights)
    return folder


def download_checkpoint(repository: Repository, *, weights: bool) -> Path:
    """Its configs are checked before its weights come."""
    try:
        if repository.get(SPEC):
            repository.get(LORA)
            repository.get(TWIN)
        if repository.get(INDEX):
            layout = read_layout(repository.get, repository.id)
            if weights:
                for part in layout.weighted:
                    layout.weight_files(repository.get, part, repository.id)
    except InputError as error:
        raise repository.unreachable() or error from None
    return repository.folder


def _hashed(path: Path) -> str:
    status = path.stat()
    return _file_digest(path.resolve(), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=64)
def _file_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


Side = Annotated[int, Field(gt=0, le=4096)]


class BaseSpec(Section):
    """What a model folder says of the checkpoint that it was fine-tuned from."""

    file: ClassVar[str]

    size: tuple[Side, Side] | None
    base: str | None = None
    """For a LoRA or a run's outline: the checkpoint that it adapts."""
    base_fingerprint: str | None = None
    twin: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self:
        return stored.parse(cls, read_json(folder / cls.file), folder / cls.file)

    def write(self, folder: Path, base: Base | None = None) -> None:
        """With a `base`, the folder needs it."""
        spec = self.model_dump() | {"base": base and base.name, "base_fingerprint": base and base.fingerprint}
        write_text(folder / self.file, json.dumps(spec, indent=2) + "\n")

    def find_base(self, folder: Path, *, weights: bool = True) -> Base:
        if not self.base:
            return Base.find(str(folder))
        advice = f"If the base has moved, correct it in {folder / self.file}."
        try:
            base = Base.find(str(self.base), weights=weights)
        except InputError as error:
            raise InputError(f"{folder} is a LoRA or an unfinished run, and needs its base. {error} {advice}") from None
        if weights and base.fingerprint != self.base_fingerprint:
            raise InputError(f"{self.base} is not the checkpoint that the LoRA in {folder} was trained on. {advice}")
        return base
