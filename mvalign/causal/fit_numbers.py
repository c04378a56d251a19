"""Fitting the mechanisms that have a number in them, by penalised likelihood. See docs/causal-models.md."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from mvalign.causal.formula import Formula
from mvalign.causal.node import Floats
from mvalign.causal.number import Link, Number
from mvalign.causal.regression import Regression

FEWEST_FOR_SHAPE = 40
"""With fewer rows, a number gets no bounds and one spread."""
QUANTILES = 64
EXACT = 1e-3
"""Residuals below this share of the deviation are rounding, whose pattern means nothing."""
CLOSE = 0.02
"""A counterfactual counts as right within this share of the range."""
RIDGE = 1e-3
MARGINS = -9.0, 1.0
"""The log of a bound's distance from the range, in spans."""


class _Fit(NamedTuple):
    link: Link
    centre: Formula
    log_spread: Formula
    residuals: Floats
    cost: float
    """The negative log likelihood of a row, with a price on each parameter."""


def fit_number(name: str, values: Floats, span: tuple[float, float], regression: Regression) -> Number:
    """`span` covers the values, and those that were set."""
    if not regression.parents:
        margin = (span[1] - span[0]) / max(len(values), 10)
        link = Link(span[0] - margin, span[1] + margin)
        return Number(name, span, link=link, residuals=_quantiles(link.stretch(values)))
    values = _dithered(values, span)
    fits = [_fit(regression, values, Link())]
    exact = np.std(values - fits[0].centre(regression.parents)) <= EXACT * np.std(values)
    if len(values) >= FEWEST_FOR_SHAPE and not exact:
        fits += [_fit(regression, values, link) for link in _links(regression, values, span)]
    link, centre, log_spread, residuals, _ = min(fits, key=lambda fit: fit.cost)
    return Number(name, span, tuple(regression.parents), link, centre, log_spread, _quantiles(residuals))


def refit_to_pairs(number: Number, values: Floats, regression: Regression, pairs: int) -> Number:
    """The mechanism that best predicts each pair's second world from its first. The pairs are the first rows."""
    worlds = {**regression.parents, number.name: values}
    first, second = ({name: column[side : 2 * pairs : 2] for name, column in worlds.items()} for side in (0, 1))

    def errors(number: Number) -> Floats:
        return np.abs(number.predict(first, second) - second[number.name]) / number.span

    def cost(number: Number) -> float:
        terms = len(number.centre.terms) + len(number.log_spread.terms)
        return pairs * math.log(np.mean(errors(number)) + 1e-8) + terms * math.log(pairs) / 2

    links = dict.fromkeys([Link(), number.link, Link(0.0 if number.range[0] > 0 else None)])  # The last is for factors.
    centres = {link: _centre_of_pairs(regression, link.stretch(values), pairs) for link in links}
    best = min(
        number, *(replace(number, link=link, centre=centres[link], log_spread=Formula()) for link in links), key=cost
    )
    close, stays = errors(best) <= CLOSE, best.predict(first, second) == first[number.name]
    keeping, moving = (float(close[kind].sum() + 0.5) / (kind.sum().item() + 0.5) for kind in (stays, ~stays))
    residuals = best.residual(worlds | {number.name: _dithered(values, number.range)})
    return replace(best, residuals=_quantiles(residuals), accuracy=(keeping, moving))


def _centre_of_pairs(regression: Regression, stretched: Floats, pairs: int) -> Formula:
    """From the difference within each pair. The noise cancels there, so a shift is found exactly."""
    first, second = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    signs = (-1) ** np.arange(pairs)  # Either world may come first, so the constant explains nothing.
    steps = (regression.columns[second] - regression.columns[first]) * signs[:, None]
    shifts = (stretched[second] - stretched[first]) * signs
    moving = replace(regression, columns=steps).choose(shifts[:, None])[1:]
    weights = np.linalg.lstsq(steps[:, moving], shifts)[0]
    rest = stretched - regression.columns[:, moving] @ weights
    # What no pair varies is learned from the differences between pairs.
    still = replace(regression, columns=regression.columns * ~steps.any(0)).choose(rest[:, None])
    return regression.formula(still + moving, np.append(regression.fit(still, rest).weights, weights))


def fit_odds(codes: np.ndarray, count: int, regression: Regression) -> Formula:
    """Multinomial logistic regression. The ridge is slight, so that a threshold that always held stays sharp."""
    hits = np.eye(count)[codes]
    straight = [place for place, term in enumerate(regression.terms) if term.times and term.degree == 1]
    chosen = [0, *(place for place in straight if np.ptp(regression.columns[:, place]))]
    weights, odds = _logistic(regression, chosen, hits)
    while len(codes) >= FEWEST_FOR_SHAPE:
        chances = special.softmax(odds, 1)
        further = list(dict.fromkeys(chosen + regression.choose(hits - chances)))
        richer, better = _logistic(regression, further, hits)
        gain = np.sum(hits * (special.log_softmax(better, 1) - special.log_softmax(odds, 1)))
        if gain <= (len(further) - len(chosen)) * (count - 1) * math.log(len(codes)) / 2 + 1:
            break
        chosen, weights, odds = further, richer, better
    return regression.formula(chosen, weights)


def _logistic(regression: Regression, chosen: list[int], hits: Floats) -> tuple[Floats, Floats]:
    """The terms' weights, and each row's log odds."""
    columns, restore = regression.standardised(chosen)

    def cost(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(len(chosen), -1)
        logs = special.log_softmax(columns @ weights, 1)
        gradient = columns.T @ (np.exp(logs) - hits) + RIDGE * weights
        return RIDGE / 2 * flat @ flat - np.sum(hits * logs), gradient.ravel()

    start = np.zeros(len(chosen) * hits.shape[1])
    weights = optimize.minimize(cost, start, jac=True, method="L-BFGS-B").x.reshape(len(chosen), -1)
    return restore @ weights, columns @ weights


def _fit(regression: Regression, values: Floats, link: Link) -> _Fit:
    parents, stretched = regression.parents, link.stretch(values)
    centre = regression.fit(regression.choose(stretched[:, None]), stretched)
    errors, log_spread = stretched - centre(parents), Formula()
    if len(values) >= FEWEST_FOR_SHAPE and np.std(errors) > EXACT * np.std(stretched):
        for _ in range(2):
            log_spread = _log_spread(regression, errors)
            if not log_spread.terms:
                break
            weights = np.exp(-2 * log_spread(parents))
            centre = regression.fit(regression.choose(stretched[:, None], weights), stretched, weights)
            errors = stretched - centre(parents)
    residuals = errors * np.exp(-log_spread(parents))
    parameters = len(centre.terms) + len(log_spread.terms[1:]) + 2 * sum(bound is not None for bound in link)
    cost = _entropy(residuals) + np.mean(log_spread(parents)) - np.mean(np.log(link.slope(values)))
    return _Fit(link, centre, log_spread, residuals, cost + parameters * math.log(len(values)) / len(values))


def _log_spread(regression: Regression, errors: Floats) -> Formula:
    """A gamma regression of the errors' size, which is right for noise of any shape. No terms if it is the same."""
    sizes = np.abs(errors) + 1e-3 * np.mean(np.abs(errors))
    chosen = regression.choose(np.log(sizes + 0.2 * np.median(sizes))[:, None])
    if len(chosen) == 1:
        return Formula()
    formula = regression.fit(chosen, np.log(sizes))
    for _ in range(8):
        logs = formula(regression.parents)
        formula = regression.fit(chosen, logs + np.minimum(sizes * np.exp(-logs), 10) - 1)
    return formula


def _links(regression: Regression, values: Floats, span: tuple[float, float]) -> Iterator[Link]:
    """With a lower bound, an upper one, and both: each placed where it leaves the least entropy."""
    single = [place for place, term in enumerate(regression.terms) if term.degree <= 1]
    chosen = list(dict.fromkeys([*regression.choose(values[:, None]), *single]))
    directions, sizes, _ = np.linalg.svd(regression.standardised(chosen)[0], full_matrices=False)
    basis = directions[:, sizes > 1e-7 * sizes[0]]
    if basis.shape[1] > len(values) / 4:
        return

    def link_of(margins: Floats, sides: tuple[bool, bool]) -> Link:
        distances = (span[1] - span[0]) * np.exp(margins)
        return Link(
            float(span[0] - distances[0]) if sides[0] else None, float(span[1] + distances[-1]) if sides[1] else None
        )

    def cost(margins: Floats, sides: tuple[bool, bool]) -> float:
        link = link_of(margins, sides)
        stretched = link.stretch(values)
        return _entropy(stretched - basis @ (basis.T @ stretched)) - float(np.mean(np.log(link.slope(values))))

    for sides in (True, False), (False, True), (True, True):
        start = np.full(sum(sides), -4.0)
        options = {"initial_simplex": np.vstack([start, start + 2 * np.eye(len(start))]), "xatol": 0.02, "fatol": 1e-4}
        found = optimize.minimize(cost, start, (sides,), "Nelder-Mead", bounds=[MARGINS] * len(start), options=options)
        yield link_of(found.x, sides)


def _entropy(residuals: Floats) -> float:
    """Ebrahimi's estimate, from the spacings. SciPy's takes longer to import than a fit takes to run."""
    count = len(residuals)
    apart = np.sort(residuals) + 1e-9 * (np.std(residuals) + 1e-30) * np.linspace(0, 1, count)
    low, high = (np.clip(np.arange(count) + side * round(math.sqrt(count)), 0, count - 1) for side in (-1, 1))
    return float(np.mean(np.log(count * (apart[high] - apart[low]) / (high - low)))) if count >= 5 else 0.0


def _dithered(values: Floats, span: tuple[float, float]) -> Floats:
    """Many ties, such as ages in whole years, would look like no noise at all. This undoes the rounding."""
    distinct = np.unique(values)
    if not 1 < len(distinct) < len(values) / 2:
        return values
    blurred = values + np.diff(distinct).min() * (np.random.default_rng(0).random(len(values)) - 0.5)
    blurred = span[0] + np.abs(blurred - span[0])
    return span[1] - np.abs(span[1] - blurred)


def _quantiles(residuals: Floats) -> tuple[float, ...]:
    count = min(QUANTILES, max(2, round(math.sqrt(len(residuals)))))
    found = np.quantile(residuals, (np.arange(count) + 0.5) / count)
    step = 1e-6 * np.ptp(found) + 1e-12 * (1 + np.abs(found).max())
    return tuple((found + step * (np.arange(count) - (count - 1) / 2)).tolist())
