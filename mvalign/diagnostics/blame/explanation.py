"""Blame for a model that is random, or errs at every step: test the gap first, and only then explain it."""

import dataclasses
from typing import Any

from mvalign import terminal
from mvalign.diagnostics.blame import luck, noise
from mvalign.diagnostics.blame.attribution import Attribution, attribute
from mvalign.diagnostics.blame.episode import Episode
from mvalign.diagnostics.blame.game import Mask, Mean

SAMPLES = 64
"""The coalitions that value a random model's repair. Each costs an episode for every draw."""


def explain(
    episode: Episode, method: str, draws: int | None, tolerance: float | None = None, **options: Any
) -> Attribution:
    """Blame in expectation over `draws` of the model's noise, or with None for a model that has none of its own."""
    with terminal.progress(show=options.get("progress", True)) as bar:
        bar.add_task("Testing the gap", total=None)
        found = luck.of_rough_model(episode) if draws is None else luck.of_random_model(episode, draws)
    gap = episode.real_return - found.model
    is_luck = found.p_value is not None and found.p_value > luck.LEVEL
    is_small = abs(gap) <= (found.tolerance if tolerance is None else tolerance)
    if tolerance is None:
        tolerance = found.tolerance if is_luck or is_small else max(found.tolerance, luck.SHARE_OF_GAP * abs(gap))

    def value(mask: Mask) -> float:
        if draws is None:
            return episode.total(mask)
        mean = episode.expected(mask, draws)
        if mask.all():  # The test has estimated this one from more draws.
            return Mean.of(mean.draws - mean + found.model)
        return mean

    if is_luck or is_small:
        result = Attribution(
            phi={},
            rollouts=0,
            unexplained=gap,
            real=episode.real_return,
            model=found.model,
            horizon=episode.horizon,
            method=method,
        )
    else:
        if "candidates" not in options:
            options["candidates"] = noise.largest_errors(episode)
        if draws is not None and method == "repair":
            options.setdefault("samples", SAMPLES)
        result = attribute(value, episode.horizon, method, tolerance=tolerance, **options)
    return dataclasses.replace(
        result,
        exact=result.exact and draws is None,
        notes=(_finding(found, gap, tolerance, is_luck, is_small), *result.notes),
        significant=not (is_luck or is_small),
        tolerance=tolerance,
        p_value=found.p_value,
        gap_error=found.gap_error,
        draws=draws,
        test_rollouts=found.rollouts,
    )


def _finding(found: luck.Luck, gap: float, tolerance: float, is_luck: bool, is_small: bool) -> str:
    if found.p_value is None:
        cause = "The model errs a little at nearly every step"
    else:
        test = f"p = {found.p_value:.2g} over {found.rollouts} of its episodes"
        if is_luck:
            return (
                f"The model is random, and a gap of {gap:.4g} is within its luck ({test}). "
                "More episodes can show a smaller fault."
            )
        cause = f"The model is random, and the gap is more than its luck ({test})"
    if is_small:
        return (
            f"{cause}. The gap of {gap:.4g} is within the tolerance of {tolerance:.4g}. "
            "To explain it anyway, ask for the method repair with a lower one."
        )
    return f"{cause}. Returns within {tolerance:.4g} of each other count as equal."
