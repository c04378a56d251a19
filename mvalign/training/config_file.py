"""A config from a YAML file and `KEY=VALUE` overrides."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

import mvalign
from mvalign.config import LENGTHS, merged
from mvalign.errors import InputError, unknown
from mvalign.training.config import Config

MAX_BYTES = 100_000
SHORT_KEYS = {"wandb": "log.wandb", "data": "data.folder", "lr": "optimizer.lr"}
PASTED = {
    "\t": "Indent with spaces, not tabs.",
    "\xa0": "Replace its no-break spaces with plain ones.",
    "```": "Remove the lines with ```.",
}


def presets() -> dict[str, Path]:
    """The configs that ship with mvalign: inside an installed package, or beside it in a checkout."""
    package = Path(mvalign.__file__).parent
    folder = package / "configs"
    if not folder.is_dir():
        folder = package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_config(
    file: Path | str | None = None, overrides: Iterable[str] = (), values: Mapping[str, Any] | None = None
) -> Config:
    """A file or a preset's name, then `values` by dotted key, then the overrides. The later wins."""
    data = _read(_find(Path(file))) if file else {}
    pairs = [(key, value) for key, value in (values or {}).items() if value is not None]
    pairs += _overrides(overrides).items()
    if any(key in LENGTHS for key, _ in pairs):
        data = {key: value for key, value in data.items() if key not in LENGTHS}
    for key, value in pairs:
        data = merged(data, _nested(key, value))
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        raise InputError(" ".join(map(_explained, error.errors()[:3]))) from None


def flattened(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested config, with its dotted key."""
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class _Loader(yaml.BaseLoader):
    """Reads every scalar as text and leaves its type to the config, so `off` is no bool and `1e-5` no string."""

    def construct_scalar(self, node: Any) -> Any:
        if not node.style and node.value in ("", "~", "null", "Null", "NULL"):
            return None
        return node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        content = (error.problem_mark and error.problem_mark.buffer) or ""
        advice = "".join(f" {fix}" for mark, fix in PASTED.items() if mark in content)
        raise InputError(f"{source}{line}: not valid YAML ({error.problem}).{advice}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{source} is not YAML text. Save it as UTF-8.") from None


def _find(path: Path) -> Path:
    if path.is_file():
        return path
    if path.parent in (Path(), Path("configs")) and path.stem in presets():
        return presets()[path.stem]
    raise InputError(f"There is no config file at {path}. These ship with mvalign: {', '.join(presets())}.")


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes, too large for a config.")
    data = _parse(path.read_bytes(), str(path))
    if not isinstance(data, dict):
        raise InputError(f"{path} should hold keys and values, such as `steps: 1000`.")
    whole: dict[str, Any] = {}
    for key, value in data.items():
        whole = merged(whole, _nested(key, value))
    return whole


def _overrides(words: Iterable[str]) -> dict[str, Any]:
    """A key may be repeated only with the same value, or as a section whose keys agree."""
    found: dict[str, Any] = {}
    for word in words:
        key, value = _override(word)
        if not isinstance(value, dict):
            key = SHORT_KEYS.get(key, key)
        if merged(found, {key: value}) != merged({key: value}, found):
            raise InputError(f"The config key {key} is given two values, {found[key]} and {value}. Keep one.")
        found = merged(found, {key: value})
    return found


def _override(word: str) -> tuple[str, Any]:
    key, equals, text = word.partition("=")
    if not (key and equals):
        raise InputError(f"An override is KEY=VALUE, such as loss.seed=0.2, not {word!r}.")
    if text.startswith(("[", "{")) or text == "null":
        return key, _parse(text, word)
    return key, text


def _nested(key: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        key = SHORT_KEYS.get(key, key)
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _explained(error: Mapping[str, Any]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return str(unknown("config key", key, dict(flattened(Config().model_dump()))))
    if error["type"] == "value_error":
        place = f"In the config, at {key}" if key else "In the config"
        return f"{place}: {str(error['ctx']['error']).rstrip('.')}."
    if error["type"] == "model_type":
        return f"The config key {key} is a section. Give keys inside it, such as {key}.KEY=VALUE."
    given = error["input"] if isinstance(error["input"], str | int | float | None) else "that"
    return f"The config key {key} cannot be {given}: {error['msg'][0].lower()}{error['msg'][1:]}."
