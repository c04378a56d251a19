"""The game as training data."""

from mvalign.backbones import builder_for
from mvalign.contrasts.training_data import ENDLESS, TrainingData
from mvalign.game import GameClips, GameContrasts
from mvalign.training.config import Config

VALIDATION_CONTRASTS = 256


def training_data(config: Config) -> TrainingData:
    """The config's folder, or else contrasts from seeds that `generate` and evaluation never use."""
    data = config.data
    if data.folder:
        return TrainingData.of(data)
    game = GameClips if builder_for(config).takes_clips else GameContrasts
    train = game(data.contrasts or ENDLESS, mechanic=data.mechanic, changes=data.changes, stream="training")
    validation = game(VALIDATION_CONTRASTS, mechanic=data.mechanic, stream="validation")
    if not data.contrasts:
        return TrainingData(train, validation)
    states = [state for index in range(min(len(train), 20_000)) for state, _ in train.settings(index)]
    seen = {name: {state[name] for state in states} for name in train.causal.names}
    values = {name: tuple(value for value in train.causal[name].values if value in seen[name]) for name in seen}
    return TrainingData(train, validation, values=values)
