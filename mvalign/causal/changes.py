"""What differs between a world and its counterfactual, and why."""

from collections.abc import Collection
from dataclasses import dataclass

from mvalign.causal.model import CausalModel
from mvalign.causal.node import State, spelt


@dataclass(frozen=True)
class Change:
    variable: str
    before: str | float
    after: str | float
    causes: tuple[str, ...]
    """The parents that changed; none for a variable that was set."""

    @property
    def reason(self) -> str:
        return f"follows from {', '.join(self.causes)}" if self.causes else "set"


def changes(model: CausalModel, factual: State, counterfactual: State, do: Collection[str]) -> tuple[Change, ...]:
    """Causes before their effects."""
    changed = [name for name in model.order if factual[name] != counterfactual[name]]
    causes = {name: () if name in do else tuple(p for p in model[name].parents if p in changed) for name in changed}
    return tuple(Change(name, factual[name], counterfactual[name], causes[name]) for name in changed)


def oddities(model: CausalModel, factual: State, counterfactual: State, do: Collection[str]) -> tuple[str, ...]:
    """A note for each value that the rules would not produce, where it was set now or holds an effect back."""
    notes = []
    for name in model.order:
        parents = model[name].parents
        touched = any(factual[other] != counterfactual[other] for other in (name, *parents))
        if name in model.numbers:  # It always follows its parents, and its range has notes of its own.
            touched = touched and name in do and bool(parents)
        if touched and not model.allows(name, counterfactual):
            fate = "It is drawn all the same" if name in do else "It counts as set earlier, and stays"
            notes.append(f"The rules would not give {with_causes(model, name, counterfactual)}. {fate}.")
    return tuple(notes)


def with_causes(model: CausalModel, name: str, state: State) -> str:
    """Such as `is_wet=1 where weather=sun`."""
    own, *causes = (f"{member}={spelt(state[member])}" for member in (name, *model[name].parents))
    return f"{own} where {', '.join(causes)}" if causes else own
