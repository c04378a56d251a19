"""The backbones, by name. Nothing outside this package asks which one it has. No torch is imported here."""

from collections.abc import Mapping
from typing import Any

from mvalign.backbones.builder import Builder
from mvalign.backbones.clip.builder import ClipBuilder
from mvalign.backbones.pixel.builder import PixelBuilder
from mvalign.backbones.pocket.builder import PocketBuilder
from mvalign.backbones.retoucher.builder import RetoucherBuilder
from mvalign.backbones.stable.builder import StableBuilder
from mvalign.backbones.stable.config import OPENJOURNEY
from mvalign.config import SharedConfig
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError, unknown
from mvalign.pretrained.base import works_in_pixels

BACKBONES: dict[str, type[Builder]] = {
    "pocket": PocketBuilder,
    "stable": StableBuilder,
    "pixel": PixelBuilder,
    "clip": ClipBuilder,
}
"""Those that a config can choose. A retoucher trains beside the chosen one, or in its place."""
RETOUCHER = "retoucher"


def all_builders() -> dict[str, type[Builder]]:
    return BACKBONES | {RETOUCHER: RetoucherBuilder}


def name_of(config: Mapping[str, Any] | SharedConfig) -> str:
    """The backbone that a config chooses."""
    keys = dict(config)
    name = keys.get("backbone")
    if not name:
        return name_for(keys["base"]) if keys.get("base") else "pocket"
    if not isinstance(name, str) or name not in BACKBONES:
        raise unknown("backbone", name, BACKBONES)
    return name


def name_for(base: object) -> str:
    """The backbone of a published checkpoint. The stable one explains what is wrong with any that we cannot use."""
    return "pixel" if base != OPENJOURNEY and works_in_pixels(str(base)) else "stable"


def builder_for(config: SharedConfig) -> Builder:
    """That of the config's backbone, once it is clear that no key would be passed over in silence."""
    chosen = name_of(config)
    for name, other in BACKBONES.items():
        if name != chosen and _own_keys(config, name):
            raise InputError(f"The {name} keys do not apply to the {chosen} backbone. {other.how_to_choose}")
    builder = BACKBONES[chosen](config, getattr(config, chosen))
    builder.check_config()
    return builder


def builders_for(config: SharedConfig) -> dict[str, Builder]:
    """Of each network that a run trains to edit with, in order."""
    builders = {name_of(config): builder_for(config)}
    if not config.retoucher.enabled:
        return builders
    retoucher: dict[str, Builder] = {RETOUCHER: RetoucherBuilder(config, config.retoucher)}
    return retoucher if config.retoucher.alone else builders | retoucher


def name_by_data(config: SharedConfig, data: TrainingData) -> str:
    """Clips get the clip backbone, unless the config asks for another."""
    return "clip" if data.timing and is_undecided(config) else name_of(config)


def is_undecided(config: SharedConfig) -> bool:
    """Whether nothing in the config asks for the backbone that it has."""
    if config.backbone or config.base:
        return False
    name = name_of(config)
    return _own_keys(config, name) == BACKBONES[name].defaults({}).get(name, {})


def _own_keys(config: SharedConfig, name: str) -> dict[str, Any]:
    section = getattr(config, name)
    return section.model_dump(exclude_defaults=True, exclude=set(section.cost_keys))
