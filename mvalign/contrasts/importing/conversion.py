"""Writing the examples of a source as a contrast folder."""

import itertools
import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image, ImageOps

from mvalign import files, terminal
from mvalign.contrasts.importing.registration import loses_the_edit, registered
from mvalign.contrasts.importing.sources import Columns, Example, open_source
from mvalign.contrasts.pictures import MAX_PIXELS, Picture, read_picture, save_picture
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.writer import FolderWriter, Row, picture_name
from mvalign.errors import InputError, counted

logger = logging.getLogger(__name__)

_COPIED = {"PNG": ".png", "JPEG": ".jpg", "MPO": ".jpg"}
"""The formats whose files are copied as they are. MPO is a JPEG with further pictures appended."""
_SHOWN = 5
_HOPELESS = 100


@dataclass
class Imported:
    """`cropped` counts the pictures that were brought to the size asked for; `skipped` says what was left out."""

    size: Size | None = None
    """The commonest."""
    contrasts: int = 0
    pictures: int = 0
    cropped: int = 0
    skipped: list[str] = field(default_factory=list)
    sizes: Counter[Size] = field(default_factory=Counter)
    """How many contrasts have each."""
    matched: list[str] = field(default_factory=list)
    """The pairs whose pictures had two sizes, and what was done about it."""
    cut_off: list[str] = field(default_factory=list)
    """The pairs that lost most of their edit to the crop."""


def import_folder(
    source: Path | None,
    out: Path,
    *,
    size: Size | None = None,
    limit: int | None = None,
    columns: Columns | None = None,
    instruction: str | None = None,
) -> Imported:
    """Write a folder with captions and no variables, one example at a time.

    Each example keeps its own size, or is scaled and cropped to `size`. A PNG or JPEG that needs no change is copied
    byte for byte. With no `source`, `columns` names the two folders of the pairs. `instruction` captions them all.
    """
    if size and not (min(size) > 0 and size[0] * size[1] <= MAX_PIXELS):
        raise InputError(f"Pictures cannot be {size[0]} x {size[1]}: the limit is {MAX_PIXELS // 10**6} megapixels.")
    if instruction is not None and not instruction.strip():
        raise InputError('--instruction is empty. Say what the edits do, such as "add a hat".')
    found, result = open_source(source, columns or Columns(), instruction), Imported()
    for root in found.roots:
        if out.resolve().is_relative_to(root.resolve()):
            raise InputError(f"{out} is inside {root}. Write the new folder elsewhere.")
    command = repr(("import", [root.resolve() for root in found.roots], size, limit, columns, instruction))
    with FolderWriter(out, table="metadata.jsonl", command=command) as writer, terminal.progress() as bar:
        examples = itertools.islice(found.examples, limit)
        for example in bar.track(examples, min(found.total, limit or found.total), description="Importing"):
            pictures = _decoded(example, result)
            if pictures:
                writer.add(_saved(example, pictures, out, result, size, with_split=found.has_test_split))
            elif not result.contrasts and len(result.skipped) >= _HOPELESS:
                break
        if not result.contrasts:
            reasons = result.skipped or ["It has no pictures."]
            raise InputError(f"Nothing in {found.roots[0]} can be imported. {reasons[0]}")
    result.size = result.sizes.most_common(1)[0][0]
    for note in *found.notes, *result.matched[:_SHOWN]:
        logger.warning("%s", note)
    if result.cut_off:
        words = "The crop takes off most of the edit in %s, such as %s. Without --size, nothing is cropped."
        logger.warning(words, counted(len(result.cut_off), "pair"), result.cut_off[0])
    for reason in result.skipped[:_SHOWN]:
        logger.warning("Skipped: %s", reason)
    return result


def _decoded(example: Example, result: Imported) -> list[Picture]:
    """The example's pictures; or none, with the reason noted."""
    try:
        if example.fault:
            raise InputError(f"{example.origin} {example.fault}.")
        if None in example.pictures:
            raise InputError(f"{example.origin} lacks a picture.")
        if not all(caption and caption.strip() for caption in example.captions):
            raise InputError(f"{example.origin} lacks a caption.")
        return [read_picture(content, example.origin) for content in example.pictures if content is not None]
    except InputError as error:
        result.skipped.append(str(error))
        return []


def _in_one_size(
    origin: str, pictures: list[Picture], result: Imported, size: Size | None
) -> tuple[list[Image.Image], bool]:
    """All worlds are transformed alike. Also whether they now differ a little everywhere."""
    images, noisy = [Image.fromarray(picture.pixels) for picture in pictures], False
    if len({picture.size for picture in pictures}) > 1:
        images, how, exact = registered(images)
        sizes = " and ".join("{} x {}".format(*picture.size) for picture in pictures)
        result.matched.append(f"{origin} has pictures of {sizes}. The edit is taken for a {how} copy of the original.")
        noisy = not exact
    if size and images[0].size != size:
        if loses_the_edit(images, size):
            result.cut_off.append(origin)
        images = [ImageOps.fit(image, size, Image.Resampling.LANCZOS) for image in images]
        result.cropped += len(images)
    return images, noisy


def _saved(
    example: Example, pictures: list[Picture], out: Path, result: Imported, size: Size | None, *, with_split: bool
) -> list[Row]:
    (images, noisy), rows = _in_one_size(example.origin, pictures, result, size), []
    untouched = all(picture.size == images[0].size for picture in pictures)
    for world, (picture, content, caption) in enumerate(zip(pictures, example.pictures, example.captions, strict=True)):
        if content and picture.format in _COPIED and untouched:
            name = picture_name(result.contrasts, world, _COPIED[picture.format])
            with files.atomic(out / name) as scratch:
                scratch.write_bytes(content.read_bytes() if isinstance(content, Path) else content)
        else:
            # A lossy picture stays in a lossy format, so that scores allow for its noise.
            name = picture_name(result.contrasts, world, ".jpg" if picture.lossy or noisy else ".png")
            save_picture(images[world], out / name)
        row = {"file_name": name, "contrast": f"{result.contrasts:06}", "intervened": "caption" if world else ""}
        if with_split:
            row["split"] = example.split
        rows.append(row | {"caption": " ".join((caption or "").split()), "_origin": example.origin})
    result.sizes[images[0].size] += 1
    result.contrasts += 1
    result.pictures += len(rows)
    return rows
