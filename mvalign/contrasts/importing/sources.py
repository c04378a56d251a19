"""Other layouts of captioned pictures, each read as a stream of examples."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from mvalign import files
from mvalign.contrasts.checking.picture_files import locate, walk
from mvalign.contrasts.pictures import PICTURE_SUFFIXES
from mvalign.contrasts.problems import Problems, quoted
from mvalign.contrasts.tables import grouping
from mvalign.contrasts.tables.parsing import TABLES, find_table, read_table, snake
from mvalign.errors import InputError, unknown

UNEDITED = "the original picture"
"""The factual caption of a pair that comes with an instruction and no description."""

_BEFORE = ("original_image", "input_image", "source_image", "source_img", "before_image", "before", "source")
_AFTER = ("edited_image", "output_image", "target_image", "target_img", "after_image", "after", "target")
_CAPTION = ("caption", "text", "prompt", "description")
_BEFORE_TEXT = ("original_prompt", "input_prompt", "source_prompt", "original_caption", "before_caption")
_AFTER_TEXT = ("edited_prompt", "output_prompt", "target_prompt", "edited_caption", "after_caption")
_INSTRUCTION = ("edit_prompt", "instruction", "edit", *_CAPTION)


class Example(NamedTuple):
    """One picture, or a before and an after. None stands for what the source lacks."""

    origin: str
    pictures: tuple[Path | bytes | None, ...]
    captions: tuple[str | None, ...]
    split: str = "train"


@dataclass(frozen=True)
class Columns:
    """The columns of a parquet set that the user names; the others are found by their usual names."""

    before: str | None = None
    after: str | None = None
    caption: str | None = None


class Source(NamedTuple):
    examples: Iterator[Example]
    total: int
    has_test_split: bool = False


def open_source(path: Path, columns: Columns) -> Source:
    """Tell the layout from what is there."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a parquet file or a folder.")
    if path.is_file():
        return _parquet([path], path.parent, columns)
    shards = sorted(path.rglob("[!.]*.parquet"))
    if shards:
        return _parquet(shards, path, columns)
    names = list(walk(path))
    if any(name.lower() in TABLES for name in names):
        examples = _tabled(path, columns.caption)
    elif any(name.endswith("/prompt.json") for name in names):
        examples = _prompt_folders(path, names)
    elif {"before", "after"} <= {name.partition("/")[0] for name in names if "/" in name}:
        examples = _before_and_after(path, names)
    elif any(name.endswith(".txt") for name in names):
        examples = [Example(name, (path / name,), (_text_beside(path / name),)) for name in _pictures(names)]
    else:
        advice = "parquet files, pictures with a .txt each, or a metadata table with a text column"
        raise InputError(f"{path} has no captions in a known layout. It should hold {advice}.")
    return Source(iter(examples), len(examples), any(example.split == "test" for example in examples))


def _column(asked: str | None, usual: tuple[str, ...], present: list[str]) -> str | None:
    names = {snake(name): name for name in present}
    if asked is not None:
        if snake(asked) not in names:
            raise unknown("column", asked, present)
        return names[snake(asked)]
    for name in usual:
        if name in names:
            return names[name]
    return None


def _parquet(shards: list[Path], root: Path, columns: Columns) -> Source:
    """Every file is opened first, so that a bad one is met before any work."""
    streams, splits, count = [], set(), 0
    for shard in shards:
        with _opened(shard) as file:
            count += file.metadata.num_rows
            pictures, texts = _roles(shard, file.schema_arrow.names, columns)
        split = _split_in(shard.relative_to(root))
        splits.add(split)
        streams.append(_examples_in(shard, pictures, texts, split))
    return Source(chain.from_iterable(streams), count, "test" in splits)


def _opened(shard: Path) -> Any:
    import pyarrow.parquet

    try:
        return pyarrow.parquet.ParquetFile(shard, buffer_size=2**20, pre_buffer=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{shard} is not a readable parquet file: {error}") from None


def _roles(shard: Path, present: list[str], columns: Columns) -> tuple[list[str], list[str | None]]:
    """The columns of the pictures, and of their captions."""
    before, after = _column(columns.before, _BEFORE, present), _column(columns.after, _AFTER, present)
    single = before or _column(None, ("image",), present)
    listed = f"Its columns are {', '.join(present)[:300]}."
    if before and after:
        pictures = [before, after]
        texts = [_column(None, _BEFORE_TEXT, present), _column(columns.caption, _AFTER_TEXT + _INSTRUCTION, present)]
    elif single and not after:
        pictures, texts = [single], [_column(columns.caption, _CAPTION, present)]
    else:
        raise InputError(f"Cannot tell the pictures' columns in {shard}. {listed} Name them with --before and --after.")
    if texts[-1] is None:
        raise InputError(f"Cannot tell the captions' column in {shard}. {listed} Name it with --caption.")
    return pictures, texts


def _split_in(name: Path) -> str:
    """The hub names its files `test-00000-of-00001.parquet`, or `test/0000.parquet`."""
    for part in reversed(name.parts):
        split = grouping.split_named(re.split(r"[-_.]", part)[0])
        if split:
            return split
    return "train"


def _examples_in(shard: Path, pictures: list[str], texts: list[str | None], split: str) -> Iterator[Example]:
    with _opened(shard) as file:
        batches = file.iter_batches(16, columns=list({*pictures, *filter(None, texts)}), use_threads=False)
        try:
            for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                contents = tuple(_bytes(row[name]) for name in pictures)
                captions = tuple(_text(row.get(name, UNEDITED)) for name in texts)
                yield Example(f"{shard.name}, row {number}", contents, captions, split)
        except (OSError, ValueError) as error:
            raise InputError(f"{shard} is damaged: {error}") from None


def _bytes(cell: object) -> bytes | None:
    """A cell that only names a path is not followed: it could lead anywhere."""
    if isinstance(cell, dict):
        cell = cell.get("bytes")
    return cell if isinstance(cell, bytes) else None


def _text(cell: object) -> str | None:
    return cell if isinstance(cell, str) else None


def _pictures(names: list[str]) -> list[str]:
    return [name for name in names if Path(name).suffix.lower() in PICTURE_SUFFIXES]


def _text_beside(picture: Path | None) -> str | None:
    if picture is None:
        return None
    for path in picture.with_suffix(".txt"), picture.with_name(f"{picture.name}.txt"):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                content = file.read(2**16)
            try:
                return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
            except UnicodeDecodeError:
                return content.decode("cp1252", errors="replace")
    return None


def _before_and_after(folder: Path, names: list[str]) -> list[Example]:
    sides: dict[str, dict[str, Path]] = {}
    for name in _pictures(names):
        side, _, rest = name.partition("/")
        if side in ("before", "after"):
            sides.setdefault(rest.rpartition(".")[0], {})[side] = folder / name
    examples = []
    for stem, pair in sides.items():
        before, after = pair.get("before"), pair.get("after")
        examples.append(Example(stem, (before, after), (_text_beside(before) or UNEDITED, _text_beside(after))))
    return examples


def _prompt_folders(folder: Path, names: list[str]) -> list[Example]:
    """InstructPix2Pix's own release: `prompt.json` beside `SEED_0.jpg` and `SEED_1.jpg`."""
    examples, present = [], set(names)
    for name in _pictures(names):
        before = Path(name)
        prompt, after = before.with_name("prompt.json"), before.with_stem(f"{before.stem.removesuffix('_0')}_1")
        if before.stem.endswith("_0") and prompt.as_posix() in present:
            texts = files.read_json(folder / prompt)
            pictures = folder / before, folder / after if after.as_posix() in present else None
            examples.append(Example(name, pictures, (_text(texts.get("input")), _text(texts.get("output")))))
    return examples


def _tabled(folder: Path, asked: str | None) -> list[Example]:
    """The `imagefolder` layout. Rows that share a `contrast` stay together, with the factual world first."""
    path, problems = find_table(folder), Problems()
    table = read_table(path, problems)
    if problems.errors:
        raise InputError(f"{path}: {problems.errors[0]}")
    column = _column(asked, _CAPTION, list(table.columns))
    if column is None:
        present = quoted(", ".join(table.columns))
        raise InputError(f"Cannot tell the captions' column in {path}, among {present}. Name it with --caption.")
    names = locate(folder, table.columns["file_name"], table.lines, problems)
    for problem in problems:
        if problem.kind == "outside":
            raise InputError(f"{path}: {problem}")
    paths = [folder / name if name else None for name in names]
    splits = table.columns.get("split") or [""] * len(names)
    examples = []
    for rows in grouping.contrasts(table, names, grouping.interventions(table, {}, problems), problems).values():
        pictures = tuple(paths[row] for row in rows)
        captions = tuple(table.columns[column][row] for row in rows)
        split = grouping.split_named(splits[rows[0]]) or "train"
        examples.append(Example(f"{path.name}, row {table.lines[rows[0]]}", pictures, captions, split))
    return examples
