"""The columns that say how rows belong together: `contrast`, `intervened` and `split`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from mvalign.causal.spelling import plain, snake
from mvalign.contrasts.problems import Problems, quoted
from mvalign.contrasts.tables.parsing import Table
from mvalign.errors import unknown

SPLITS = ("train", "validation", "test")

_SPLIT_NAMES = {name: name for name in SPLITS} | {"training": "train", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(("val", "valid", "dev"), "validation")
_NOTHING = {"", "none", "nan", "null", "na", "n_a"}
_MAX_VALIDATION = 64


def words(cell: str) -> list[str]:
    """The names in a cell of `intervened`. Exports spell an empty cell in several ways."""
    return [word for word in map(snake, re.split(r"[+,;|]", cell)) if word not in _NOTHING]


def interventions(table: Table, names: Mapping[str, str], problems: Problems) -> list[tuple[str, ...] | None]:
    """What each row set, or None where that cannot be read. `names` leads from spellings to variables.

    With no variables, any words mean that the caption was set.
    """
    cells = table.columns.get("intervened") or [""] * len(table.lines)
    parsed: dict[str, tuple[str, ...]] = {}
    faults: dict[str, object] = {}
    for cell in dict.fromkeys(cells):
        said = words(cell)
        wrong = [word for word in said if word not in names]
        if not wrong:
            parsed[cell] = tuple(dict.fromkeys(names[word] for word in said))
        elif not names:
            parsed[cell] = ("caption",)
        elif len(faults) < 100:  # Finding the nearest names is slow.
            faults[cell] = unknown("variable in intervened", wrong[0], names)
        else:
            faults[cell] = f"Unknown variable in intervened: {quoted(wrong[0])}."
    for cell, line in zip(cells, table.lines, strict=True):
        if cell in faults:
            problems.error("intervened", faults[cell], line)
    return [parsed.get(cell) for cell in cells]


def contrasts(
    table: Table, file_names: list[str | None], intervened: list[tuple[str, ...] | None], problems: Problems
) -> dict[str, tuple[int, ...]]:
    """The rows of each contrast, the factual one first. Without the column, every picture stands alone."""
    groups: dict[str, list[int]] = defaultdict(list)
    labels = [column for name, column in table.columns.items() if name != "file_name" and not name.startswith("_")]
    seen: dict[tuple[str, str | None], int] = {}
    for row, name in enumerate(table.columns.get("contrast") or table.columns["file_name"]):
        if not name:
            if "contrast" in table.columns:
                problems.error("empty cell", "contrast is empty. Give parallel worlds the same text.", table.lines[row])
            continue
        first = seen.setdefault((name, file_names[row]), row)
        if first != row and file_names[row] and all(column[first] == column[row] for column in labels):
            problems.warn("duplicate row", f"It repeats row {table.lines[first]}, and is skipped.", table.lines[row])
        else:
            groups[name].append(row)
    members = {name: tuple(sorted(rows, key=lambda row: intervened[row] != ())) for name, rows in groups.items()}
    _check_lone_worlds(members, table, problems)
    return members


def _check_lone_worlds(members: dict[str, tuple[int, ...]], table: Table, problems: Problems) -> None:
    lone = {name: rows[0] for name, rows in members.items() if len(rows) == 1}
    if lone and len(lone) == len(members):
        cause = "No two rows share a contrast" if "contrast" in table.columns else "There is no contrast column"
        problems.warn("lone world", f"{cause}, so every world is a lone one, and trains on denoising alone.")
    else:
        for name, row in lone.items():
            message = f"Contrast {quoted(name)} has a lone world, which trains on denoising alone and is not scored."
            problems.warn("lone world", message, table.lines[row])


def split_named(word: str) -> str | None:
    return _SPLIT_NAMES.get(plain(word))


def stated_splits(
    table: Table, members: Mapping[str, tuple[int, ...]], problems: Problems, default: str = ""
) -> list[str]:
    """The split of each contrast, from the column. With a `default`, cells may be empty."""
    cells = table.columns.get("split") or [""] * len(table.lines)
    meant = {cell: split_named(cell) for cell in set(cells)}
    splits = []
    for name, rows in members.items():
        first = min((row for row in rows if meant[cells[row]]), default=rows[0])
        split = meant[cells[first]]
        for row in rows:
            cell, line = cells[row], table.lines[row]
            if not meant[cell] and (cell or not default):
                found = quoted(cell) if cell else "empty"
                problems.error("split", f"split is {found}. Write train, validation or test.", line)
            elif meant[cell] and meant[cell] != split:
                both = f"{meant[cell]} here and {split} in row {table.lines[first]}"
                message = f"Contrast {quoted(name)} is in two splits: {both}. Keep its worlds together."
                problems.error("two splits", message, line)
        splits.append(split or default)
    for split in ("train", "test"):
        if split not in splits:
            problems.warn("empty split", f"The {split} split is empty.")
    return splits


def held_out(digests: list[str]) -> list[str]:
    """Splits for a table that has none: a tenth is held out, chosen by content so that names and order do not count."""
    test = _lowest(digests, max(1, round(len(digests) / 10)))
    return ["test" if digest in test else "train" for digest in digests]


def with_validation(splits: list[str], digests: list[str]) -> list[str]:
    """If there is no validation split, a twentieth of train becomes one, up to 64 contrasts."""
    if "validation" in splits:
        return splits
    train = {index: digests[index] for index, split in enumerate(splits) if split == "train"}
    chosen = _lowest(train.values(), min(_MAX_VALIDATION, max(1, len(train) // 20)))
    splits = splits.copy()
    for index, digest in train.items():
        if digest in chosen:
            splits[index] = "validation"
    return splits


def _lowest(digests: Iterable[str], count: int) -> set[str]:
    """Copies of a contrast stay together, and something is always left."""
    return set(sorted(set(digests))[:-1][:count])
