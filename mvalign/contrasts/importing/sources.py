"""Other layouts of captioned pictures, each read as a stream of examples."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from mvalign import files
from mvalign.causal.spelling import snake
from mvalign.contrasts.checking.picture_files import locate, walk
from mvalign.contrasts.contrast import UNEDITED
from mvalign.contrasts.pictures import PICTURE_SUFFIXES
from mvalign.contrasts.problems import Problems, quoted
from mvalign.contrasts.tables import grouping
from mvalign.contrasts.tables.parsing import TABLES, find_table, read_table
from mvalign.errors import InputError, unknown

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
    fault: str = ""
    """Why it cannot be used, if the source can tell."""


@dataclass(frozen=True)
class Columns:
    """The columns of a parquet set, or the two folders, that the user names. Others are found by their usual names."""

    before: str | None = None
    after: str | None = None
    caption: str | None = None


class Source(NamedTuple):
    examples: Iterator[Example]
    total: int
    has_test_split: bool = False
    roots: tuple[Path, ...] = ()
    """What it reads."""
    notes: tuple[str, ...] = ()


def open_source(path: Path | None, columns: Columns, instruction: str | None = None) -> Source:
    """Tell the layout from what is there. An `instruction` replaces every caption."""
    source = _source(path, columns, needs_captions=instruction is None)
    if instruction is None:
        return source
    return source._replace(examples=(_instructed(example, instruction) for example in source.examples))


def _instructed(example: Example, instruction: str) -> Example:
    if len(example.pictures) == 1:
        return example._replace(captions=(instruction,))
    return example._replace(captions=(UNEDITED, *[instruction] * (len(example.pictures) - 1)))


def _source(path: Path | None, columns: Columns, *, needs_captions: bool) -> Source:
    if path is None:
        return _named_folders(Path(), columns)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a parquet file or a folder.")
    if path.is_file():
        return _parquet([path], path.parent, columns, needs_captions)._replace(roots=(path,))
    shards = sorted(path.rglob("[!.]*.parquet"))
    if shards:
        return _parquet(shards, path, columns, needs_captions)._replace(roots=(path,))
    if columns.before or columns.after:
        return _named_folders(path, columns)
    names = list(walk(path))
    if any(name.lower() in TABLES for name in names):
        examples = _tabled(path, columns.caption, needs_captions)
    elif any(name.endswith("/prompt.json") for name in names):
        examples = _prompt_folders(path, names)
    elif {"before", "after"} <= {name.partition("/")[0] for name in names if "/" in name}:
        examples = _before_and_after(path / "before", path / "after")
    elif any(name.endswith(".txt") for name in names) or not needs_captions:
        examples = [Example(name, (path / name,), (_text_beside(path / name),)) for name in _pictures(names)]
    else:
        advice = "parquet files, pictures with a .txt each, or a metadata table with a text column"
        raise InputError(f"{path} has no captions in a known layout. It should hold {advice}. Or give --instruction.")
    has_test_split = any(example.split == "test" for example in examples)
    return Source(iter(examples), len(examples), has_test_split, (path,), _repeats(path))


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
    examples = _before_and_after(before, after)
    return Source(iter(examples), len(examples), False, (after, before), _repeats(after))


def _repeats(folder: Path) -> tuple[str, ...]:
    """kohya's scripts repeat the pictures of a folder such as `10_cat`, or as a TOML file says."""
    names = list(walk(folder))
    parents = {Path(name).parent.name or folder.resolve().name for name in _pictures(names)}
    asking = sorted(name for name in parents if re.fullmatch(r"[1-9]\d{0,2}_\D.*", name) and name[:2] != "1_")
    asking += [name for name in names if name.endswith(".toml") and b"num_repeats" in (folder / name).read_bytes()]
    if not asking:
        return ()
    fact = f"kohya's repeats ({', '.join(asking[:5])}) are not applied: each picture is imported once"
    return (f"{fact}, and all train equally often. Train for more epochs to see them more.",)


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


def _parquet(shards: list[Path], root: Path, columns: Columns, needs_captions: bool) -> Source:
    """Every file is opened first, so that a bad one is met before any work."""
    streams, splits, count = [], set(), 0
    for shard in shards:
        with _opened(shard) as file:
            count += file.metadata.num_rows
            pictures, texts = _roles(shard, file.schema_arrow.names, columns, needs_captions)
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


def _roles(
    shard: Path, present: list[str], columns: Columns, needs_captions: bool
) -> tuple[list[str], list[str | None]]:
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
    if texts[-1] is None and needs_captions:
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


def _before_and_after(originals: Path, edits: Path) -> list[Example]:
    """Pictures pair up by their names, whatever the suffix."""
    pairs: dict[str, tuple[list[Path], list[Path]]] = {}
    for side, folder in (1, edits), (0, originals):
        for name in _pictures(list(walk(folder))):
            pairs.setdefault(name.rpartition(".")[0], ([], []))[side].append(folder / name)
    examples = []
    for stem, sides in pairs.items():
        before, after = (paths[0] if paths else None for paths in sides)
        captions = _text_beside(before) or UNEDITED, _text_beside(after)
        fault = "is the name of several pictures in one folder" if max(map(len, sides)) > 1 else ""
        examples.append(Example(stem, (before, after), captions, fault=fault))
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


def _tabled(folder: Path, asked: str | None, needs_captions: bool) -> list[Example]:
    """The `imagefolder` layout. Rows that share a `contrast` stay together, with the factual world first."""
    path, problems = find_table(folder), Problems()
    table = read_table(path, problems)
    if problems.errors:
        raise InputError(f"{path}: {problems.errors[0]}")
    column = _column(asked, _CAPTION, list(table.columns))
    if column is None and needs_captions:
        present = quoted(", ".join(table.columns))
        raise InputError(f"Cannot tell the captions' column in {path}, among {present}. Name it with --caption.")
    names = locate(folder, table.columns["file_name"], table.lines, problems)
    for problem in problems:
        if problem.kind == "outside":
            raise InputError(f"{path}: {problem}")
    paths = [folder / name if name else None for name in names]
    splits = table.columns.get("split") or [""] * len(names)
    texts = table.columns[column] if column else [""] * len(names)
    examples = []
    for rows in grouping.contrasts(table, names, grouping.interventions(table, {}, problems), problems).values():
        place = f"{path.name}, row {table.lines[rows[0]]}"
        pictures, captions = tuple(paths[row] for row in rows), tuple(texts[row] for row in rows)
        examples.append(Example(place, pictures, captions, _split_of([splits[row] for row in rows], place)))
    faults = {"empty cell": "has an empty contrast", "duplicate row": "repeats an earlier row"}
    for problem in problems:
        if problem.kind in faults and not problem.message.startswith("file_name"):
            examples.append(Example(f"{path.name}, row {problem.row}", (), (), fault=faults[problem.kind]))
    return examples


def _split_of(cells: list[str], place: str) -> str:
    """That of a contrast's rows. A word that is not understood must not turn held-out pictures into training data."""
    splits = set()
    for cell in filter(None, cells):
        split = grouping.split_named(cell)
        if not split:
            raise InputError(f"{place}: split is {quoted(cell)}. Write train, validation or test.")
        splits.add(split)
    if len(splits) > 1:
        raise InputError(f"{place}: its contrast is in {' and '.join(sorted(splits))}. Keep its worlds together.")
    return splits.pop() if splits else "train"
