import numpy as np
import pytest
from PIL import Image

from mvalign.reporting.page import Figures, Heading, Page, Pictures, Plot, Table, Text


@pytest.fixture
def awkward():
    """Text that HTML, Jinja and matplotlib would each read as their own."""
    return '<b id="bold">"x" & {{ 7 * 7 }} $\\nothing{$</b>'


@pytest.fixture
def page(awkward):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), dtype=np.uint8))

    def draw(axes):
        axes.semilogy([1, 10, 1000], label=awkward)
        axes.legend()

    blocks = [
        Heading(awkward),
        Text(awkward + " " + "long" * 60, "warning"),
        Figures({"Mean PSNR": (31.41592, awkward), "Rollouts": np.int64(12345), awkward: None}),
        Table("Scores", ["name", "score", awkward], [[awkward, 0.5, picture], ["wide" * 40, None, picture]]),
        Plot("Loss", draw),
        Pictures("Loss", [(awkward, picture), ("second", picture.resize((16, 16)))]),
    ]
    return Page(awkward, blocks, awkward)
