"""Finding a checkpoint and telling it from any other; and `stable.json`, what a model folder says of its own."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from safetensors import SafetensorError, safe_open

from mvalign.contrasts.captions import STYLES
from mvalign.diffusion import hub
from mvalign.diffusion.stable.layout import LORA, NOTES, SCHEDULER, TOKENIZER, WEIGHTS, Layout, inside, weight_files
from mvalign.errors import InputError
from mvalign.files import read_json, write_text


@dataclass(frozen=True)
class Base:
    name: str
    """The hub id, or the folder's absolute path."""
    folder: Path
    layout: Layout

    @staticmethod
    def find(name: str, *, weights: bool = True) -> "Base":
        """A checked checkpoint. Without `weights`, only configs are downloaded."""
        path = Path(name).expanduser()
        if path.is_file():
            raise InputError(
                f"{name} is a single file, and mvalign reads the layout of diffusers. Convert it: "
                "StableDiffusionPipeline.from_single_file(FILE).save_pretrained(FOLDER)"
            )
        if not (path.is_dir() or hub.is_hub_id(name)):
            raise InputError(f"There is no checkpoint at {name}. Give a folder, or a hub id such as owner/name.")
        folder = path if path.is_dir() else hub.download(name, weights=weights)
        if (folder / NOTES).exists() and (folder / LORA).exists():
            raise InputError(f"{name} holds a LoRA and no whole checkpoint. Give its base, which {NOTES} names.")
        base = Base(str(path.resolve()) if path.is_dir() else name, folder, Layout.read(inside(folder), name))
        for part in WEIGHTS if weights or path.is_dir() else ():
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
        if part == "tokenizer":
            return [path for name in TOKENIZER if (path := inside(self.folder)(f"tokenizer/{name}"))]
        indices = sorted((self.folder / part).glob("*.safetensors.index*.json"))
        return [self.folder / part / "config.json", *self.weights(part)[0], *indices]

    def digest(self, *parts: str) -> str:
        """Of the content of these parts, wherever they lie."""
        return hashlib.sha256("".join(_hashed(p) for part in parts for p in self.files(part)).encode()).hexdigest()[:24]

    @cached_property
    def fingerprint(self) -> str:
        return self.digest(*WEIGHTS, "tokenizer") + _hashed(self.folder / SCHEDULER)[:8]


def _hashed(path: Path) -> str:
    status = path.stat()
    return _file_digest(path.resolve(), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=64)
def _file_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Notes:
    """A stock checkpoint has none, and gets these defaults."""

    size: tuple[int, int] | None = None
    captions: str = "terse"
    column: dict[str, str] = field(default_factory=dict)
    """For a model that trained on a caption column: the caption of each state, by its terse one."""
    base: str | None = None
    """For a LoRA: the checkpoint that it adapts."""
    base_fingerprint: str | None = None

    @staticmethod
    def read(folder: Path, *, required: bool) -> "Notes":
        if not (required or (folder / NOTES).exists()):
            return Notes()
        data = read_json(folder / NOTES)
        try:
            width, height = map(int, data["size"])
            if data["captions"] not in (*STYLES, "column") or not 0 < min(width, height) <= max(width, height) <= 4096:
                raise ValueError("its size or captions")
            data.update(size=(width, height), column=dict(data["column"]))
            return Notes(**data)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{folder / NOTES} is damaged ({type(error).__name__}: {error}).") from None

    def write(self, folder: Path) -> None:
        write_text(folder / NOTES, json.dumps(asdict(self), indent=2) + "\n")

    def find_base(self, folder: Path) -> Base:
        if not self.base:
            return Base.find(str(folder))
        advice = f"If the base has moved, correct it in {folder / NOTES}."
        try:
            base = Base.find(str(self.base))
        except InputError as error:
            raise InputError(f"{folder} is a LoRA, and needs its base. {error} {advice}") from None
        if base.fingerprint != self.base_fingerprint:
            raise InputError(f"{self.base} is not the checkpoint that the LoRA in {folder} was trained on. {advice}")
        return base
