"""What a picture should show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mvalign.contrasts.contrast import UNEDITED, World


@dataclass(frozen=True)
class Prompt:
    """The state may leave variables out; the empty prompt is the unconditional one."""

    state: Mapping[str, Any] = field(default_factory=dict)
    caption: str | None = None
    estimated: bool = field(default=False, compare=False, repr=False)
    """Whether its numbers were read from the picture, and so are a little off."""

    @staticmethod
    def of(world: World) -> "Prompt":
        return Prompt(world.state, world.caption)

    @staticmethod
    def of_edit(first: World, second: World) -> tuple["Prompt", "Prompt"]:
        """A caption that both worlds share is an instruction, and belongs to the second."""
        if not first.state and first.caption == second.caption:
            return Prompt(caption=UNEDITED), Prompt.of(second)
        return Prompt.of(first), Prompt.of(second)
