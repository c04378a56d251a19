"""A gap between two returns, and whether it is worth explaining: what one episode and many have in common."""

from dataclasses import dataclass

LEVEL = 0.01
"""The chance that a right model is blamed."""


@dataclass(kw_only=True)
class Gap:
    real: float
    model: float
    horizon: int
    tolerance: float = 0.0
    p_value: float | None = None
    """The chance that a random model that is right leaves such a gap."""
    gap_error: float = 0.0
    """The standard error of the gap: over the draws of the model's noise, or over pooled episodes."""
    significant: bool = True
    """Whether the gap is more than luck and more than the tolerance."""
    notes: tuple[str, ...] = ()
    """What a reader should know before trusting the answer."""

    @property
    def gap(self) -> float:
        """The real return less the model's."""
        return self.real - self.model

    @property
    def is_luck(self) -> bool:
        return self.p_value is not None and self.p_value > LEVEL

    def judge(self, size: float) -> None:
        """Decide whether a gap of this size is significant, and note why."""
        is_rounding = size <= 1e-12 * max(abs(self.real), abs(self.model))
        self.significant = not (is_rounding or self.is_luck or size <= self.tolerance)
        if self.p_value is not None:
            luck = f"{'within' if self.is_luck else 'more than'} its luck (p = {self.p_value:.2g})"
            self.notes += (f"The model is random, and the gap is {luck}.",)
        if self.is_luck:
            self.notes += ("Pooling more episodes can show a fault that luck hides.",)
        elif is_rounding:
            self.notes += ("There is no gap to explain. The model may still err in ways that cost nothing, or cancel.",)
        elif not self.significant:
            advice = "To explain it anyway, give a lower one."
            self.notes += (f"A gap of size {size:.4g} is within the tolerance of {self.tolerance:.4g}. {advice}",)
