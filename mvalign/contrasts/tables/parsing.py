"""Reading `metadata.csv` or `metadata.jsonl` as people save them. Every cell stays text."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mvalign.causal.spelling import BLANKS, snake
from mvalign.contrasts.problems import Problems, quoted
from mvalign.errors import InputError
from mvalign.files import PARTIAL

MAX_BYTES = 512 * 2**20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 256

RESERVED = ("file_name", "contrast", "intervened", "split", "caption")
TABLES = ("metadata.csv", "metadata.jsonl", "metadata.tsv")
_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_UNNAMED = re.compile(r"(unnamed(_\d+)+)?")


@dataclass(frozen=True)
class Table:
    """The cells by column, stripped, and the line of the file on which each row starts."""

    columns: dict[str, list[str]]
    lines: list[int]
    headers: dict[str, str] = field(default_factory=dict)
    """Each column's name as it was typed."""

    @property
    def variables(self) -> list[str]:
        return [name for name in self.columns if name not in RESERVED and not name.startswith("_")]


def _column_name(header: str) -> str:
    return re.sub("filename$", "file_name", snake(header))


def find_table(folder: Path) -> Path:
    if not folder.is_dir():
        found = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {found}. Name the folder that holds the pictures and metadata.csv.")
    tables = sorted(path for path in folder.iterdir() if path.name.lower() in TABLES and path.is_file())
    if len(tables) > 1:
        raise InputError(f"{folder} has both {tables[0].name} and {tables[1].name}. Keep one.")
    if tables:
        return tables[0]
    if next(folder.glob(f"{PARTIAL}*"), None):
        raise InputError(f"{folder} is unfinished, and has no table yet. Repeat the command that was writing it.")
    lack = f"{folder} has no metadata.csv or metadata.jsonl."
    for inner in folder.glob("*/metadata.*"):
        raise InputError(f"{lack} Did you mean {inner.parent}?")
    for path in folder.iterdir():
        if path.suffix.lower() in (".csv", ".xlsx", ".ods"):
            raise InputError(f"{lack} Save {path.name} as metadata.csv.")
    raise InputError(f"{lack} `mvalign import` converts other layouts.")


def read_table(path: Path, problems: Problems, pictures: Iterable[str] = ("file_name",)) -> Table:
    """Faults of single rows go to `problems`; one that spoils the table is raised. It needs a column of `pictures`."""
    lines, keys = _lines(path), set(pictures)
    table = _jsonl(lines, path, problems) if path.suffix.lower() == ".jsonl" else _csv(lines, path, problems, keys)
    if not table.lines:
        raise InputError(f"{path} has no usable rows. It needs one for each picture.")
    if not keys & table.columns.keys():
        raise InputError(f"{path} has no file_name column, only {', '.join(table.columns)[:200]}.")
    return replace(table, columns={name: cells for name, cells in table.columns.items() if not _is_index(name, table)})


def _is_index(name: str, table: Table) -> bool:
    """What pandas writes before the first column. Its numbers need not be in order, nor differ after a concat."""
    if _UNNAMED.fullmatch(name):
        return True
    cells, second = table.columns[name], table.headers[name] == "level_0"  # pandas' own name for a second index.
    if not (name == "index" or second) or not all(map(str.isdigit, cells)):
        return False
    return (second and "index" in table.columns) or len(set(cells)) == len(cells)


def read_text(path: Path, limit: int) -> str:
    """UTF-8, UTF-16 or UTF-32, as for our JSON files. Any other encoding would be a guess."""
    if path.stat().st_size > limit:
        raise InputError(f"{path} is over the limit of {limit / 2**20:g} MiB. Shorten or split it.")
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or a document under another name. Save it as CSV or plain text.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        row = len(content[: error.start + 1].splitlines())
        advice = 'Save it as UTF-8 ("CSV UTF-8" in Excel).' if path.suffix.lower() == ".csv" else "Save it as UTF-8."
        raise InputError(f"{path}, row {row}: the text is not UTF-8. {advice}") from None


def _lines(path: Path) -> Iterator[str]:
    content = read_text(path, MAX_BYTES).replace("\r\r\n", "\n").encode()
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_ROWS + 1:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Split the set.")
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _header(lines: Iterator[str], path: Path, keys: Set[str]) -> tuple[int, str, list[str]]:
    """The first line that names a key, with the delimiter that splits it most. A title may stand above it."""
    first, best = "", None
    for number, line in enumerate(itertools.islice(lines, _TITLE_LINES), 1):
        first = first or line.strip()
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            if keys & set(map(_column_name, cells)) and (best is None or len(cells) > len(best[2])):
                best = number, delimiter, cells
        if best:
            return best
    found = f"it starts with {quoted(first)}" if first else "it is empty"
    raise InputError(f"{path} has no header with a file_name column: {found}. Name the pictures' column file_name.")


def _names(header: list[str], path: Path) -> list[str]:
    if sum(map(bool, header)) > MAX_COLUMNS:
        raise InputError(f"{path} is over the limit of {MAX_COLUMNS} columns. Remove some.")
    names = [_column_name(cell) for cell in header]
    for place, name in enumerate(names):
        if name and name in names[:place]:
            both = f"{quoted(header[names.index(name)])} and {quoted(header[place])}"
            raise InputError(f"{path} has two columns that read as {name}: {both}. Rename or remove one.")
    return names


def _records(lines: Iterator[str], delimiter: str, above: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = above + 1
    try:
        for cells in reader:
            yield start, [cell.strip(BLANKS) for cell in cells]
            start = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {start}: a quotation mark is left open, or text follows it ({error}).") from None


def _csv(lines: Iterator[str], path: Path, problems: Problems, keys: Set[str]) -> Table:
    above, delimiter, header = _header(lines, path, keys)
    names = _names(header, path)
    while not names[-1]:
        names.pop()
    columns: list[list[str]] = [[] for _ in names]
    numbers, shared = [], dict[str, str]().setdefault
    file_column = min(map(names.index, keys & set(names)))
    for number, cells in _records(lines, delimiter, above, path):
        cells += [""] * (len(names) - len(cells))
        if not any(cells) or cells[file_column] == header[file_column].strip() or _is_comment(cells):
            continue
        if any(cells[len(names) :]):
            advice = f"Put quotation marks around a cell that contains {delimiter!r}, or name the last column."
            problems.error("ragged", f"There are more cells than the header's {len(names)}. {advice}", number)
            continue
        numbers.append(number)
        for column, cell in zip(columns, cells, strict=False):
            column.append(shared(cell, cell))  # One string for each value keeps a long table small.
    for place, (name, cells) in enumerate(zip(names, columns, strict=True)):
        if not name and place > 0 and any(cells):
            problems.error("header", f"Column {place + 1} has cells but no name. Name it, or remove it.", above)
    named = {name: _unguarded(cells) for name, cells in zip(names, columns, strict=True)}
    return Table(named, numbers, dict(zip(names, header, strict=False)))


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") and not any(cells[1:])


def _unguarded(cells: list[str]) -> list[str]:
    """Exports write ="007" to keep a spreadsheet from making it 7."""
    guarded = {cell: cell[2:-1] for cell in set(cells) if cell.startswith('="') and cell.endswith('"')}
    if not guarded:
        return cells
    return [guarded.get(cell, cell) for cell in cells]


def _jsonl(lines: Iterator[str], path: Path, problems: Problems) -> Table:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_Pairs)
    columns: dict[str, list[str]] = {}
    headers: dict[str, str] = {}
    numbers, shared = list[int](), dict[str, str]().setdefault
    for number, line in enumerate(lines, 1):
        line = line.strip(BLANKS)
        if not numbers and (line == "{" or line.startswith("[")):
            raise InputError(f"{path} is one JSON document. JSON Lines has one whole object on each line.")
        if not line:
            continue
        try:
            pairs = decoder.decode(line)
            row = _row(pairs)
        except json.JSONDecodeError as error:
            problems.error("syntax", f"The line is not valid JSON: {error.msg}.", number)
            continue
        except (ValueError, RecursionError) as error:
            problems.error("syntax", f"The line {error}.", number)
            continue
        if not any(row.values()):
            continue
        for name, (key, _) in zip(row, pairs, strict=True):
            if name not in columns:
                columns[name], headers[name] = [""] * len(numbers), key
        if len(columns) > MAX_COLUMNS:
            raise InputError(f"{path} is over the limit of {MAX_COLUMNS} columns. Remove some.")
        numbers.append(number)
        for name, column in columns.items():
            cell = row.get(name, "")
            column.append(shared(cell, cell))
    return Table(columns, numbers, headers)


class _Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object with its keys as written, repeats included."""


def _row(pairs: object) -> dict[str, str]:
    if not isinstance(pairs, _Pairs):
        raise ValueError("should be a JSON object, in curly brackets")
    row = {}
    for key, value in pairs:
        name = _column_name(key)
        if name in row:
            raise ValueError(f"gives {name} twice")
        if name == "intervened" and isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = "+".join(value)
        if isinstance(value, list | _Pairs) and not name.startswith("_"):
            raise ValueError(f"has several values for {name}. Give one, or rename it _{name} to have it ignored")
        row[name] = _cell(value)
    return row


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return ""
    if value.isascii():
        return value.strip()
    return value.strip(BLANKS).encode(errors="replace").decode()
