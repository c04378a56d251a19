"""The one typed config: the YAML keys, the overrides, the wandb config and the model folder's record."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, create_model, model_validator

from mvalign import backbones
from mvalign.config import LENGTHS, Section, SharedConfig, merged
from mvalign.contrasts.training_data import TrainingData

log = logging.getLogger(__name__)


class Config(SharedConfig):
    """The shared keys with the chosen backbone's defaults, and a section under the name of each backbone."""

    _given: dict[str, Any] = PrivateAttr(default_factory=dict)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def open_keys(self, defaults: dict[str, Any]) -> dict[str, Any]:
        """Those of these nested defaults for which no value was given."""
        return _without(defaults, self._given)

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        """The same config, with these values where none was given."""
        chosen = self.open_keys(defaults)
        if not chosen:
            return self
        config = self.model_validate(merged(self.model_dump(), chosen))
        config._given = self._given
        return config

    def with_backbone(self, name: str) -> Self:
        """What was given, with the defaults of this backbone."""
        return self if name == backbones.name_of(self) else self.model_validate(self._given | {"backbone": name})

    def suited(self, data: TrainingData) -> tuple[Self, TrainingData]:
        """With the backbone that the data calls for. One that edits pictures gets the frames of clips."""
        config = self.with_backbone(backbones.name_by_data(self, data))
        if data.timing and not backbones.builder_for(config).takes_clips:
            log.info("The %s backbone edits pictures, so it trains on single frames.", backbones.name_of(config))
            return config, data.as_frames()
        return config, data

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        lengths = [key for key in LENGTHS if given.get(key) is not None]
        if len(lengths) > 1:
            raise ValueError(f"give only one of {' and '.join(lengths)}")
        name = backbones.name_of(given)
        if given.get("base"):  # Finding out may have taken a download.
            given = given | {"backbone": name}
        defaults = backbones.BACKBONES[name].defaults(given)
        if lengths:
            return merged({key: value for key, value in defaults.items() if key not in LENGTHS}, given)
        return merged(defaults, {key: value for key, value in given.items() if key not in LENGTHS})

    @model_validator(mode="after")
    def _with_sections(self) -> Self:
        options = tuple((name, builder.Options) for name, builder in backbones.BACKBONES.items())
        self.__pydantic_extra__ = dict(_sections(options).model_validate(self.model_extra))
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _remembering(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        config = handler(given)
        if isinstance(given, dict):
            config._given = given
        return config


def _without(defaults: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    left = {}
    for key, value in defaults.items():
        if key not in given:
            left[key] = value
        elif isinstance(value, dict) and isinstance(given[key], dict):
            left[key] = _without(value, given[key])
    return {key: value for key, value in left.items() if value != {}}


@cache
def _sections(options: tuple[tuple[str, type[Section]], ...]) -> type[Section]:
    fields: dict[str, Any] = {name: (section, section()) for name, section in options}
    return create_model("Sections", __base__=Section, **fields)
