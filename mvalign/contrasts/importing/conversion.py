"""Writing the examples of a source as a contrast folder."""

import itertools
import logging
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image, ImageOps

from mvalign import files, terminal
from mvalign.contrasts.importing.sources import Columns, Example, open_source
from mvalign.contrasts.pictures import MAX_PIXELS, Picture, read_picture, save_picture
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.writer import FolderWriter, Row, picture_name
from mvalign.errors import InputError

logger = logging.getLogger(__name__)

_COPIED = {"PNG": ".png", "JPEG": ".jpg", "MPO": ".jpg"}
"""The formats whose files are copied as they are. MPO is a JPEG with further pictures appended."""
_SHOWN = 5
_HOPELESS = 100


@dataclass
class Imported:
    """`cropped` counts the pictures that were brought to `size`; `skipped` says why each example was left out."""

    size: Size | None = None
    contrasts: int = 0
    pictures: int = 0
    cropped: int = 0
    skipped: list[str] = field(default_factory=list)


def import_folder(
    source: Path, out: Path, *, size: Size | None = None, limit: int | None = None, columns: Columns | None = None
) -> Imported:
    """Write a folder with captions and no variables, one example at a time.

    Every picture gets `size`, or that of the first. A PNG or JPEG that has it already is copied byte for byte.
    """
    if size and not (min(size) > 0 and size[0] * size[1] <= MAX_PIXELS):
        raise InputError(f"Pictures cannot be {size[0]} x {size[1]}: the limit is {MAX_PIXELS // 10**6} megapixels.")
    if out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{out} is inside {source}. Write the new folder elsewhere.")
    found, result = open_source(source, columns or Columns()), Imported(size)
    with FolderWriter(out, table="metadata.jsonl") as writer, terminal.progress() as bar:
        examples = itertools.islice(found.examples, limit)
        for example in bar.track(examples, min(found.total, limit or found.total), description="Importing"):
            pictures = _decoded(example, result)
            if pictures:
                writer.add(_saved(example, pictures, out, result, with_split=found.has_test_split))
            elif not result.contrasts and len(result.skipped) >= _HOPELESS:
                break
        if not result.contrasts:
            reasons = result.skipped or ["It has no pictures."]
            raise InputError(f"Nothing in {source} can be imported. {reasons[0]}")
    for reason in result.skipped[:_SHOWN]:
        logger.warning("Skipped: %s", reason)
    return result


def _decoded(example: Example, result: Imported) -> list[Picture]:
    """The example's pictures; or none, with the reason noted."""
    try:
        if None in example.pictures:
            raise InputError(f"{example.origin} lacks a picture.")
        if not all(caption and caption.strip() for caption in example.captions):
            raise InputError(f"{example.origin} lacks a caption.")
        return [read_picture(content, example.origin) for content in example.pictures if content is not None]
    except InputError as error:
        result.skipped.append(str(error))
        return []


def _saved(example: Example, pictures: list[Picture], out: Path, result: Imported, *, with_split: bool) -> list[Row]:
    result.size = result.size or pictures[0].size
    rows = []
    for world, (picture, content, caption) in enumerate(zip(pictures, example.pictures, example.captions, strict=True)):
        if content and picture.format in _COPIED and picture.size == result.size:
            name = picture_name(result.contrasts, world, _COPIED[picture.format])
            with files.atomic(out / name) as scratch:
                scratch.write_bytes(content.read_bytes() if isinstance(content, Path) else content)
        else:
            # A lossy picture stays in a lossy format, so that scores allow for its noise.
            name = picture_name(result.contrasts, world, ".jpg" if picture.lossy else ".png")
            cropped = ImageOps.fit(Image.fromarray(picture.pixels), result.size, Image.Resampling.LANCZOS)
            save_picture(cropped, out / name)
            result.cropped += picture.size != result.size
        row = {"file_name": name, "contrast": f"{result.contrasts:06}", "intervened": "caption" if world else ""}
        if with_split:
            row["split"] = example.split
        rows.append(row | {"caption": " ".join((caption or "").split()), "_origin": example.origin})
    result.contrasts += 1
    result.pictures += len(rows)
    return rows
