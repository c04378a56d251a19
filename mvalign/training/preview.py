"""Edits that show how training is going."""

import logging
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageOps

from mvalign.backbones.backbone import Backbone
from mvalign.config import LogConfig, SharedConfig
from mvalign.contrasts.clips.stills import strobe
from mvalign.contrasts.contrast import ContrastSource, Pixels, World
from mvalign.contrasts.montage import PAPER, montage
from mvalign.contrasts.pictures import fit, open_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.bulk import find_pictures
from mvalign.editing.methods import Settings, draw
from mvalign.errors import InputError

log = logging.getLogger(__name__)

MOST_OWN = 8
SCORED_EDITS = 32


def own_pictures(config: LogConfig, backbone: Backbone) -> list[Pixels]:
    """Those of `log.pictures`, at the sizes that the backbone takes."""
    if not config.pictures:
        if config.prompt is not None or config.source_prompt is not None:
            raise InputError("log.prompt and log.source_prompt are for previews of your own. Give log.pictures.")
        return []
    if not backbone.conditioner.captions:
        raise InputError(
            "log.pictures are edited by prompts, so they need Stable Diffusion. Give --base, or drop them."
        )
    paths = find_pictures([config.pictures])
    if len(paths) > MOST_OWN:
        log.warning("Previews show the first %d of the %d pictures in log.pictures.", MOST_OWN, len(paths))
    pictures = map(open_picture, paths[:MOST_OWN])
    return [fit(picture.pixels, backbone.size_for(picture.size)) for picture in pictures]


def preview(
    backbone: Backbone, source: ContrastSource, config: SharedConfig, own: Sequence[Pixels] = ()
) -> Image.Image:
    """Factual, edit and truth; then the user's `own` pictures, which have no truth."""
    edited = partial(_edited, backbone, config)
    pairs = [_pair(source, index) for index in range(min(len(source), 8 if backbone.head else 4))]
    columns = []
    for factual, truth in pairs:
        before, after = np.asarray(factual.picture), np.asarray(truth.picture)
        columns.append(list(map(strobe, [before, edited(before, *Prompt.of_edit(factual, truth)), after])))
    captions = zip(Prompt.of_edit(*pairs[0]), (config.log.source_prompt, config.log.prompt), strict=True)
    prompts = [usual if caption is None else Prompt(caption=caption) for usual, caption in captions]
    for picture in own:
        blank = np.asarray(Image.new("RGB", picture.shape[1::-1], PAPER))
        columns.append([picture, edited(picture, *prompts), blank])
    height, width = np.max([column[0].shape[:2] for column in columns], 0).tolist()
    rows = [[_padded(picture, (width, height)) for picture in row] for row in zip(*columns, strict=True)]
    return montage(rows, rows=("factual", "edit", "truth"))


def mean_psnr(backbone: Backbone, source: ContrastSource, config: SharedConfig) -> dict[str, float]:
    """Of edits against the truth, both ways where there are few. Lone pictures have none."""
    pairs = [source[index].worlds[:2] for index in range(min(len(source), SCORED_EDITS))]
    pairs = [pair for pair in pairs if len(pair) == 2]
    if 2 * len(source) <= SCORED_EDITS:
        pairs += [pair[::-1] for pair in pairs]
    decibels = []
    for factual, truth in pairs:
        edit = _edited(backbone, config, factual.picture, *Prompt.of_edit(factual, truth))
        error = np.square(edit.astype(np.float32) - truth.picture).mean()
        decibels.append(10 * math.log10(255**2 / (error + 0.1)))
    return {"psnr": float(np.mean(decibels))} if decibels else {}


def _edited(backbone: Backbone, config: SharedConfig, picture: Pixels, factual: Prompt, target: Prompt) -> Pixels:
    settings = Settings.of(config.edit, config.edit.ranked(backbone.methods)[0])
    return draw(backbone, picture[None], [factual], [target], settings).pictures[0]


def _pair(source: ContrastSource, index: int) -> tuple[World, World]:
    """A lone picture is edited towards the state of the next, which stands for the truth."""
    factual, truth = (*source[index].worlds, source[(index + 1) % len(source)].worlds[0])[:2]
    return factual, truth


def _padded(picture: Pixels, size: tuple[int, int]) -> Pixels:
    return np.asarray(ImageOps.pad(Image.fromarray(picture), size, Image.Resampling.NEAREST, PAPER))
