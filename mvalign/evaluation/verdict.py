"""What the scores come to, in plain words. Only a paired interval that excludes zero puts an editor ahead."""

from collections.abc import Iterator, Mapping
from typing import Any

from mvalign.errors import counted
from mvalign.evaluation.baselines import BASELINES
from mvalign.evaluation.contenders import COPY, ORACLE, TRUTH
from mvalign.evaluation.estimates import AHEAD, BEHIND, FEWEST_TO_COMPARE, TOO_FEW, UNCLEAR
from mvalign.evaluation.figures import gap, percent, rounded, span
from mvalign.evaluation.judge import FULL_STEPS
from mvalign.evaluation.metrics import Metrics
from mvalign.evaluation.scoring import END_TO_END, READ, TOLD
from mvalign.reading.interpretation import NEAR

FEWEST_OF_A_VARIABLE = 5
NO_TRUTH = "There is no verdict, as this data has no visible true change to compare an edit with."
MODE_NAMES = {END_TO_END: "end to end", READ: "read", TOLD: "told"}
STANDINGS = {AHEAD: "ahead of", UNCLEAR: "not clearly different from", BEHIND: "behind"}


def editors(metrics: Metrics) -> list[str]:
    return [name for name in metrics["scores"] if name != COPY]


def headline_mode(metrics: Metrics, *names: str) -> str:
    """End to end, as users edit, if all these editors can read a picture."""
    return END_TO_END if metrics["comparisons"][END_TO_END].keys() >= {*names} else TOLD


def section(metrics: Metrics, mode: str) -> Metrics:
    """That which holds the `scores` and `intervals` of this mode."""
    return metrics if mode == TOLD else metrics["modes"][mode]


def visible_edits(metrics: Metrics, name: str) -> tuple[int, str]:
    """Their count, and what they may be called."""
    data = metrics["data"]
    return data["edits"] - data["invisible"], "unseen edit" if name in data["unseen_by"] else "edit"


def verdicts(metrics: Metrics) -> list[str]:
    """A paragraph for each editor."""
    if metrics["scores"][COPY]["psnr"] is not None:
        return [" ".join(_against_truth(metrics, name)) for name in editors(metrics)]
    copied = metrics["scores"][COPY]["effectiveness"]
    if copied is None:
        return [NO_TRUTH]
    return [
        f"With no truth to compare, a judge sees what was set in {percent(metrics['scores'][name]['effectiveness'])} "
        f"of the edits by {name}, and in {percent(copied)} of the untouched pictures."
        for name in editors(metrics)
    ]


def _against_truth(metrics: Metrics, name: str) -> Iterator[str]:
    if metrics["scores"][name]["unedited"] == 1:
        pictures = "its picture" if metrics["data"]["edits"] == 1 else f"all {metrics['data']['edits']:,} pictures"
        yield f"Told both states, {name} returns {pictures} unchanged, so it is no better than doing nothing."
        return
    mode = headline_mode(metrics, name)
    yield from _quality(metrics, name, mode)
    compared = metrics["comparisons"][mode][name]
    copy = compared[COPY]["psnr"]
    if copy["finding"] == TOO_FEW:
        yield f"These are too few to compare it with anything, which takes {FEWEST_TO_COMPARE} contrasts."
        return
    yield f"In dB, {name} is {STANDINGS[copy['finding']]} doing nothing: {gap('psnr', copy)}."

    baselines = {other: compared[other] for other in BASELINES if other in compared}
    unbeaten = {other: found for other, found in baselines.items() if found["psnr"]["finding"] != AHEAD}
    if unbeaten:
        yield f"Of the baselines, which learn nothing, it is {_standing(unbeaten)}."
    elif baselines and copy["finding"] == AHEAD:
        yield "It is ahead of every baseline."

    shared = headline_mode(metrics, *editors(metrics))
    rivals = {other: metrics["comparisons"][shared][name][other] for other in editors(metrics) if other != name}
    if rivals:
        yield f"Of the other editors, {MODE_NAMES[shared]}, it is {_standing(rivals)}."
    yield from _weakest(metrics["by_variable"][name])


def _quality(metrics: Metrics, name: str, mode: str) -> Iterator[str]:
    everyone = section(metrics, mode)["scores"]
    scores, seeds = everyone[name], [seed["psnr"] for seed in metrics["seeds"][mode][name]]
    yield (
        f"{'Told both states' if mode == TOLD else 'End to end'}, on {counted(*visible_edits(metrics, name))}, "
        f"{name} draws the change in {percent(scores['landed'])} and is flawless in {percent(scores['flawless'])}."
    )
    kept = "" if scores["kept"] is None else f", and keeps {percent(scores['kept'], 'kept')} of the other pixels"
    yield f"It scores {rounded('psnr', scores['psnr'])} dB{kept}."
    if len(seeds) > 1:
        yield f"These are means over {len(seeds)} seeds, which score from {span('psnr', [min(seeds), max(seeds)])} dB."
    if ORACLE in everyone and everyone[ORACLE]["landed"] < 1:
        yield f"For scale, the likeliest outcome, drawn perfectly, lands in {percent(everyone[ORACLE]['landed'])}."


def _standing(compared: Mapping[str, Any]) -> str:
    """Such as `ahead of a and b; behind c`."""
    clauses = []
    for finding, words in STANDINGS.items():
        others = [other for other, found in compared.items() if found["psnr"]["finding"] == finding]
        if others:
            clauses.append(f"{words} {' and '.join(others)}")
    return "; ".join(clauses)


def _weakest(groups: Mapping[str, Any]) -> Iterator[str]:
    landed = {name: found["landed"] for name, found in groups.items() if found["edits"] >= FEWEST_OF_A_VARIABLE}
    if len(set(landed.values())) > 1:
        name = min(landed, key=landed.__getitem__)
        yield (
            f"Told, no variable with {FEWEST_OF_A_VARIABLE} or more edits lands less often than {name}: "
            f"{percent(landed[name])} of {groups[name]['edits']:,}."
        )


def accuracies(metrics: Metrics) -> Iterator[str]:
    """Of the readers and the judge."""
    for name, reader in metrics["readers"].items():
        yield f"The reader of {name} gets {percent(reader['accuracy'])} of the values right."
    if not (judge := metrics["judge"]):
        return
    pictures = counted(judge["pictures"], "true picture")
    yield f"On {pictures} the judge reads {percent(judge['accuracy'])} of the values right."
    if judge["mae"]:
        errors = ", ".join(f"{number} by {error:.3g}" for number, error in judge["mae"].items())
        yield f"A number is right within {NEAR:.0%} of its range; on average it misses {errors}."
    if judge["accuracy"] == 1:
        return
    name, least = min(judge["by_variable"].items(), key=lambda entry: entry[1])
    yield f"It reads none worse than {name}, with {percent(least)}."
    seen = metrics["references"].get(TRUTH, {}).get("effectiveness")
    if seen is not None and seen < 1:
        yield f"It sees {percent(seen)} of the true changes, so that is what a perfect editor scores for effectiveness."
    if judge["steps"] and judge["steps"] < FULL_STEPS:
        yield f"It trained for {judge['steps']} steps; --judge-steps {FULL_STEPS} trains a full one."
