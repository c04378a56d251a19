"""Writing the examples of a source as a contrast folder."""

import itertools
import json
import logging
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mvalign import files, terminal
from mvalign.contrasts.checking.picture_files import walk
from mvalign.contrasts.contrast import UNEDITED, Pixels
from mvalign.contrasts.importing.sources import Columns, Example, open_source
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures import MAX_PIXELS, Picture, read_picture, save_picture
from mvalign.contrasts.pictures.scaling import Size, size_of
from mvalign.contrasts.restoring.registration import WIDE_CROP, register
from mvalign.contrasts.writer import FolderWriter, Row, picture_name
from mvalign.errors import InputError, counted

logger = logging.getLogger(__name__)

_COPIED = {"PNG": ".png", "JPEG": ".jpg", "MPO": ".jpg"}
"""The formats whose files are copied as they are. MPO is a JPEG with further pictures appended."""
_LANCZOS = Image.Resampling.LANCZOS
_SHOWN, _HOPELESS, _VISIBLE = 5, 100, 24


@dataclass
class Imported:
    sizes: Counter[Size] = field(default_factory=Counter)
    """How many contrasts have each."""
    has_variables: bool = False
    cropped: int = 0
    """The pictures that were brought to the size asked for."""
    skipped: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    """The pairs that had drifted, and how."""
    whole: list[str] = field(default_factory=list)
    """The pairs whose edit is taken to be all of the picture."""
    cut_off: list[str] = field(default_factory=list)
    """The pairs that lost most of their edit to the crop."""


def import_folder(
    source: Path | None,
    out: Path,
    columns: Columns,
    *,
    size: Size | None = None,
    limit: int | None = None,
    as_is: bool = False,
) -> Imported:
    """Write a contrast folder, one example at a time. With no `source`, `columns` names the two folders of the pairs.

    Pairs that drift are made exact, unless `as_is`. Each keeps its own size, or is scaled and cropped to `size`.
    """
    if size and not (min(size) > 0 and size[0] * size[1] <= MAX_PIXELS):
        raise InputError(f"Pictures cannot be {size[0]} x {size[1]}: the limit is {MAX_PIXELS // 10**6} megapixels.")
    if columns.instruction is not None and not columns.instruction.strip():
        raise InputError('--instruction is empty. Say what the edits do, such as "add a hat".')
    found, result = open_source(source, columns), Imported()
    for root in found.roots:
        if out.resolve().is_relative_to(root.resolve()):
            raise InputError(f"{out} is inside {root}. Write the new folder elsewhere.")
    result.has_variables = isinstance(found.examples, list) and any(example.cells for example in found.examples)
    graphs = [name for name in ("causal.json", "graph.json") if result.has_variables and (root / name).is_file()]
    command = repr(("import", [root.resolve() for root in found.roots], size, limit, columns, as_is))
    with FolderWriter(out, table="metadata.jsonl", command=command, texts=graphs) as writer, terminal.progress() as bar:
        writer.texts |= {name: json.dumps(files.read_json(root / name), indent=1) for name in graphs}
        examples = itertools.islice(found.examples, limit)
        for example in bar.track(examples, min(found.total, limit or found.total), description="Importing"):
            try:
                pictures, rows = _read(example, columns.instruction, with_split=found.has_test_split)
            except InputError as error:
                result.skipped.append(str(error))
                if not result.sizes and len(result.skipped) >= _HOPELESS:
                    break
                continue
            worlds = _sized(example.origin, _aligned(example.origin, pictures, result, as_is), size, result)
            names = _saved(example, pictures, worlds, out, writer.contrasts)
            contrast = f"{writer.contrasts:06}"
            writer.add({"file_name": name, "contrast": contrast} | row for name, row in zip(names, rows, strict=True))
        if not result.sizes:
            raise InputError(
                f"Nothing in {found.roots[0]} can be imported. {[*result.skipped, 'It has no pictures.'][0]}"
            )
    _warn(result, found.roots[0])
    return result


def _read(example: Example, instruction: str | None, *, with_split: bool) -> tuple[list[Picture], list[Row]]:
    """The example's pictures, and what the table will say of each."""
    captions, count = example.captions, len(example.pictures)
    if instruction:
        captions = (UNEDITED if count > 1 else instruction, *[instruction] * (count - 1))
    if example.fault:
        raise InputError(f"{example.origin} {example.fault}.")
    if not all(example.pictures):
        raise InputError(f"{example.origin} lacks a picture.")
    if not all(caption and caption.strip() for caption in captions):
        raise InputError(f"{example.origin} lacks a caption.")
    rows = []
    for world in range(count):
        row = {"intervened": "caption" if world else ""}
        if with_split:
            row["split"] = example.split
        if captions:
            row["caption"] = " ".join(unicodedata.normalize("NFC", str(captions[world])).split())
        if example.cells:
            row |= example.cells[world]
        rows.append(row | {"_origin": example.origin})
    return [read_picture(content, example.origin) for content in example.pictures if content], rows


def _aligned(origin: str, pictures: list[Picture], result: Imported, as_is: bool) -> list[Pixels]:
    """The worlds in one frame. One that needs no change keeps the very array of its picture."""
    original, *edits = pictures
    worlds = [original.pixels]
    for edited in edits:
        resized = edited.size != original.size
        if as_is and not resized:
            worlds.append(edited.pixels)
            continue
        found = register(original, edited)
        if found.drifted and not as_is:
            result.restored.append(f"{origin} was {found.drift}")
            worlds.append(found.restored)
        else:
            if found.fault or found.drift:
                result.whole.append(origin)
            recoloured = found.fault or found.drift.tint >= 1
            worlds.append(found.aligned if resized or (recoloured and found.drift.misalignment >= 1) else edited.pixels)
        if resized and len(edits) == 1 and found.drift.cropped >= WIDE_CROP:
            return [np.asarray(Image.fromarray(world[found.shown]).resize(edited.size, _LANCZOS)) for world in worlds]
    return worlds


def _sized(origin: str, worlds: list[Pixels], size: Size | None, result: Imported) -> list[Pixels]:
    """All worlds are transformed alike."""
    if size and size_of(worlds[0]) != size:
        changed = changed_pixels((worlds[0], worlds[-1]), _VISIBLE)
        left = np.asarray(ImageOps.fit(Image.fromarray(changed), size, Image.Resampling.NEAREST))
        if left.sum() * min(np.divide(size_of(worlds[0]), size)) ** 2 < changed.sum() / 2:
            result.cut_off.append(origin)
        worlds = [np.asarray(ImageOps.fit(Image.fromarray(world), size, _LANCZOS)) for world in worlds]
        result.cropped += len(worlds)
    result.sizes[size_of(worlds[0])] += 1
    return worlds


def _saved(example: Example, pictures: list[Picture], worlds: list[Pixels], out: Path, number: int) -> list[str]:
    """The names of the files. Lossy pictures stay in a lossy format, so that scores allow for their noise."""
    untouched = all(picture.pixels is world for picture, world in zip(pictures, worlds, strict=True))
    exact = len(worlds) > 1 and changed_pixels((worlds[0], worlds[-1]), 0).mean() < 0.5
    names = []
    for place, (picture, content, world) in enumerate(zip(pictures, example.pictures, worlds, strict=True)):
        if content and picture.format in _COPIED and untouched:
            names.append(picture_name(number, place, _COPIED[picture.format]))
            with files.atomic(out / names[-1]) as scratch:
                scratch.write_bytes(content.read_bytes() if isinstance(content, Path) else content)
        else:
            names.append(picture_name(number, place, ".jpg" if picture.lossy and not exact else ".png"))
            save_picture(world, out / names[-1])
    return names


def _warn(result: Imported, folder: Path) -> None:
    if repeats := _repeats(folder):
        fact = f"kohya's repeats ({', '.join(repeats[:_SHOWN])}) are not applied: each picture is imported once"
        logger.warning("%s, and all train equally often. Train for more epochs to see them more.", fact)
    if result.cut_off:
        words = "The crop takes off most of the edit in %s, such as %s. Without --size, nothing is cropped."
        logger.warning(words, counted(len(result.cut_off), "pair"), result.cut_off[0])
    for reason in result.skipped[:_SHOWN]:
        logger.warning("Skipped: %s", reason)


def _repeats(folder: Path) -> list[str]:
    """kohya's scripts repeat the pictures of a folder such as `10_cat`, or as a TOML file says."""
    names = list(walk(folder)) if folder.is_dir() else []
    parents = {Path(name).parent.name or folder.resolve().name for name in names}
    asking = sorted(name for name in parents if re.fullmatch(r"[1-9]\d{0,2}_\D.*", name) and name[:2] != "1_")
    return asking + [
        name for name in names if name.endswith(".toml") and b"num_repeats" in (folder / name).read_bytes()
    ]
