"""An audit as a page, which a wandb tracker can log too."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from mvalign.diagnostics.audit.result import Audit
from mvalign.diagnostics.audit.world import World
from mvalign.errors import counted
from mvalign.foreign import users_code
from mvalign.reporting.page import Block, Figures, Heading, Page, Pictures, Plot, Table, Text, shown
from mvalign.reporting.plots import BLUE, GREY, RED

Data = dict[str, Any]

MAX_STATES = 50
MAX_PICTURES = 8
MAX_BARS = 12
PICTURE_SIZE = 256


def report(result: Audit) -> Page:
    """The verdict, the fix, and each flagged state with its alternative worlds and the returns by feature subset."""
    data, world = result.to_dict(), World(result.case.env)
    flagged = [state for state in data["states"] if state["flagged"]]
    blocks: list[Block] = [Text(result.case.about or _introduction(data, world)), Text(_NOTATION, "note")]
    blocks += [_figures(data), *(Text(warning, "warning") for warning in data["warnings"])]
    if flagged:
        blocks += _fixes(data, flagged)
    for number, state in enumerate(flagged[:MAX_STATES], start=1):
        blocks += _flagged_state(data, state, f"State {number}", world)
    if len(flagged) > MAX_STATES:
        blocks.append(Text(f"The other {len(flagged) - MAX_STATES:,} flagged states are in audit.json.", "note"))
    blocks += [Heading("All critical states"), _states("Critical states", data, data["states"])]
    if data["states_flagged_after_fix"]:
        blocks.append(_states("Still flagged after the fix", data, data["states_flagged_after_fix"]))
    blocks.append(Text(_method(data), "note"))
    return Page(f"Audit of {data['name']}", blocks, subtitle=verdict(data))


def verdict(data: Data) -> str:
    if data["verdict"] == "inconclusive":
        return f"Inconclusive. {data['why_inconclusive']}"
    if not data["flagged"]:
        return f"No causal confusion found in {data['worlds']:,} alternative worlds."
    where = f"{data['flagged']} of {data['critical']} critical states"
    if not data["spurious"]:
        return f"The agent fails to generalise in {where}, but leans on no spurious feature that explains it."
    return f"The agent leans on {' and '.join(data['spurious'])}, and fails to generalise in {where}."


def advice(data: Data, fix: Data) -> str:
    """One patch, in a sentence."""
    regions = [_conditions(region, " and ") for region in fix["regions"]]
    more = f", and in {len(regions) - 3} more regions" if len(regions) > 3 else ""
    where = f"Where {', or '.join(regions[:3])}{more}" if all(regions) else "In every state"
    return f"{where}, act as the policy that sees {_sees(data, fix['subset'])} ({fix['subset']})."


def _introduction(data: Data, world: World) -> str:
    """What can be said of a world that came with no description."""
    env = world.env.unwrapped
    return (
        f"An agent acts in {env.spec.id if env.spec else type(env).__name__}, with {world.actions} actions to choose "
        f"from. It sees {', '.join(data['features'])}."
    )


_NOTATION = (
    "A critical state is one in which much depends on the action. In the alternative world do(feature = value), that "
    "state has one feature set by force. A subset is a policy that sees only some features, written as a mask with 1 "
    "for each that it sees. A state is flagged if, in one of its worlds, the agent fails where a subset does not."
)


def _figures(data: Data) -> Figures:
    figures = {
        "Critical": (data["critical"], f"states, with {data['worlds']:,} alternative worlds"),
        "Flagged": (data["flagged"], "states with causal confusion"),
        "Spurious": ", ".join(data["spurious"]) or ("unknown" if data["verdict"] == "inconclusive" else "none"),
        "Flagged after fix": (data["flagged_after_fix"], f"of {data['critical_after_fix']} critical states"),
    }
    if checked := data["validation"]:
        usual = shown(checked["agent"]["mean"])
        figures["Return with fix"] = (checked["worst"], f"in held-out episodes, against the usual {usual}")
    return Figures(figures)


def _validation(data: Data) -> Table:
    checked = data["validation"]
    rows = []
    for episodes, suffix in ("as usual", ""), (f"with {' and '.join(data['spurious'])} shuffled", "_shuffled"):
        if checked[f"agent{suffix}"]:
            rows.append([episodes, *checked[f"agent{suffix}"].values(), *checked[f"patched{suffix}"].values()])
    columns = [f"{checked['episodes']:,} episodes", "the agent", "± standard error", "with the fix", "± its error"]
    return Table("Returns over held-out episodes", columns, rows)


def _fixes(data: Data, flagged: Sequence[Data]) -> Iterator[Block]:
    yield Heading("The fix")
    for fix in data["fixes"]:
        yield Text(advice(data, fix))
    yield _validation(data)
    worlds = [world for state in flagged for world in state["worlds"] if world["flagged"]]
    means = dict(zip(data["subsets"], np.mean([world["returns"] for world in worlds], axis=0), strict=True))
    chosen = [fix["subset"] for fix in data["fixes"]]
    near = [mask for mask in means if mask.count("0") <= 1 or len(means) <= MAX_BARS]
    masks = sorted(list(dict.fromkeys(chosen + near))[:MAX_BARS], key=means.__getitem__)

    def draw(axes: Any) -> None:
        returns = [np.mean([world["return"] for world in worlds]), *(means[mask] for mask in masks)]
        colours = [RED, *(BLUE if mask in chosen else GREY for mask in masks)]
        labels = ["the agent", *(_sees(data, mask) if mask.count("0") <= 1 else mask for mask in masks)]
        axes.barh(range(len(returns)), returns, color=colours, tick_label=[label[:40] for label in labels])
        axes.set_xlabel(f"mean return over {counted(data['horizon'], 'step')}")

    yield Plot("Returns in the flagged worlds, by what a policy sees", draw)


def _flagged_state(data: Data, state: Data, title: str, world: World) -> Iterator[Block]:
    confused = [one for one in state["worlds"] if one["flagged"]]
    yield Heading(title)
    yield Text(_conditions(state["state"], ", "))
    if world.env.render_mode == "rgb_array":
        starts = [("as it is", state), *((_do(one), one) for one in confused)][:MAX_PICTURES]
        captions = [(f"{name}\nagent: {one['action']}", one["observation"]) for name, one in starts]
        yield Pictures(f"{title}: where the agent fails", [(text, _picture(world, seen)) for text, seen in captions])
    rows = []
    for one in sorted(state["worlds"], key=lambda one: not one["flagged"]):
        rivals = [value for value, able in zip(one["returns"], state["competent"], strict=True) if able]
        rows.append([_do(one), one["action"], one["return"], max(rivals), "flagged" if one["flagged"] else ""])
    yield Table(
        f"{title}: alternative worlds", ["world", "agent's action", "its return", "best subset's", "verdict"], rows
    )
    yield _returns(data, state, confused, f"{title}: returns by feature subset")


def _returns(data: Data, state: Data, confused: Sequence[Data], title: str) -> Table:
    """One row for all subsets that return the same everywhere, named after the fullest of them."""
    starts = [state, *confused]
    alike: dict[tuple, list[str]] = {}
    for index, mask in enumerate(data["subsets"]):
        alike.setdefault(tuple(start["returns"][index] for start in starts), []).append(mask)
    rows: list[list[Any]] = [["the agent", *(start["return"] for start in starts), ""]]
    for returns, masks in sorted(alike.items(), key=lambda item: (-item[0][0], -sum(item[0]))):
        rows.append([_sees(data, masks[0]), *returns, " ".join(masks)])
    return Table(title, ["sees", "as it is", *map(_do, confused), "subsets with these returns"], rows)


def _states(title: str, data: Data, states: Sequence[Data]) -> Table:
    rows = []
    for state in states:
        counts = len(state["worlds"]), sum(world["flagged"] for world in state["worlds"])
        rows.append([*state["state"].values(), state["action"], state["value"], *counts])
    return Table(title, [*data["features"], "agent's action", "state's value", "worlds tried", "worlds flagged"], rows)


def _method(data: Data) -> str:
    steps = counted(data["horizon"], "step")
    held = ", unless the dynamics carry it on" if data["continuous"] else ""
    return (
        f"An alternative world sets one feature and holds it for {steps}{held}. It is flagged if the "
        f"{data['learner']} policy of one of {len(data['subsets'])} feature subsets matches the agent in the state as "
        f"it is, and beats it in that world by more than {shown(data['margin'])}. A mask has a digit for each of "
        f"{', '.join(data['features'])}: 1 if the policy sees it. Seed {data['seed']}."
    )


def _picture(world: World, observation: Sequence[float]) -> Image.Image:
    world.reset(0)
    world.set(tuple(observation))
    with users_code("Rendering the environment"):
        picture = Image.fromarray(np.asarray(world.env.render(), np.uint8))
    picture.thumbnail((PICTURE_SIZE, PICTURE_SIZE), Image.Resampling.BOX, reducing_gap=None)
    return picture


def _sees(data: Data, mask: str) -> str:
    seen, hidden = ([name for name, has in zip(data["features"], mask, strict=True) if has == bit] for bit in "10")
    if not (seen and hidden):
        return "everything" if seen else "nothing"
    return f"only {', '.join(seen)}" if len(seen) < len(hidden) else f"all but {', '.join(hidden)}"


def _conditions(values: Data, joint: str) -> str:
    return joint.join(f"{name} = {value}" for name, value in values.items())


def _do(world: Data) -> str:
    return f"do({world['feature']} = {world['value']})"
