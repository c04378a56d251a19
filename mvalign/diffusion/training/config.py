"""The one typed config: the YAML keys, the overrides, the wandb config and the model folder's record."""

from functools import cache
from typing import Any, Self

from pydantic import ValidationInfo, create_model, model_validator

from mvalign.diffusion import backbones
from mvalign.diffusion.backbones.pocket.config import PocketConfig
from mvalign.diffusion.backbones.stable.config import OPENJOURNEY, StableConfig
from mvalign.diffusion.config import (
    LENGTHS,
    DataConfig,
    EditConfig,
    LogConfig,
    LossConfig,
    OptimizerConfig,
    ReaderConfig,
    Section,
    SharedConfig,
    merged,
)
from mvalign.diffusion.config import SharesConfig as DrawConfig

__all__ = [
    "OPENJOURNEY",
    "Config",
    "DataConfig",
    "DrawConfig",
    "EditConfig",
    "LogConfig",
    "LossConfig",
    "OptimizerConfig",
    "PocketConfig",
    "ReaderConfig",
    "StableConfig",
]


class Config(SharedConfig):
    """The shared keys with the chosen backbone's defaults, and a section under the name of each backbone."""

    @classmethod
    def stored(cls, data: dict[str, Any]) -> Self:
        """One that a run or a model folder holds. The first release wrote no `backbone`, and had no newer defaults."""
        return cls.model_validate(data, context={"first_release": "backbone" not in data})

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        lengths = [key for key in LENGTHS if given.get(key) is not None]
        if len(lengths) > 1:
            raise ValueError(f"give only one of {' and '.join(lengths)}")
        builder = backbones.BACKBONES[backbones.name_of(given)]
        defaults = builder.defaults(given)
        if not (info.context and info.context["first_release"]):
            defaults = merged(defaults, builder.newer_defaults)
        if lengths:
            return merged({key: value for key, value in defaults.items() if key not in LENGTHS}, given)
        return merged(defaults, {key: value for key, value in given.items() if key not in LENGTHS})

    @model_validator(mode="after")
    def _with_sections(self) -> Self:
        options = tuple((name, builder.Options) for name, builder in backbones.BACKBONES.items())
        self.__pydantic_extra__ = dict(_sections(options).model_validate(self.model_extra))
        return self


@cache
def _sections(options: tuple[tuple[str, type[Section]], ...]) -> type[Section]:
    fields: dict[str, Any] = {name: (section, section()) for name, section in options}
    return create_model("Sections", __base__=Section, **fields)
