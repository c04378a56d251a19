"""Regions of state and action, cut by a regression tree so that blame gathers in a few of them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvalign.diagnostics.blame.game import Floats, Mask, Steps
from mvalign.diagnostics.blame.hybrid import Hybrid
from mvalign.diagnostics.blame.luck import standard_error
from mvalign.diagnostics.blame.snapshots import numbers, parts
from mvalign.errors import InputError
from mvalign.foreign import users_code

MOST_FEATURES = 64
LEAVES = 8
LEAST_GAIN = 0.05
"""Of the variance that the whole tree explains, the part that makes a cut worth keeping."""
EDGES = 33
"""The quantiles of a feature at which a random model's region may begin or end."""
LEAST_SHARE = 0.1
"""Of all the blame, the part that makes a region worth naming."""
STANDARD_ERRORS, MARGIN_ERRORS = 3, 2
"""By how many standard errors a random model's region must stand out, and its margins to stay part of it."""


@dataclass(frozen=True)
class Region:
    """A box of states and actions, and what the model's errors cost there."""

    where: dict[str, tuple[float, float]]
    """The features that set it apart, each with its least and greatest value."""
    bounds: dict[str, tuple[float, float]]
    """The same for every feature, over the steps taken there. Collect data inside these."""
    blame: float
    """Its part of the gap, as a mean over the episodes."""
    standard_error: float
    steps: int
    episodes: int

    def describe(self) -> str:
        conditions = []
        for name, (low, high) in self.where.items():
            first, last = f"{low:.4g}", f"{high:.4g}"
            conditions.append(f"{name} = {first}" if first == last else f"{name} from {first} to {last}")
        return " and ".join(conditions) or "everywhere"


class NoFeatures(Exception):
    """The observations are no short list of numbers. The message says what to do."""


def table(hybrids: Sequence[Hybrid]) -> tuple[list[str], Floats]:
    """The features' names, and their values before each logged step, shaped (step, feature)."""
    names: list[str] = []
    rows = []
    for hybrid in hybrids:
        for before, action in zip(hybrid.log, hybrid.actions, strict=False):
            row = _state(hybrid, before) | _named(action, "action")
            names = names or list(row)
            if list(row) != names:
                raise NoFeatures("The steps do not all have the same features.")
            rows.append(list(row.values()))
    values = np.array(rows, dtype=float)
    if not names or not np.isfinite(values).all():
        raise NoFeatures("The features are not all finite numbers.")
    return names, values


def find(names: Sequence[str], values: Floats, blame: Floats, episodes: Steps, *, is_random: bool) -> list[Region]:
    """The regions that matter, worst first. `blame` and `episodes` have an entry for each row of `values`.

    Luck cancels, so a random model's regions are cut by signed blame, and must stand out from their standard error.
    Any other model's are cut by its size, since errors of both signs call for data.
    """
    from sklearn.tree import DecisionTreeRegressor

    target, count = blame if is_random else np.abs(blame), int(episodes.max()) + 1
    smallest = min(count, max(1, np.count_nonzero(blame) // 4))
    tree = DecisionTreeRegressor(max_leaf_nodes=LEAVES, min_samples_leaf=smallest, random_state=0)
    scaled = target / np.abs(target).max()
    tree.fit(values, scaled)
    if not is_random:  # Without this, a stretch of even blame is cut into slivers.
        tree.set_params(ccp_alpha=LEAST_GAIN * float(tree.predict(values).var())).fit(values, scaled)
    leaves, paths = tree.apply(values), tree.decision_path(values)
    totals = np.bincount(leaves, target)
    regions = []
    for leaf in np.argsort(-np.abs(totals)):
        if abs(totals[leaf]) < LEAST_SHARE * np.abs(totals).sum():
            break
        rows = np.flatnonzero(leaves == leaf)
        cut = sorted({tree.tree_.feature[node] for node in paths[rows[0]].indices if node != leaf})
        if is_random:  # The tree spends its leaves on luck too, and so leaves innocent steps at a region's edges.
            for index in cut:
                rows = rows[_core(values[rows, index], blame[rows])]
        by_episode = np.bincount(episodes[rows], blame[rows], count)
        mean, error = float(by_episode.mean()), standard_error(by_episode)
        if is_random and abs(mean) < STANDARD_ERRORS * error:
            continue
        ranges = zip(values[rows].min(axis=0).tolist(), values[rows].max(axis=0).tolist(), strict=True)
        bounds = dict(zip(names, ranges, strict=True))
        where = {names[index]: bounds[names[index]] for index in cut}
        regions.append(Region(where, bounds, mean, error, len(rows), len(set(episodes[rows].tolist()))))
    return regions


def _core(values: Floats, blame: Floats) -> Mask:
    """The range of one feature in which blame stands out most from noise, less any margins that luck explains.

    Noise grows as the root of the steps. Luck has mean zero, so the variance of its sum is its sum of squares.
    """
    edges = np.unique(np.quantile(values, np.linspace(0, 1, EDGES), method="lower"))
    ranges = [(low <= values) & (values <= high) for low, high in itertools.combinations_with_replacement(edges, 2)]
    blame = blame * np.sign(blame.sum())
    widest = max(ranges, key=lambda inside: blame[inside].sum() / np.sqrt(inside.sum()))

    def leaves_only_luck(inside: Mask) -> bool:
        margins = blame[widest & ~inside]
        return bool(margins.sum() <= MARGIN_ERRORS * np.sqrt(np.sum(margins**2)))

    narrower = [inside for inside in ranges if widest[inside].all() and leaves_only_luck(inside)]
    return max(narrower, key=lambda inside: blame[inside].mean())


def _state(hybrid: Hybrid, transition: Any) -> dict[str, float]:
    if callable(hybrid.features):
        with users_code("features"):
            answer = hybrid.features(transition)
            if not isinstance(answer, Mapping):
                raise InputError(f"features must give a mapping from names to numbers, not a {type(answer).__name__}.")
            return {str(name): float(value) for name, value in answer.items()}
    found = _named(transition.observation, "observation")
    if hybrid.features is None:
        return found
    names = [str(name) for name in hybrid.features]
    if len(set(names)) != len(found) or len(names) != len(found):
        raise InputError(f"features needs a name of its own for each of an observation's {len(found)} numbers.")
    return dict(zip(names, found.values(), strict=True))


def _named(thing: Any, name: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for path, leaf in parts(thing, name).items():
        values = numbers(leaf)
        if values is None:
            continue
        if len(found) + len(values) > MOST_FEATURES:
            raise NoFeatures(f"An {name} has more than {MOST_FEATURES} numbers.")
        for index, value in enumerate(values.tolist()):
            found[path if len(values) == 1 else f"{path}[{index}]"] = value
    return found
