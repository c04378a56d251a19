"""Pictures as strangers bring them: photographs, and frames with something added or cut off."""

import io
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageOps


def photographs():
    """The samples that scikit-image installs, by name. A few are drawings."""
    paths = sorted(Path(skimage.data.__file__).parent.iterdir())
    return {path.name: path for path in paths if path.suffix in (".png", ".jpg", ".gif")}


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return Image.open(file)


def title_bar(image):
    window = ImageOps.expand(image, (0, 28, 0, 0), (222, 222, 226))
    pen = ImageDraw.Draw(window)
    pen.text((image.width // 2 - 40, 7), "Battle - turn 12", "black")
    for left, colour in (8, "red"), (28, "orange"), (48, "green"):
        pen.ellipse((left, 8, left + 12, 20), colour)
    return window


def cropped(*edges):
    """Pixels off the left, top, right and bottom."""
    return lambda image: ImageOps.crop(image, edges)


def small(image):
    return image.resize((64, 64), Image.Resampling.NEAREST)


# Each takes a frame of 512 pixels.
WHOLE = {
    "64 pixels": small,
    "512 pixels": lambda image: image,
    "JPEG, 64 pixels": lambda image: as_jpeg(small(image)),
    "JPEG, 512 pixels": as_jpeg,
    "rescaled to 400": lambda image: image.resize((400, 400), Image.Resampling.BICUBIC),
}
BORDERED = {
    "white border of 16": lambda image: ImageOps.expand(image, 16, "white"),
    "black border of 16, around 64 pixels": lambda image: ImageOps.expand(small(image), 16, "black"),
    "grey bars at the sides, JPEG": lambda image: as_jpeg(ImageOps.expand(image, (199, 0, 199, 0), "grey")),
    "title bar": title_bar,
    "title bar and border": lambda image: ImageOps.expand(title_bar(image), (30, 9, 11, 40), "navy"),
}
CROPPED = {
    "12 off each side": cropped(12, 12, 12, 12),
    "6 off each side": cropped(6, 6, 6, 6),
    "12 off the left": cropped(12, 0, 0, 0),
    "12 off the top": cropped(0, 12, 0, 0),
    "12 off the left and top": cropped(12, 12, 0, 0),
    "12 off the right and bottom": cropped(0, 0, 12, 12),
    "12 off each side, JPEG": lambda image: as_jpeg(ImageOps.crop(image, 12)),
    "2 off each side of 64 pixels": lambda image: ImageOps.crop(small(image), 2),
    "12 off each side of 64 pixels": lambda image: ImageOps.crop(small(image), 12),
    "12 off each side, rescaled to 512": lambda image: ImageOps.crop(image, 12).resize((512, 512)),
}


def is_right(state, truth):
    """A weapon's range never shows."""
    return all(state[name] == value for name, value in truth.items() if not name.endswith("_weapon_range"))


def verdicts(editor, worlds, spoil):
    """For each world: whether its spoilt picture is read rightly, and whether it is doubted."""
    readings = [editor.read(spoil(Image.fromarray(world.picture))) for world in worlds]
    right = [is_right(reading.state, world.state) for reading, world in zip(readings, worlds, strict=True)]
    return np.array(right), np.array([reading.doubted for reading in readings])


def edited_again(editor, picture, random, times):
    """The reading of each of a chain of random edits. Many are against the rules, which are drawn worst."""
    found = []
    for _ in range(times):
        name = str(random.choice(editor.causal.names))
        value = random.uniform(*editor.ranges[name]) if name in editor.ranges else random.choice(editor.values(name))
        picture = editor.edit(picture, {name: value}, allow_unfamiliar=True).image
        found.append(editor.read(picture))
    return found
