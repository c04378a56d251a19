"""A sheet that shows how training is going."""

from PIL import Image

from mvalign.contrasts.contrast import ContrastSource
from mvalign.contrasts.montage import montage
from mvalign.diffusion.backbones.protocol import Backbone
from mvalign.diffusion.config import EditConfig
from mvalign.diffusion.editing.methods import default_settings, draw
from mvalign.diffusion.prompt import Prompt


def preview(backbone: Backbone, source: ContrastSource, config: EditConfig) -> Image.Image:
    """Factual, edit and truth. A lone picture is edited towards the state of the next, which stands for the truth."""
    settings, count = default_settings(backbone, config), 8 if backbone.twins else 4
    columns = []
    for index in range(min(len(source), count)):
        factual, truth = (*source[index].worlds, source[(index + 1) % len(source)].worlds[0])[:2]
        drawn = draw(backbone, factual.picture[None], [Prompt.of(factual)], [Prompt.of(truth)], settings)
        columns.append((factual.picture, drawn.pictures[0], truth.picture))
    return montage(list(zip(*columns, strict=True)), rows=("factual", "edit", "truth"))
