"""Pooled blame as a report: where the model needs data."""

from typing import Any

import numpy as np

from mvalign.diagnostics.blame.pooling import Pooled
from mvalign.reporting import plots
from mvalign.reporting.page import Block, Figures, Page, Plot, Table, Text, shown

PLOTTED, MARKED = 1500, 300
NOTATION = (
    "The gap is the real return less the model's, as a mean over episodes. A step's blame is how far the model's "
    "forecast of the return moves on seeing what that step really did: negative where the model was too hopeful. "
    "A region is a box of states and actions, and its blame is that of its steps in an average episode. "
    "A number after ± is a standard error."
)


def page(result: Pooled, about: str) -> Page:
    figures = {
        "Real return": result.real,
        "Model return": result.model,
        "Gap": (result.gap, f"± {shown(result.gap_error)}"),
        "Episodes": (result.episodes, f"and {result.rollouts:,} rollouts"),
    }
    blocks: list[Block] = [Text(about), Text(NOTATION, "note"), Figures(figures)]
    blocks += [Text(note, "warning") for note in result.notes]
    if result.regions:
        rows = []
        for region in result.regions:
            shares = [region.blame, region.standard_error, 100 * region.blame / result.gap if result.gap else None]
            rows.append([region.describe(), *shares, 100 * region.steps / len(result.blame), region.episodes])
        columns = ["region", "blame", "standard error", "% of the gap", "% of the steps", "episodes"]
        blocks.append(Table("Where the model needs data", columns, rows))
        blocks.append(Plot("Blame by state and action", lambda axes: _map(axes, result)))
        blocks.append(_bounds(result))
    return Page("Where does the model need data?", blocks, verdict(result))


def verdict(result: Pooled) -> str:
    """The answer, led by the worst region."""
    returns = (
        f"Over {result.episodes:,} episodes the policy earns {shown(result.model)} in the model and "
        f"{shown(result.real)} in reality, a gap of {shown(result.gap)} ± {shown(result.gap_error)}."
    )
    if not result.significant:
        return f"{returns} There is no gap worth explaining."
    if not result.regions:
        return returns
    worst = result.regions[0]
    return f"The model needs data {'at ' if worst.where else ''}{worst.describe()}. {returns}"


def _bounds(result: Pooled) -> Table:
    """A region is named by a few features, but its steps cover only part of the others' ranges too."""
    rows = []
    for name in result.features:
        ranges = (" to ".join(dict.fromkeys(map(shown, region.bounds[name]))) for region in result.regions)
        rows.append([name, *ranges])
    return Table("Ranges to collect data in", ["feature", *(region.describe() for region in result.regions)], rows)


def _map(axes: Any, result: Pooled) -> None:
    """The steps by the two features that the worst regions are cut on, with the most blamed ones marked."""
    cut = [name for region in result.regions for name in region.where]
    names = list(dict.fromkeys([*cut, *result.features]))
    across, up = names[0], names[min(1, len(names) - 1)]
    places = np.column_stack([result.features[across], result.features[up]])
    places, place_of_step = np.unique(places, axis=0, return_inverse=True)
    blame = np.bincount(place_of_step.ravel(), result.blame)
    x, y, size = places[:, 0], places[:, 1], np.abs(blame)
    every = len(x) // PLOTTED + 1
    axes.plot(x[::every], y[::every], ".", color=plots.GREY, markersize=2, alpha=0.5, label="steps taken")
    largest = np.argsort(-size)[:MARKED]
    for sign, colour, label in (-1, plots.RED, "model too hopeful"), (1, plots.BLUE, "model too gloomy"):
        rows = largest[sign * blame[largest] > 0]
        if len(rows):
            axes.scatter(x[rows], y[rows], 60 * size[rows] / size.max(), colour, alpha=0.6, linewidths=0, label=label)
    for region in result.regions:
        (left, right), (bottom, top) = region.bounds[across], region.bounds[up]
        axes.plot([left, right, right, left, left], [bottom, bottom, top, top, bottom], color=plots.INK, linewidth=1)
    axes.set(xlabel=across[:40], ylabel=up[:40])
    wide = axes.figure.get_figwidth() > 6
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3 if wide else 1, borderaxespad=0.2)
