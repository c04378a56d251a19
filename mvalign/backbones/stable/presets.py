"""The presets that fine-tune OpenJourney, for `train --by-memory` to choose from."""

from mvalign.backbones.stable.config import StableConfig
from mvalign.backbones.stable.cost import Cost
from mvalign.config import SharedConfig

TITLES = {"openjourney": "OpenJourney in full", "lora": "OpenJourney with LoRA"}
"""The most demanding first."""


def preset_of(config: SharedConfig) -> str | None:
    """The one that a run began with, if any."""
    if not config.base:
        return None
    return "lora" if _options(config).lora_rank else "openjourney"


def least_memory(config: SharedConfig, processes: int) -> float:
    """GiB a process."""
    return Cost(config, _options(config), processes=processes).memory(checkpointing=True)


def _options(config: SharedConfig) -> StableConfig:
    return dict(config)["stable"]
