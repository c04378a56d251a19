"""A sheet that shows how training is going."""

import numpy as np
from PIL import Image

from mvalign.contrasts.contrast import ContrastSource
from mvalign.contrasts.montage import montage
from mvalign.diffusion.backbone import Backbone
from mvalign.diffusion.methods import Settings, draw
from mvalign.diffusion.training.batches import whole
from mvalign.diffusion.training.config import EditConfig


def preview(backbone: Backbone, source: ContrastSource, config: EditConfig) -> Image.Image:
    """Factual, edit and truth. A lone picture is edited towards the state of the next, which stands for the truth."""
    method, count = config.method or ("twin" if backbone.twins else "replay"), 8 if backbone.twins else 4
    settings = Settings(method, getattr(config, f"{method}_steps"), 1.0 if method == "twin" else config.guidance)
    columns = []
    for index in range(min(len(source), count)):
        factual, truth = (*source[index].worlds, source[(index + 1) % len(source)].worlds[0])[:2]
        edit = draw(backbone, np.stack([factual.picture]), [whole(factual)], [whole(truth)], settings).pictures[0]
        columns.append((factual.picture, edit, truth.picture))
    return montage(list(zip(*columns, strict=True)), rows=("factual", "edit", "truth"))
