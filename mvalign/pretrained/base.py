"""Finding a checkpoint and telling it from any other; and `stable.json`, what a model folder says of its own."""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import Field
from safetensors import SafetensorError, safe_open

from mvalign import stored
from mvalign.backbones.stable.config import CaptionStyle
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
    Layout,
    inside,
    weight_files,
)


@dataclass(frozen=True)
class Base:
    name: str
    """The hub id, or the absolute path of the folder or single file."""
    folder: Path
    layout: Layout

    @staticmethod
    def find(name: str, *, weights: bool = True) -> "Base":
        """A checked checkpoint. Without `weights`, only configs are downloaded."""
        path = Path(name).expanduser()
        if path.is_file():
            folder, called = _unpacked(path, weights=weights), str(path.resolve())
        elif path.is_dir():
            folder, called = path, str(path.resolve())
        elif is_hub_id(name) and path.suffix != ".safetensors":
            folder, called = download_checkpoint(Repository(name, (INDEX, SPEC)), weights=weights), name
        else:
            raise InputError(
                f"There is no checkpoint at {name}. Give a folder, a .safetensors file, or a hub id such as owner/name."
            )
        if (folder / SPEC).exists() and (folder / LORA).exists():
            raise InputError(f"{name} holds a LoRA and no whole checkpoint. Give its base, which {SPEC} names.")
        base = Base(called, folder, Layout.read(inside(folder), name))
        if weights or path.is_dir():
            for part in base.layout.weighted:
                base.parameters(part)
        return base

    def weights(self, part: str) -> tuple[list[Path], str | None]:
        return weight_files(inside(self.folder), part, self.name)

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
        indices = sorted((self.folder / part).glob("*.safetensors.index*.json"))
        return [self.folder / part / "config.json", *self.weights(part)[0], *indices]

    def digest(self, *parts: str) -> str:
        """Of the content of these parts, wherever they lie."""
        digest = hashlib.sha256()
        for part in parts:
            for path in self.files(part):
                digest.update(_hashed(path).encode())
        return digest.hexdigest()[:24]

    @cached_property
    def fingerprint(self) -> str:
        return self.digest(*self.layout.weighted, *self.layout.tokenizers) + _hashed(self.folder / SCHEDULER)[:8]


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
            layout = Layout.read(repository.get, repository.id)
            if weights:
                for part in layout.weighted:
                    weight_files(repository.get, part, repository.id)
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


class StableSpec(Section):
    """`stable.json`. A stock checkpoint has none."""

    size: tuple[Side, Side] | None
    captions: CaptionStyle
    column: dict[str, str]
    """For a model that trained on a caption column: the caption of each state, by its terse one."""
    base: str | None = None
    """For a LoRA or a run's outline: the checkpoint that it adapts."""
    base_fingerprint: str | None = None
    twin: bool = False

    @staticmethod
    def read(folder: Path, *, required: bool) -> "StableSpec":
        if not (required or (folder / SPEC).exists()):
            return StableSpec(size=None, captions="terse", column={})
        return stored.parse(StableSpec, read_json(folder / SPEC), folder / SPEC)

    def write(self, folder: Path) -> None:
        write_text(folder / SPEC, json.dumps(self.model_dump(exclude=None if self.twin else {"twin"}), indent=2) + "\n")

    def find_base(self, folder: Path, *, weights: bool = True) -> Base:
        if not self.base:
            return Base.find(str(folder))
        advice = f"If the base has moved, correct it in {folder / SPEC}."
        try:
            base = Base.find(str(self.base), weights=weights)
        except InputError as error:
            raise InputError(f"{folder} is a LoRA or an unfinished run, and needs its base. {error} {advice}") from None
        if weights and base.fingerprint != self.base_fingerprint:
            raise InputError(f"{self.base} is not the checkpoint that the LoRA in {folder} was trained on. {advice}")
        return base
