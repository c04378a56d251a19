"""Causal statements as data: given this, had that been set, then this would, could or could not have held."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from mvalign.errors import unknown

Event = Mapping[str, tuple[str, ...]]
"""Holds where each variable has one of its listed values."""

Claim = Literal["always", "possibly", "never"]


@dataclass(frozen=True)
class Statement:
    """P(`then`, in the world where `do` | `given`, in the factual world) is 1, is above 0, or is 0."""

    name: str
    mechanic: str
    text: str
    given: Event
    do: Mapping[str, str]
    then: Event
    claim: Claim

    def __post_init__(self) -> None:
        if self.claim not in get_args(Claim):
            raise unknown(f"claim of the statement {self.name}", self.claim, get_args(Claim))

    def allows(self, probability: float) -> bool:
        """Whether this probability of `then` bears the claim out."""
        return {"always": probability > 1 - 1e-9, "possibly": probability > 0, "never": probability == 0}[self.claim]


def occurs(event: Event, state: Mapping[str, str]) -> bool:
    return all(state[name] in values for name, values in event.items())
