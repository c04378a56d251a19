"""Pictures as users bring them, for the networks to get used to."""

import io

import numpy as np
from PIL import Image

from mvalign.contrasts.contrast import Pixels, tall
from mvalign.contrasts.pictures import fit


def degraded(picture: Pixels, random: np.random.Generator) -> Pixels:
    """The picture as it may come back from a chat or a slide: rescaled, recompressed, or both."""
    image, kind = Image.fromarray(tall(picture)), random.integers(3)
    size = image.size
    if kind > 0:
        scale = random.uniform(1.2, 2.5)
        image = image.resize((round(size[0] * scale), round(size[1] * scale)), int(random.integers(4)))
    if kind < 2:
        image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(75, 96)))
        image = Image.open(file)
    return fit(np.asarray(image), size).reshape(picture.shape)
