"""The answer as a report: phi along the timeline, and the model beside reality at each blamed step."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from mvalign.diagnostics.blame import pooled_page, wording
from mvalign.diagnostics.blame.attribution import Attribution
from mvalign.diagnostics.blame.dynamics import Transition
from mvalign.diagnostics.blame.game import Floats, Mask
from mvalign.diagnostics.blame.hybrid import Fork, Hybrid
from mvalign.diagnostics.blame.pooling import Pooled
from mvalign.diagnostics.blame.snapshots import brief, same
from mvalign.diagnostics.blame.wording import verdict
from mvalign.foreign import users_code
from mvalign.reporting import plots
from mvalign.reporting.page import Block, Figures, Heading, Page, Pictures, Plot, Table, Text, shown

LISTED, PICTURED, PLOTTED = 100, 16, 1000


def report(result: Attribution | Pooled, hybrid: Hybrid | None = None, *, about: str = "") -> Page:
    """A page to `write`, or to log with a `Tracker`. With the hybrid it also shows what happened at each step."""
    about = about or wording.world(result.horizon, hybrid)
    if isinstance(result, Pooled):
        return pooled_page.page(result, about)
    ranked = result.ranked()
    blocks: list[Block] = [Text(about), Text(wording.NOTATION, "note"), _figures(result, hybrid)]
    blocks += [Text(note, "warning") for note in result.notes]
    if ranked or result.suspects:
        blocks.append(Plot("Phi along the timeline", lambda axes: _timeline(axes, result, ranked, hybrid)))
    if hybrid is not None:
        blocks.append(_returns(result, hybrid))
    shares = wording.shares(result)
    if shares:
        blocks.append(_blamed(result, shares[:LISTED]))
        if len(shares) > LISTED:
            blocks.append(Text(f"These are the largest {LISTED} of {len(shares):,}.", "note"))
    if result.suspects:
        rows = [[start, stop - 1, phi] for start, stop, phi in result.suspects[:LISTED]]
        blocks.append(Table("Still suspected", ["first step", "last step", "phi"], rows))
    alone = [share.first for share in shares if share.first == share.last]
    if hybrid is not None and alone:
        blocks.append(Heading("The model beside reality"))
        if len(alone) > PICTURED:
            blocks.append(Text(f"At the {PICTURED} steps with the largest phi.", "note"))
        if result.draws:
            blocks.append(Text("The model is random. These are its answers under one draw of its noise.", "note"))
        for step in sorted(alone[:PICTURED]):
            blocks += _comparison(step, result, hybrid)
    return Page("Which steps cost the return?", blocks, verdict(result))


def _figures(result: Attribution, hybrid: Hybrid | None) -> Figures:
    errors = "" if hybrid is None else f"model and log differ at {len(hybrid.disagreements):,}"
    repair = f"of the steps, for a return of {shown(result.repaired)}" if result.repair else ""
    return Figures(
        {
            "Real return": result.real,
            "Model return": (result.model, f"± {shown(result.gap_error)}" if result.gap_error else ""),
            "Smallest repair": (len(result.repair) or None, repair),
            "Steps blamed": (len(result.phi), errors),
            "Unexplained": (result.unexplained, f"of a gap of {shown(result.gap)}"),
            "Rollouts": (result.rollouts, wording.effort(result)),
        }
    )


def _blamed(result: Attribution, shares: list[wording.Share]) -> Table:
    rows: list[list[Any]] = []
    for share in shares:
        steps = share.first if not result.stretches else share.steps()
        rows.append([steps, share.phi, 100 * share.phi / result.gap, share.error])
    return Table("Blamed steps", ["step", "phi", "% of the gap", "standard error"], rows)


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
            axes.plot(steps, phi, "o", color=colour, markersize=2 if result.stretches else 5, label=label)
    if unsure := [step for step in ranked[:PLOTTED] if result.standard_errors.get(step)]:
        phi = [result.phi[step] for step in unsure]
        errors = [result.standard_errors[step] for step in unsure]
        axes.errorbar(unsure, phi, errors, fmt="none", color=plots.INK, linewidth=0.8, label="standard error")
    for index, (start, stop, share) in enumerate(result.suspects[:LISTED]):
        label = "" if index else "still suspected"
        axes.fill_between([start, stop], share, color=plots.ORANGE, alpha=0.45, linewidth=1.5, label=label)
    _label(axes, result.horizon, "phi")


def _returns(result: Attribution, hybrid: Hybrid) -> Plot:
    """The lead over reality, since the returns themselves may dwarf their difference."""
    nobody = np.zeros(result.horizon, dtype=bool)
    real = hybrid.rewards(nobody)
    steps = np.unique(np.linspace(0, result.horizon - 1, 2 * PLOTTED).astype(int))

    def lead(mask: Mask) -> Floats:
        if result.draws is None:
            rewards = hybrid.rewards(mask)
        else:
            rewards = np.mean([hybrid.episode.rewards(mask, draw) for draw in range(result.draws)], axis=0)
        return np.cumsum(rewards - real)[steps]

    model, repaired = lead(~nobody), lead(_mask(result))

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
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4 if wide else 1, borderaxespad=0.2)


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
