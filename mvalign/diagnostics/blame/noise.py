"""What kind of noise stands between a model and reality. It decides how a gap is tested and explained."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mvalign.diagnostics.blame.dynamics import Transition
from mvalign.diagnostics.blame.episode import Episode
from mvalign.diagnostics.blame.game import Steps
from mvalign.diagnostics.blame.snapshots import numbers, parts, same

ERRORS_PROBED, DRAWS_PER_ERROR = 16, 64
STEPS_PROBED, DRAWS_PER_STEP = 64, 16
EPISODES_PROBED = 32
COINCIDENCE = 0.01


def kind(episode: Episode) -> str:
    """Whether the model's noise is "none", "shared" with reality, or "independent" of it.

    It shares reality's noise if it retraces the log more often than chance would, and errs only in ways that no
    other noise would mend. A right model that merely spends its draws differently fails one test or the other.
    """
    everywhere = np.ones(episode.horizon, dtype=bool)
    usual = episode(everywhere)  # The model may draw only off the log.
    if not episode.model.draws_noise:
        return "none"
    if not episode.errors:
        return "shared"
    is_random = False
    for step in _sample(list(episode.errors), ERRORS_PROBED):
        predictions = _redraw(episode, step, DRAWS_PER_ERROR)
        if not all(same(prediction, episode.errors[step]) for prediction in predictions):
            is_random = True
            if not _is_out_of_reach(episode.log[step + 1], predictions):
                return "independent"
    chance = 1.0
    for step in _sample([step for step in range(len(episode.actions)) if step not in episode.errors], STEPS_PROBED):
        hits = sum(same(prediction, episode.log[step + 1]) for prediction in _redraw(episode, step, DRAWS_PER_STEP))
        chance *= (hits + 1) / (DRAWS_PER_STEP + 1)
        if chance < COINCIDENCE:
            return "shared"
    if is_random or chance < 1 or any(episode(everywhere, draw) != usual for draw in range(EPISODES_PROBED)):
        return "independent"
    return "none"


def largest_errors(episode: Episode) -> Steps:
    """The steps that the model misses, first those where some number is furthest off for that number."""
    steps = episode.disagreements
    misses: dict[str, dict[int, Any]] = {}
    for row, step in enumerate(steps.tolist()):
        predicted, logged = (parts(side[1:3]) for side in (episode.errors[step], episode.log[step + 1]))
        for name, leaf in logged.items():
            real, model = numbers(leaf), numbers(predicted.get(name))
            if real is not None and model is not None and real.shape == model.shape:
                miss = np.nan_to_num(np.abs(real - model))
                misses.setdefault(name, {})[row] = miss if len(miss) <= 64 else miss.mean(keepdims=True)
    scores = np.zeros(len(steps))
    for by_row in misses.values():
        if len({miss.shape for miss in by_row.values()}) == 1:
            table, rows = np.array(list(by_row.values())), list(by_row)
            relative = table / np.maximum(table.mean(axis=0), 1e-300)
            scores[rows] = np.maximum(scores[rows], relative.max(axis=1, initial=0))
    return steps[np.argsort(-scores, kind="stable")]


def _sample(steps: list[int], count: int) -> list[int]:
    return np.random.default_rng(0).permutation(steps)[:count].tolist()


def _redraw(episode: Episode, step: int, draws: int) -> list[Transition]:
    state, action = episode.log[step].state, episode.actions[step]
    return [episode.model.redrawn(draw)(state, action, step) for draw in range(draws)]


def _is_out_of_reach(logged: Transition, predictions: Sequence[Transition]) -> bool:
    """Whether some part of what happened lies outside the predictions by more than their whole range."""
    drawn = [parts(prediction) for prediction in predictions]
    for name, leaf in parts(logged).items():
        leaves = [one.get(name) for one in drawn]
        if any(same(leaf, other) for other in leaves):
            continue
        if all(same(leaves[0], other) for other in leaves):
            return True
        real, rows = numbers(leaf), [numbers(other) for other in leaves]
        if real is not None and all(row is not None and row.shape == real.shape for row in rows):
            table = np.array(rows)
            low, high = table.min(axis=0), table.max(axis=0)
            if np.any((real < 2 * low - high) | (real > 2 * high - low)):
                return True
    return False
