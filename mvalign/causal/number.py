"""A continuous variable and its invertible mechanism. See docs/causal-models.md."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from mvalign.causal import spelling
from mvalign.causal.formula import Formula, Term
from mvalign.causal.node import Floats, Node, Worlds
from mvalign.errors import InputError

RAREST = 1e-4
"""A value with less of the noise than this beyond it is one that the mechanism would not produce."""
NORMAL = tuple(round(NormalDist().inv_cdf((place + 0.5) / 64), 4) for place in range(64))


class Link(NamedTuple):
    """Stretches what lies between two bounds over the whole line: a logit, a logarithm, or nothing at all."""

    low: float | None = None
    high: float | None = None

    def stretch(self, value: Floats) -> Floats:
        if self.low is None and self.high is None:
            return np.asarray(value, float)
        stretched = np.zeros(())
        if self.low is not None:
            stretched = stretched + np.log(value - self.low)
        if self.high is not None:
            stretched = stretched - np.log(self.high - value)
        return stretched

    def squeeze(self, stretched: Floats) -> Floats:
        """The inverse of `stretch`."""
        if self.low is not None and self.high is not None:
            return self.low + (self.high - self.low) * sigmoid(stretched)
        if self.low is not None:
            return self.low + np.exp(np.minimum(stretched, 300))
        if self.high is not None:
            return self.high - np.exp(np.minimum(-stretched, 300))
        return stretched

    def slope(self, value: Floats) -> Floats:
        """Of `stretch`."""
        if self.low is None and self.high is None:
            return np.ones_like(value, float)
        slope = np.zeros(())
        if self.low is not None:
            slope = slope + 1 / (value - self.low)
        if self.high is not None:
            slope = slope + 1 / (self.high - value)
        return slope


@dataclass(frozen=True, eq=False)
class Number(Node):
    """stretch(value) = centre(parents) + exp(log_spread(parents)) x residual, and the residual rises with the noise."""

    name: str
    range: tuple[float, float]
    """The least and the most that it is known to take. Networks scale it by these."""
    parents: tuple[str, ...] = ()
    link: Link = field(default_factory=Link)
    centre: Formula = field(default_factory=Formula)
    log_spread: Formula = field(default_factory=Formula)
    residuals: tuple[float, ...] = NORMAL
    """Quantiles: of n, the i-th has (i + 0.5) / n of the noise below it. Beyond them the tails are exponential."""
    fixed: float | None = None
    """Its value, if it is set."""

    values = ()
    aliases = MappingProxyType({})
    edges = ()

    def __post_init__(self) -> None:
        (least, most), (low, high) = self.range, self._limits
        numbers = [least, most, *self.residuals, *self.centre.weights, *self.log_spread.weights]
        problems = [
            ("has a number that is not finite", not np.isfinite(numbers).all()),
            ("needs a range of two rising numbers", not least < most),
            ("needs a range inside its bounds", not low <= least <= most <= high),
            ("has a parent twice", len(set(self.parents)) != len(self.parents)),
            ("needs two or more residuals, rising", len(self.residuals) < 2 or (np.diff(self.residuals) <= 0).any()),
        ]
        for problem, found in problems:
            if found:
                raise InputError(f"The variable {self.name} {problem}.")

    @property
    def span(self) -> float:
        return self.range[1] - self.range[0]

    @property
    def terms(self) -> list[Term]:
        return [*self.centre.terms, *self.log_spread.terms]

    def forward(self, parents: Worlds, noise: Floats) -> Floats:
        if self.fixed is not None:
            return np.full_like(noise, self.fixed)
        noise = np.clip(noise, 1e-16, 1 - 1e-16)
        return self._value(parents, _along(np.log(noise) - np.log1p(-noise), self._odds, self.residuals)[0])

    def abduct(self, worlds: Worlds) -> tuple[Floats, Floats]:
        noise = sigmoid(_along(self._residual(worlds), self.residuals, self._odds)[0])
        return noise, noise

    def density(self, worlds: Worlds) -> Floats:
        odds, slope = _along(self._residual(worlds), self.residuals, self._odds)
        value, (low, high) = worlds[self.name], self._limits
        stretch = self.link.slope(self._inside(value)) * np.exp(-self.log_spread(worlds))
        return sigmoid(odds) * sigmoid(-odds) * slope * stretch * ((low <= value) & (value <= high))

    def allows(self, world: Worlds) -> bool:
        return bool(RAREST < self.abduct(world)[0] < 1 - RAREST)

    def outcomes(self, factual: Worlds, other: Worlds) -> dict[float, float]:
        if all(factual[parent] == other[parent] for parent in self.parents):
            return {factual[self.name]: 1.0}
        return {float(self._value(other, self._residual(factual))): 1.0}

    def constant(self, value: float) -> "Number":
        return Number(self.name, self.range, fixed=value)

    def resolve(self, given: object) -> float:
        text = str(given).strip(spelling.BLANKS)
        number = spelling.number(text)
        if number is None or not math.isfinite(float(number)):
            raise InputError(
                f"{self.name} is a number, such as {self.rounded(sum(self.range) / 2)}, not {text[:40]!r}."
            )
        return float(number)

    def encode(self, value: float) -> float:
        return value

    def decode(self, code: float) -> float:
        return float(code)

    def rounded(self, value: float, digits: int = 3) -> float:
        """To about a part in 10 ** `digits` of the range."""
        return round(float(value), digits - math.floor(math.log10(self.span)))

    def scaled(self, value: Floats | float) -> Floats:
        """The range as -1 to 1."""
        return 2 * (np.asarray(value) - self.range[0]) / self.span - 1

    def unscaled(self, scaled: Floats | float) -> Floats:
        return self.range[0] + (np.asarray(scaled) + 1) / 2 * self.span

    def _residual(self, worlds: Worlds) -> Floats:
        stretched = self.link.stretch(self._inside(worlds[self.name]))
        return (stretched - self.centre(worlds)) * np.exp(-self.log_spread(worlds))

    def _value(self, parents: Worlds, residual: Floats) -> Floats:
        return self.link.squeeze(self.centre(parents) + np.exp(self.log_spread(parents)) * residual)

    def _inside(self, value: Floats) -> Floats:
        """A value on or past a bound has no residual. It counts as the nearest one of the range."""
        (low, high), (least, most), hair = self._limits, self.range, 1e-6 * self.span
        value = np.where(value > low, value, max(least, low + hair))
        return np.where(value < high, value, min(most, high - hair))

    @cached_property
    def _limits(self) -> tuple[float, float]:
        low, high = self.link
        return -math.inf if low is None else low, math.inf if high is None else high

    @cached_property
    def _odds(self) -> tuple[float, ...]:
        """The log odds of the noise at each of the residuals."""
        count = len(self.residuals)
        return tuple(math.log((place + 0.5) / (count - place - 0.5)) for place in range(count))


def sigmoid(odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -odds))


def _along(x: Floats, xs: tuple[float, ...], ys: tuple[float, ...]) -> tuple[Floats, Floats]:
    """The height and slope of the line through these points, which goes on straight at both ends."""
    across, up = np.array(xs), np.array(ys)
    piece = np.clip(np.searchsorted(across, x) - 1, 0, len(across) - 2)
    slope = (np.diff(up) / np.diff(across))[piece]
    return up[piece] + slope * (x - across[piece]), slope
