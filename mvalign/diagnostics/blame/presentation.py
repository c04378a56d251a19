"""The answer as a report: phi along the timeline, and the model beside reality at each blamed step."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from mvalign.diagnostics.blame.attribution import RANKING, Attribution
from mvalign.diagnostics.blame.dynamics import Transition
from mvalign.diagnostics.blame.game import Mask
from mvalign.diagnostics.blame.hybrid import Fork, Hybrid
from mvalign.diagnostics.blame.snapshots import brief, same
from mvalign.foreign import users_code
from mvalign.reporting import plots
from mvalign.reporting.page import Block, Figures, Heading, Page, Pictures, Plot, Table, Text, shown

LISTED, PICTURED, PLOTTED = 100, 16, 1000


def report(result: Attribution, hybrid: Hybrid | None = None, *, about: str = "") -> Page:
    """A page to `write`, or to log with a `Tracker`. With the hybrid it also shows what happened at each step."""
    ranked = result.ranked()
    blocks: list[Block] = [Text(about)] if about else []
    blocks.append(_figures(result, hybrid))
    blocks += [Text(note, "warning") for note in result.notes]
    if ranked or result.suspects:
        blocks.append(Plot("Phi along the timeline", lambda axes: _timeline(axes, result, ranked, hybrid)))
    if hybrid is not None:
        blocks.append(_returns(result, hybrid))
    if ranked:
        rows = [[step, result.phi[step], 100 * result.phi[step] / result.gap] for step in ranked[:LISTED]]
        blocks += [Table("Blamed steps", ["step", "phi", "% of the gap"], rows), Text(_PHI, "note")]
        if len(ranked) > LISTED:
            blocks.append(Text(f"These are the largest {LISTED} of {len(ranked):,}.", "note"))
    if result.suspects:
        rows = [[start, stop - 1, phi] for start, stop, phi in result.suspects[:LISTED]]
        blocks.append(Table("Still suspected", ["first step", "last step", "phi"], rows))
    if hybrid is not None and ranked:
        blocks.append(Heading("The model beside reality"))
        if len(ranked) > PICTURED:
            blocks.append(Text(f"At the {PICTURED} steps with the largest phi.", "note"))
        for step in sorted(ranked[:PICTURED]):
            blocks += _comparison(step, result, hybrid)
    return Page("Which steps cost the return?", blocks, verdict(result))


def verdict(result: Attribution) -> str:
    """The answer in a sentence."""
    returns = f"The policy earns {shown(result.model)} in the model and {shown(result.real)} in reality."
    if not result.phi:
        return f"{returns} No step is blamed{' yet' * result.out_of_budget}."
    count, rest = len(result.phi), abs(result.unexplained)
    extent = f"the gap of {shown(result.gap)}" + (f", but for {shown(result.unexplained)}" if rest else "")
    if result.method in RANKING and not result.exact:
        return f"{returns} The {result.horizon:,} steps are ranked by an estimate of their share."
    return f"{returns} Of {result.horizon:,} steps, {count:,} explain{'s' * (count == 1)} {extent}."


_PHI = (
    "Phi is a step's Shapley value in the game among the blamed steps, with reality driving all others. "
    "It is negative where reality paid less than the model promised."
)


def _figures(result: Attribution, hybrid: Hybrid | None) -> Figures:
    errors = "" if hybrid is None else f"model and log differ at {len(hybrid.disagreements):,}"
    return Figures(
        {
            "Real return": result.real,
            "Model return": result.model,
            "Steps blamed": (len(result.phi), errors),
            "Unexplained": (result.unexplained, f"of a gap of {shown(result.gap)}"),
            "Rollouts": (result.rollouts, result.method),
        }
    )


def _timeline(axes: Any, result: Attribution, ranked: list[int], hybrid: Hybrid | None) -> None:
    axes.axhline(0, color=plots.GREY, linewidth=0.8)
    if hybrid is not None:
        idle = np.setdiff1d(hybrid.disagreements, ranked)
        idle = idle[:: len(idle) // PLOTTED + 1]
        if len(idle):
            axes.plot(idle, 0 * idle, "|", color=plots.GREY, markersize=11, label="error, not blamed")
    for sign, colour, label in (-1, plots.RED, "model too hopeful"), (1, plots.BLUE, "model too gloomy"):
        if steps := [step for step in ranked[:PLOTTED] if sign * result.phi[step] > 0]:
            phi = [result.phi[step] for step in steps]
            axes.vlines(steps, 0, phi, color=colour, linewidth=1.5)
            axes.plot(steps, phi, "o", color=colour, markersize=5, label=label)
    for index, (start, stop, share) in enumerate(result.suspects[:LISTED]):
        label = "" if index else "still suspected"
        axes.fill_between([start, stop], share, color=plots.ORANGE, alpha=0.45, linewidth=1.5, label=label)
    _label(axes, result.horizon, "phi")


def _returns(result: Attribution, hybrid: Hybrid) -> Plot:
    """The lead over reality, since the returns themselves may dwarf their difference."""
    nobody = np.zeros(result.horizon, dtype=bool)
    real = hybrid.rewards(nobody)
    steps = np.unique(np.linspace(0, result.horizon - 1, 2 * PLOTTED).astype(int))
    model, repaired = (np.cumsum(hybrid.rewards(mask) - real)[steps] for mask in (~nobody, _mask(result)))

    def draw(axes: Any) -> None:
        axes.step(steps, model, where="post", color=plots.GREEN, linewidth=4, alpha=0.45, label="model drives all")
        axes.step(steps, repaired, "--", where="post", color=plots.INK, linewidth=1.2, label="only the blamed steps")
        _label(axes, result.horizon, "lead over reality")

    return Plot("Where the gap opens", draw)


def _label(axes: Any, horizon: int, quantity: str) -> None:
    wide = axes.figure.get_figwidth() > 6
    axes.set(xlim=(-0.02 * horizon, 1.02 * horizon), xlabel="step", ylabel=quantity)
    axes.locator_params(axis="x", nbins=7 if wide else 3, integer=True)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3 if wide else 1, borderaxespad=0.2)


def _mask(result: Attribution) -> Mask:
    mask = np.zeros(result.horizon, dtype=bool)
    mask[list(result.phi)] = True
    return mask


def _comparison(step: int, result: Attribution, hybrid: Hybrid) -> Iterator[Block]:
    """Both sides at one step, in the first of three rollouts in which they differ there."""
    title, blamed = f"Step {step:,}", _mask(result)
    rollouts = {
        "In the real episode": np.zeros_like(blamed),
        "With the earlier blamed steps repaired": blamed,
        "With the model driving so far": np.ones_like(blamed),
    }
    for where, mask in rollouts.items():
        fork = hybrid.fork(step, mask)
        if fork is not None and not same(fork.real, fork.model):
            context = f"{where}, the action was {brief(fork.action)}."
            yield from _sides(title, context, fork, hybrid)
            return
    yield Text(
        f"{title}: the model agrees with reality here in the real, the repaired and the model's episode.", "note"
    )


def _sides(title: str, context: str, fork: Fork, hybrid: Hybrid) -> Iterator[Block]:
    pictures = [_picture(hybrid.picture(moment)) for moment in (fork.before, fork.real, fork.model)]
    if all(picture is not None for picture in pictures):
        captions = f"Before\n{context}", f"Reality\n{_outcome(fork.real)}", f"Model\n{_outcome(fork.model)}"
        yield Pictures(title, list(zip(captions, pictures, strict=True)))  # type: ignore[arg-type]
        return
    parts = zip(Transition._fields, fork.real, fork.model, strict=True)
    rows = [row for name, real, model in parts for row in _differences(name, real, model)]
    yield Table(title, ["what differs", "reality", "model"], rows[:LISTED])
    yield Text(context, "note")


def _differences(name: str, real: Any, model: Any) -> Iterator[list[str]]:
    if isinstance(real, Mapping) and isinstance(model, Mapping) and real.keys() == model.keys():
        for key in real:
            yield from _differences(f"{name}: {key}", real[key], model[key])
    elif not same(real, model):
        yield [name, brief(real), brief(model)]


def _outcome(transition: Transition) -> str:
    return f"Reward {shown(transition.reward)}" + (", and the episode ends." if transition.done else ".")


def _picture(drawn: Any) -> Image.Image | None:
    if drawn is None or isinstance(drawn, Image.Image):
        return drawn
    with users_code("Reading what draw returned as a picture of bytes"):
        return Image.fromarray(np.asarray(drawn))
