"""What a picture should show."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mvalign.contrasts.contrast import World


@dataclass(frozen=True)
class Prompt:
    """The state may leave variables out; the empty prompt is the unconditional one."""

    state: Mapping[str, str] = field(default_factory=dict)
    caption: str | None = None

    @staticmethod
    def of(world: World) -> "Prompt":
        return Prompt(world.state, world.caption)
