"""A continuous variable and its invertible mechanism. See docs/causal-models.md."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from mvalign.causal import spelling
from mvalign.causal.formula import Formula
from mvalign.causal.node import Floats, Worlds, refuse
from mvalign.errors import InputError

RAREST = 1e-4
"""A value with less of the noise than this beyond it is one that the mechanism would not produce."""
NORMAL = tuple(round(NormalDist().inv_cdf((place + 0.5) / 64), 4) for place in range(64))


class Link(NamedTuple):
    """Stretches what lies between two bounds over the whole line: a logit, a logarithm, or nothing at all."""

    low: float | None = None
    high: float | None = None

    def stretch(self, value: Floats) -> Floats:
        return np.sum([sign * np.log(gap) for sign, gap in self._gaps(value)], 0) if self != Link() else value

    def slope(self, value: Floats) -> Floats:
        """Of `stretch`."""
        return np.sum([1 / gap for _, gap in self._gaps(value)], 0) if self != Link() else np.ones_like(value, float)

    def _gaps(self, value: Floats) -> list[tuple[int, Any]]:
        """The distance from each bound, with the side on which the value lies."""
        return [(sign, sign * (value - bound)) for sign, bound in zip((1, -1), self, strict=True) if bound is not None]

    def squeeze(self, stretched: Floats) -> Floats:
        """The inverse of `stretch`."""
        if self.low is not None and self.high is not None:
            return self.low + (self.high - self.low) * sigmoid(stretched)
        if self.low is not None:
            return self.low + np.exp(np.minimum(stretched, 300))
        if self.high is not None:
            return self.high - np.exp(np.minimum(-stretched, 300))
        return stretched


@dataclass(frozen=True, eq=False)
class Number:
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
    accuracy: tuple[float, float] = (1.0, 1.0)
    """The chance that a counterfactual is close to the truth: one that keeps the factual value, and any other."""

    values = ()
    aliases = MappingProxyType[str, str]({})
    edges = ()

    def __post_init__(self) -> None:
        (least, most), (low, high) = self.range, self._limits
        numbers = [least, most, *self.residuals, *self.centre.weights, *self.log_spread.weights]
        problems = {
            "has a number that is not finite": not np.isfinite(numbers).all(),
            "needs a range of two rising numbers": not least < most,
            "needs a range inside its bounds": not low <= least <= most <= high,
            "needs two or more residuals, rising": len(self.residuals) < 2 or (np.diff(self.residuals) <= 0).any(),
            "needs an accuracy above 0, and at most 1": not all(0 < chance <= 1 for chance in self.accuracy),
        }
        refuse(self.name, problems)

    @property
    def span(self) -> float:
        return self.range[1] - self.range[0]

    def forward(self, parents: Worlds, noise: Floats) -> Floats:
        if self.fixed is not None:
            return np.full_like(noise, self.fixed)
        noise = np.clip(noise, 1e-16, 1 - 1e-16)
        return self._value(parents, _along(np.log(noise) - np.log1p(-noise), self._odds, self.residuals)[0])

    def abduct(self, worlds: Worlds) -> tuple[Floats, Floats]:
        noise = sigmoid(_along(self.residual(worlds), self.residuals, self._odds)[0])
        return noise, noise

    def density(self, worlds: Worlds) -> Floats:
        odds, slope = _along(self.residual(worlds), self.residuals, self._odds)
        value, (low, high) = worlds[self.name], self._limits
        stretch = self.link.slope(self._inside(value)) * np.exp(-self.log_spread(worlds))
        return sigmoid(odds) * sigmoid(-odds) * slope * stretch * ((low <= value) & (value <= high))

    def allows(self, world: Worlds) -> bool:
        return bool(RAREST < self.abduct(world)[0] < 1 - RAREST)

    def predict(self, factual: Worlds, other: Worlds) -> Floats:
        """Its value under `other` parents and the factual residual. Where they make no difference, it stays exactly."""
        residual = self.residual(factual)
        found = self._value(other, residual)
        stays = np.abs(found - self._value(factual, residual)) <= 1e-9 * self.span
        return np.where(stays, factual[self.name], found.round(self._places(11)))

    def outcomes(self, factual: Worlds, other: Worlds) -> tuple[Floats, Floats]:
        """The numbers that one factual world could lead to, and their (other worlds..., numbers) chances."""
        found = self.predict(factual, other)
        moved = sum(factual[parent] != other[parent] for parent in self.parents)
        chance = np.where(moved, np.where(found == factual[self.name], *self.accuracy), 1)
        return np.unique(found), chance[..., None] * (found[..., None] == np.unique(found))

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

    def encode(self, value: Any) -> float:
        return value

    def decode(self, code: float) -> float:
        return float(code)

    def rounded(self, value: float, digits: int = 3) -> float:
        """To about a part in 10 ** `digits` of the range."""
        return round(float(value), self._places(digits))

    def scaled(self, value: Floats | float) -> Floats:
        """The range as -1 to 1."""
        return 2 * (np.asarray(value) - self.range[0]) / self.span - 1

    def unscaled(self, scaled: Floats | float) -> Floats:
        return self.range[0] + (np.asarray(scaled) + 1) / 2 * self.span

    def _places(self, digits: int) -> int:
        return digits - math.floor(math.log10(self.span))

    def residual(self, worlds: Worlds) -> Floats:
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
