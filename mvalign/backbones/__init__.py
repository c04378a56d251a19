"""The backbones, by name. Nothing outside this package asks which one it has. No torch is imported here."""

from collections.abc import Mapping
from typing import Any

from mvalign.backbones.builder import Builder
from mvalign.backbones.pocket import PocketBuilder
from mvalign.backbones.stable.builder import StableBuilder
from mvalign.config import SharedConfig
from mvalign.errors import InputError, unknown

BACKBONES: dict[str, type[Builder]] = {"pocket": PocketBuilder, "stable": StableBuilder}


def name_of(config: Mapping[str, Any] | SharedConfig) -> str:
    """The backbone that a config chooses."""
    keys = dict(config)
    name = keys.get("backbone")
    if not name:
        return "stable" if keys.get("base") else "pocket"
    if not isinstance(name, str) or name not in BACKBONES:
        raise unknown("backbone", name, BACKBONES)
    return name


def builder_for(config: SharedConfig) -> Builder:
    """That of the config's backbone, once it is clear that no key would be passed over in silence."""
    chosen = name_of(config)
    for name, other in BACKBONES.items():
        if name != chosen and _sets_keys_of(config, name):
            raise InputError(f"The {name} keys do not apply to the {chosen} backbone. {other.how_to_choose}")
    builder = BACKBONES[chosen](config, getattr(config, chosen))
    builder.check_config()
    return builder


def is_undecided(config: SharedConfig) -> bool:
    """Whether nothing in the config asks for the backbone that it has."""
    return not (config.backbone or config.base or _sets_keys_of(config, name_of(config)))


def _sets_keys_of(config: SharedConfig, name: str) -> bool:
    section, newer = getattr(config, name), BACKBONES[name].newer_defaults.get(name, {})
    keys = section.model_dump(exclude_defaults=True, exclude=set(section.cost_keys))
    if name == name_of(config):
        return keys != newer
    return bool(keys)
