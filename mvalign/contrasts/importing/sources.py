"""Other layouts of captioned pictures, each read as a stream of examples."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from mvalign import files
from mvalign.causal.spelling import snake
from mvalign.contrasts.checking.picture_files import locate, walk
from mvalign.contrasts.contrast import UNEDITED
from mvalign.contrasts.pictures import PICTURE_SUFFIXES
from mvalign.contrasts.problems import Problems
from mvalign.contrasts.tables import grouping
from mvalign.contrasts.tables.parsing import TABLES, Table, find_table, read_table, read_text
from mvalign.errors import InputError, unknown

_BEFORE = ("original_image", "input_image", "source_image", "source_img", "before_image", "before", "source")
_AFTER = ("edited_image", "output_image", "target_image", "target_img", "after_image", "after", "target", "edited")
_SINGLE = ("image", "file_name", "original")
_CAPTION = ("caption", "text", "prompt", "description")
_BEFORE_TEXT = ("original_prompt", "input_prompt", "source_prompt", "original_caption", "before_caption")
_AFTER_TEXT = ("edited_prompt", "output_prompt", "target_prompt", "edited_caption", "after_caption")
_INSTRUCTION = ("edit_prompt", "instruction", "edit", *_CAPTION)
_CAPTION_BYTES = 2**16


class Example(NamedTuple):
    """One picture, or an original and its edits. None stands for what the source lacks."""

    origin: str
    pictures: tuple[Path | bytes | None, ...]
    captions: tuple[str | None, ...]
    split: str = "train"
    fault: str = ""
    """Why it cannot be used, if the source can tell."""
    cells: Sequence[Mapping[str, str]] = ()
    """Each world's variables and `intervened`, if it comes from a contrast folder."""


@dataclass(frozen=True)
class Columns:
    """The columns, or the two folders, that the user names. Others are found by their usual names."""

    before: str | None = None
    after: str | None = None
    caption: str | None = None
    instruction: str | None = None
    """It stands in for every caption."""


class Source(NamedTuple):
    examples: Iterable[Example]
    total: int
    has_test_split: bool
    roots: tuple[Path, ...]
    """What it reads."""


def open_source(path: Path | None, columns: Columns) -> Source:
    """Tell the layout from what is there."""
    if path is None:
        return _named_folders(Path(), columns)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a parquet file or a folder.")
    shards = [path] if path.is_file() else sorted(path.rglob("[!.]*.parquet"))
    if shards:
        return _parquet(shards, path, columns)
    names = list(walk(path, links=True))
    if any(name.lower() in TABLES for name in names) and not (columns.before and (path / columns.before).is_dir()):
        examples = _tabled(path, columns)
    elif columns.before or columns.after:
        return _named_folders(path, columns)
    elif any(name.endswith("/prompt.json") for name in names):
        examples = _prompt_folders(path, names)
    elif (path / "before").is_dir() and (path / "after").is_dir():
        examples = paired_folders(path / "before", path / "after", captions=not columns.instruction)
    elif columns.instruction or any(name.endswith(".txt") for name in names):
        pictures = _captioned(path, read=not columns.instruction)
        examples = [Example(name, (picture,), (caption,)) for name, picture, caption in pictures]
    else:
        advice = "parquet files, pictures with a .txt each, or a metadata table with a text column"
        raise InputError(f"{path} has no captions in a known layout. It should hold {advice}. Or give --instruction.")
    return Source(examples, len(examples), any(example.split == "test" for example in examples), (path,))


def _named_folders(parent: Path, columns: Columns) -> Source:
    """Each is looked for in `parent`, and then as a path of its own."""
    if not (columns.before and columns.after):
        raise InputError("Name a parquet file or a folder, or two folders of pairs with both --before and --after.")
    folders = []
    for flag, name in ("--before", columns.before), ("--after", columns.after):
        folder = parent / name if (parent / name).is_dir() else Path(name)
        if not folder.is_dir():
            raise InputError(f"{flag} needs a folder, and there is none at {parent / name}.")
        folders.append(folder)
    before, after = folders
    if before.samefile(after):
        raise InputError(f"--before and --after are both {before}. Name the originals' folder and the edits'.")
    examples = paired_folders(before, after, captions=not columns.instruction)
    return Source(examples, len(examples), False, (after, before))


def paired_folders(originals: Path, edits: Path, *, captions: bool) -> list[Example]:
    """Pictures pair up by their names, whatever the suffix."""
    pairs: dict[str, tuple[list[Any], list[Any]]] = {}
    for side, folder in (1, edits), (0, originals):
        for name, *found in _captioned(folder, read=captions):
            pairs.setdefault(name.rpartition(".")[0], ([], []))[side].append(found)
    examples = []
    for stem, sides in pairs.items():
        (before, description), (after, caption) = (found[0] if found else (None, None) for found in sides)
        fault = "is the name of several pictures in one folder" if max(map(len, sides)) > 1 else ""
        examples.append(Example(stem, (before, after), (description or UNEDITED, caption), fault=fault))
    return examples


def _captioned(folder: Path, *, read: bool) -> Iterator[tuple[str, Path, str | None]]:
    """Each picture's name, its path, and the text beside it. Accents are composed, since a Mac decomposes them."""
    names = sorted((unicodedata.normalize("NFC", name), folder / name) for name in walk(folder, links=True))
    texts = {name[:-4]: path for name, path in names if read and name.lower().endswith(".txt")}
    for name, picture in names:
        if picture.suffix.lower() in PICTURE_SUFFIXES:
            text = texts.get(name.rpartition(".")[0]) or texts.get(name)
            if text and text.is_symlink() and text.resolve().parent != picture.resolve().parent:
                raise InputError(f"{text} is a symbolic link that leads away from its picture. Copy the caption there.")
            yield name, picture, read_text(text, _CAPTION_BYTES) if text else None


def _prompt_folders(folder: Path, names: list[str]) -> list[Example]:
    """InstructPix2Pix's own release: `prompt.json` beside `SEED_0.jpg` and `SEED_1.jpg`."""
    examples = []
    for name in names:
        before, prompt = folder / name, (folder / name).with_name("prompt.json")
        if before.stem.endswith("_0") and before.suffix.lower() in PICTURE_SUFFIXES and prompt.exists():
            texts, after = files.read_json(prompt), before.with_stem(f"{before.stem[:-1]}1")
            examples.append(Example(name, (before, after), (_text(texts.get("input")), _text(texts.get("output")))))
    return examples


def _column(asked: str | None, usual: tuple[str, ...], present: list[str]) -> str | None:
    """In `imagefolder`'s tables, the column `edited_file_name` holds the pictures that are called `edited`."""
    names = {snake(name).removesuffix("_file_name"): name for name in present} | {snake(name): name for name in present}
    if asked is not None and snake(asked) not in names:
        raise unknown("column", asked, present)
    return next((names[name] for name in ([snake(asked)] if asked else usual) if name in names), None)


def _roles(path: Path, present: list[str], columns: Columns, *, captions: bool) -> tuple[list[str], list[str | None]]:
    """The columns of the pictures, and of their captions."""
    before, after = _column(columns.before, _BEFORE + _SINGLE, present), _column(columns.after, _AFTER, present)
    listed = f"Its columns are {', '.join(present)[:300]}."
    if not before:
        raise InputError(f"Cannot tell the pictures' columns in {path}. {listed} Name them with --before and --after.")
    pictures, texts = [before], [_column(columns.caption, _CAPTION, present)]
    if after:
        pictures.append(after)
        texts = [_column(None, _BEFORE_TEXT, present), _column(columns.caption, _AFTER_TEXT + _INSTRUCTION, present)]
    if captions and not (texts[-1] or columns.instruction):
        raise InputError(f"Cannot tell the captions' column in {path}. {listed} Name it with --caption.")
    return pictures, texts


def _parquet(shards: list[Path], root: Path, columns: Columns) -> Source:
    """Every file is opened first, so that a bad one is met before any work."""
    streams, splits, count = [], set(), 0
    for shard in shards:
        with _opened(shard) as file:
            count += file.metadata.num_rows
            present = file.schema_arrow.names
        # The hub names its files `test-00000-of-00001.parquet`, or `test/0000.parquet`.
        words = (re.split(r"[-_.]", part)[0] for part in (shard.name, *reversed(shard.relative_to(root).parts)))
        split = next(filter(None, map(grouping.split_named, words)), "train")
        splits.add(split)
        streams.append(_examples_in(shard, *_roles(shard, present, columns, captions=True), split))
    return Source(chain.from_iterable(streams), count, "test" in splits, (root,))


def _opened(shard: Path) -> Any:
    import pyarrow.parquet

    try:
        return pyarrow.parquet.ParquetFile(shard, buffer_size=2**20, pre_buffer=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{shard} is not a readable parquet file: {error}") from None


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


def _tabled(folder: Path, columns: Columns) -> list[Example]:
    """The `imagefolder` layout: a pair in each row, or rows that stay together if they share a `contrast`."""
    path, problems = find_table(folder), Problems()
    usual = (*_SINGLE, *_BEFORE, *(f"{name}_file_name" for name in _BEFORE))
    table = read_table(path, problems, (*usual, snake(columns.before or "file_name")))
    problems.refuse(path)
    variables = [] if columns.caption or columns.instruction else _variables(table)
    present = [name for name in table.columns if name not in _BEFORE + _AFTER or _holds_pictures(table, name)]
    pictures, texts = _roles(path, present, columns, captions=not variables)
    names = [locate(folder, table.columns[column], table.lines, problems) for column in pictures]
    problems.refuse(path, "outside")
    members: dict[str, tuple[int, ...]] = {str(row): (row,) for row in range(len(table.lines))}
    if len(pictures) == 1:
        table.columns["file_name"] = table.columns[pictures[0]]
        members = grouping.contrasts(table, names[0], grouping.interventions(table, {}, problems), problems)
    splits = grouping.stated_splits(table, members, problems, default="train")
    problems.refuse(path, "split", "two splits")  # A word that is not understood must not leak held-out pictures.

    examples = []
    for rows, split in zip(members.values(), splits, strict=True):
        paths = tuple(column[row] and folder / str(column[row]) for row in rows for column in names)
        captions = tuple(table.columns[text][row] if text else UNEDITED for row in rows for text in texts)
        cells = [{name: table.columns[name][row] for name in variables} for row in rows if variables]
        origin = f"{path.name}, row {table.lines[rows[0]]}"
        examples.append(Example(origin, paths, captions if texts[-1] else (), split, cells=cells))  # type: ignore[arg-type]
    faults = {"empty cell": "has an empty contrast", "duplicate row": "repeats an earlier row"}
    for problem in problems:
        if problem.kind in faults and not problem.message.startswith("file_name"):
            examples.append(Example(f"{path.name}, row {problem.row}", (), (), fault=faults[problem.kind]))
    return examples


def _holds_pictures(table: Table, column: str) -> bool:
    return any(Path(cell).suffix.lower() in PICTURE_SUFFIXES for cell in table.columns[column])


def _variables(table: Table) -> list[str]:
    """The columns that a contrast folder keeps. It is one if `intervened` names a variable."""
    names = [name for name in table.variables if name not in _CAPTION]
    was_set = {word for cell in set(table.columns.get("intervened", ())) for word in grouping.words(cell)}
    return ["intervened", *names] if was_set.intersection(names) else []
