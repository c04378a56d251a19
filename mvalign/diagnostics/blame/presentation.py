"""The answer as a report: phi along the timeline and the model beside reality, or where the model needs data."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from mvalign.diagnostics.blame import wording
from mvalign.diagnostics.blame.dynamics import Transition
from mvalign.diagnostics.blame.game import Attribution, Floats, Mask
from mvalign.diagnostics.blame.hybrid import Hybrid
from mvalign.diagnostics.blame.pooling import Pooled
from mvalign.diagnostics.blame.snapshots import brief, parts, same
from mvalign.errors import counted
from mvalign.foreign import users_code
from mvalign.reporting import plots
from mvalign.reporting.page import Block, Figures, Heading, Page, Pictures, Plot, Table, Text, shown

LISTED, PICTURED, PLOTTED, MARKED = 100, 16, 1000, 300
_SIGNS = (-1, plots.RED, "model too hopeful"), (1, plots.BLUE, "model too gloomy")
_NOTATION = (
    "The gap is the real return less the model's. To repair a step is to let the model drive it, with reality driving "
    "the others. Phi is a step's share of the gap: its Shapley value among the blamed steps, negative where reality "
    "paid less than the model promised. The log is the real episode, whose steps count from 0."
)
_POOLED_NOTATION = (
    "The gap is the real return less the model's, as a mean over episodes. A step's blame is how far the model's "
    "forecast of the return moves on seeing what that step really did: negative where the model was too hopeful. "
    "A region is a box of states and actions, and its blame is that of its steps in an average episode. "
    "A number after ± is a standard error."
)


def report(result: Attribution | Pooled, hybrid: Hybrid | None = None) -> Page:
    """A page to `write`, or to log with a `Tracker`. With the hybrid it also shows what happened at each step."""
    unnamed = f"A policy plays up to {counted(result.horizon, 'step')}, in a world model and in reality."
    if isinstance(result, Pooled):
        title, notation = "Where does the model need data?", _POOLED_NOTATION
        figures, *body = _regions(result)
    else:
        title, notation = "Which steps cost the return?", _NOTATION
        figures, *body = _steps(result, hybrid)
    opening = [Text(hybrid.about if hybrid else unnamed), Text(notation, "note")]
    notes = [Text(note, "warning") for note in result.notes]
    return Page(title, [figures, *notes, *opening, *body], wording.verdict(result))


def _steps(result: Attribution, hybrid: Hybrid | None) -> Iterator[Block]:
    errors = f"model and log differ at {len(hybrid.errors):,}" if hybrid else ""
    repair = f"of the steps, for a return of {shown(result.repaired)}" if result.repair else ""
    figures = {
        "Real return": result.real,
        "Model return": (result.model, f"± {shown(result.gap_error)}" if result.gap_error else ""),
        "Smallest repair": (len(result.repair) or None, repair),
        "Steps blamed": (len(result.phi), errors),
        "Unexplained": (result.unexplained, f"of a gap of {shown(result.gap)}"),
        "Rollouts": (result.rollouts, wording.effort(result)),
    }
    yield Figures(figures)
    if result.phi or result.suspects:
        yield Plot("Phi along the timeline", partial(_timeline, result, hybrid))
    if hybrid and (result.significant or result.unexplained):
        yield _lead(result, hybrid)
    if shares := wording.shares(result):
        rows = [
            [wording.run(first, last) if result.stretches else first, phi, 100 * phi / result.gap, error]
            for first, last, phi, error in shares[:LISTED]
        ]
        yield Table("Blamed steps", ["step", "phi", "% of the gap", "standard error"], rows)
        if len(shares) > LISTED:
            yield Text(f"These are the largest {LISTED} of {len(shares):,}.", "note")
    if suspects := [[start, stop - 1, phi] for start, stop, phi in result.suspects[:LISTED]]:
        yield Table("Still suspected", ["first step", "last step", "phi"], suspects)
    if hybrid and (alone := [share.first for share in shares if share.first == share.last]):
        yield Heading("The model beside reality")
        if len(alone) > PICTURED:
            yield Text(f"At the {PICTURED} steps with the largest phi.", "note")
        if result.draws:
            yield Text("The model is random. These are its answers under one draw of its noise.", "note")
        for step in sorted(alone[:PICTURED]):
            yield from _comparison(step, _blamed(result), hybrid)


def _blamed(result: Attribution) -> Mask:
    return np.isin(np.arange(result.horizon), list(result.phi))


def _timeline(result: Attribution, hybrid: Hybrid | None, axes: Any) -> None:
    axes.axhline(0, color=plots.GREY, linewidth=0.8)
    if hybrid and len(idle := np.setdiff1d(hybrid.disagreements, list(result.phi))):
        idle = idle[:: len(idle) // PLOTTED + 1]
        axes.plot(idle, 0 * idle, "|", color=plots.GREY, markersize=11, label="error, not blamed")
    steps = np.array(result.ranked()[:PLOTTED])
    phi = np.array([result.phi[step] for step in steps])
    errors = np.array([result.standard_errors[step] or 0 for step in steps])
    for sign, colour, label in _SIGNS:
        if (rows := sign * phi > 0).any():
            axes.vlines(steps[rows], 0, phi[rows], color=colour, linewidth=1.5)
            axes.plot(steps[rows], phi[rows], "o", color=colour, markersize=2 if result.stretches else 5, label=label)
    if errors.any():
        axes.errorbar(steps, phi, errors, fmt="none", color=plots.INK, linewidth=0.8, label="standard error")
    for index, (start, stop, share) in enumerate(result.suspects[:LISTED]):
        label = "" if index else "still suspected"
        axes.fill_between([start, stop], share, color=plots.ORANGE, alpha=0.45, linewidth=1.5, label=label)
    _label_steps(axes, result.horizon, "phi")


def _lead(result: Attribution, hybrid: Hybrid) -> Plot:
    """The lead over reality, since the returns themselves may dwarf their difference."""
    steps = np.unique(np.linspace(0, result.horizon - 1, 2 * PLOTTED).astype(int))

    def lead(mask: Mask) -> Floats:
        rewards = [hybrid.rewards(mask, draw) for draw in (range(result.draws) if result.draws else [None])]
        return np.cumsum(np.mean(rewards, axis=0) - hybrid.real_rewards)[steps]

    model, repaired = lead(np.ones(result.horizon, dtype=bool)), lead(_blamed(result))

    def draw(axes: Any) -> None:
        axes.step(steps, model, where="post", color=plots.GREEN, linewidth=4, alpha=0.45, label="model drives all")
        if result.phi:
            axes.step(steps, repaired, "--", where="post", color=plots.INK, lw=1.2, label="only the blamed steps")
        _label_steps(axes, result.horizon, "lead over reality")

    return Plot("Where the gap opens", draw)


def _label_steps(axes: Any, horizon: int, quantity: str) -> None:
    axes.set(xlim=(-0.02 * horizon, 1.02 * horizon), xlabel="step", ylabel=quantity)
    axes.locator_params(axis="x", nbins=int(axes.figure.get_figwidth()), integer=True)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    _legend(axes)


def _legend(axes: Any) -> None:
    columns = 4 if axes.figure.get_figwidth() > 6 else 1
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.2)


def _comparison(step: int, blamed: Mask, hybrid: Hybrid) -> list[Block]:
    """Both sides at one step, in the first of three rollouts in which they differ there."""
    title = f"Step {step:,}"
    rollouts = {
        "In the real episode": np.zeros_like(blamed),
        "With the earlier blamed steps repaired": blamed,
        "With the model driving so far": np.ones_like(blamed),
    }
    for where, mask in rollouts.items():
        fork = hybrid.fork(step, mask)
        if fork is None or same(fork.real, fork.model):
            continue
        context = f"{where}, the action was {brief(fork.action)}."
        captions = f"Before\n{context}", f"Reality\n{_outcome(fork.real)}", f"Model\n{_outcome(fork.model)}"
        drawn = [hybrid.picture(moment) for moment in (fork.before, fork.real, fork.model)]
        if all(picture is not None for picture in drawn):
            return [Pictures(title, list(zip(captions, map(_image, drawn), strict=True)))]
        real, model = parts(fork.real), parts(fork.model)
        differing = [name for name in real | model if not same(real.get(name), model.get(name))]
        rows = [[name, brief(real.get(name)), brief(model.get(name))] for name in differing[:LISTED]]
        return [Table(title, ["what differs", "reality", "model"], rows), Text(context, "note")]
    return [Text(f"{title}: the two sides differ here in none of the real, repaired and model's episodes.", "note")]


def _outcome(transition: Transition) -> str:
    return f"Reward {shown(transition.reward)}" + (", and the episode ends." if transition.done else ".")


def _image(drawn: Any) -> Image.Image:
    with users_code("Reading what draw returned as a picture of bytes"):
        return drawn if isinstance(drawn, Image.Image) else Image.fromarray(np.asarray(drawn))


def _regions(result: Pooled) -> Iterator[Block]:
    figures = {
        "Real return": result.real,
        "Model return": result.model,
        "Gap": (result.gap, f"± {shown(result.gap_error)}"),
        "Episodes": (result.episodes, f"and {result.rollouts:,} rollouts"),
    }
    yield Figures(figures)
    if not result.regions:
        return
    rows = []
    for region in result.regions:
        shares = [100 * region.blame / result.gap if result.gap else None, 100 * region.steps / len(result.blame)]
        rows.append([region.describe(), region.blame, region.standard_error, *shares, region.episodes])
    columns = ["region", "blame", "standard error", "% of the gap", "% of the steps", "episodes"]
    yield Table("Where the model needs data", columns, rows)
    yield Plot("Blame by state and action", partial(_map, result))
    # A region is named by a few features, but its steps cover only part of the others' ranges too.
    ranges = [
        [name, *(" to ".join(dict.fromkeys(map(shown, region.bounds[name]))) for region in result.regions)]
        for name in result.features
    ]
    yield Table("Ranges to collect data in", ["feature", *(region.describe() for region in result.regions)], ranges)


def _map(result: Pooled, axes: Any) -> None:
    """The steps by the two features that the worst regions are cut on, with the most blamed ones marked."""
    names = list(dict.fromkeys([*(name for region in result.regions for name in region.where), *result.features]))
    across, up = names[0], names[min(1, len(names) - 1)]
    places = np.column_stack([result.features[across], result.features[up]])
    places, place_of_step = np.unique(places, axis=0, return_inverse=True)
    blame = np.bincount(place_of_step.ravel(), result.blame)
    every = len(places) // PLOTTED + 1
    axes.plot(*places[::every].T, ".", color=plots.GREY, markersize=2, alpha=0.5, label="steps taken")
    largest = np.argsort(-np.abs(blame))[:MARKED]
    for sign, colour, label in _SIGNS:
        if len(rows := largest[sign * blame[largest] > 0]):
            sizes = 60 * np.abs(blame[rows] / blame[largest[0]])
            axes.scatter(*places[rows].T, sizes, colour, alpha=0.6, linewidths=0, label=label)
    for region in result.regions:
        (left, right), (bottom, top) = region.bounds[across], region.bounds[up]
        axes.plot([left, right, right, left, left], [bottom, bottom, top, top, bottom], color=plots.INK, linewidth=1)
    axes.set(xlabel=across[:40], ylabel=up[:40])
    _legend(axes)
