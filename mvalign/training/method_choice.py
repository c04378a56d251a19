"""Choosing a model's default method by what its own reader finds in edits of the validation set."""

import logging

import numpy as np

from mvalign.backbones.backbone import Backbone
from mvalign.causal import counterfactuals
from mvalign.config import EditConfig
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.training_data import TrainingData
from mvalign.editing.correction import faults
from mvalign.editing.methods import Settings, draw
from mvalign.reading.reader import Reader

log = logging.getLogger(__name__)

EDITS = 32
CLEARLY = 0.5
"""replay must have under this share of the other method's faults, or chance would choose."""


def best_method(backbone: Backbone, reader: Reader, data: TrainingData, config: EditConfig) -> str:
    """Inversion keeps more of a picture's style, but fails where the pictures hardly vary."""
    causal, pictures, factual, target = reader.causal, [], [], []
    source = data.validation if len(data.validation) >= EDITS else data.train
    worlds = [source[index].worlds[0] for index in range(min(len(source), EDITS))]
    for index, world in enumerate(worlds):
        name = causal.names[index % len(causal.names)]
        values = [
            other.state[name] for other in worlds[index:] + worlds[:index] if other.state[name] != world.state[name]
        ]
        if values:
            pictures.append(world.picture)
            factual.append(Prompt(world.state))
            target.append(Prompt(next(counterfactuals(causal, world.state, {name: values[0]})).state))
    if not pictures:
        return config.without_twin
    found = {}
    for method in config.without_twin, "replay":
        drawn = draw(backbone, np.stack(pictures), factual, target, Settings.of(config, method))
        found[method] = faults(reader, drawn.pictures, target).mean()
    if found["replay"] < CLEARLY * found[config.without_twin]:
        log.info("On these pictures replay does better than %s, so it is the default.", config.without_twin)
        return "replay"
    return config.without_twin
