"""An audit in words, and as a page. Both are made from its plain data."""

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
MAX_MASKS = 3
PICTURE_SIZE = 256


_NOTATION = (
    "A critical state is one at which the agent's value peaks, one with much at stake, or one that you named. In the "
    "alternative world do(feature = value), that state has one feature set by force. A subset is a policy that sees "
    "only some features, written as a mask with 1 for each that it sees. A state is flagged if a subset clearly beats "
    "the agent in one of its worlds."
)


def report(result: Audit) -> Page:
    """The verdict, the fix, and each flagged state with its alternative worlds and the returns by feature subset."""
    data, world = result.to_dict(), World(result.case.env)
    flagged = [state for state in data["states"] if state["flagged"]]
    env = world.env.unwrapped
    name = env.spec.id if env.spec else type(env).__name__
    unnamed = f"An agent acts in {name}, and sees {', '.join(data['features'])}."
    blocks: list[Block] = [_figures(data), *(Text(warning, "warning") for warning in data["warnings"])]
    blocks += [Text(result.case.about or unnamed), Text(_NOTATION, "note")]
    if flagged:
        blocks += [Heading("The fix"), *map(Text, _fix(data)), _validation(data), _subsets(data, flagged)]
    for number, state in enumerate(flagged[:MAX_STATES], start=1):
        blocks += _flagged_state(data, state, f"State {number}", world)
    if len(flagged) > MAX_STATES:
        blocks.append(Text(f"These are {MAX_STATES} of {len(flagged):,} flagged states. audit.json has all.", "note"))
    blocks += [Heading("All critical states"), _states("Critical states", data["states"])]
    if data["states_flagged_after_fix"]:
        blocks.append(_states("Flagged after the fix", data["states_flagged_after_fix"]))
    return Page(f"Audit of {data['name']}", [*blocks, Text(_method(data), "note")], _verdict(data))


def details(data: Data) -> Iterator[str]:
    """The lines under the verdict, in a terminal."""
    for key in ["critical", "flagged", "flagged_after_fix"] if data["fixes"] else ["critical", "flagged"]:
        yield f"  {key.replace('_', ' '):<18}{data[key]:>4}"
    if data["fixes"]:
        *patches, worth = _fix(data)
        yield from (*(f"Fix: {patch}" for patch in patches), worth)


def _verdict(data: Data) -> str:
    if data["why_inconclusive"]:
        return f"Inconclusive. {data['why_inconclusive']}"
    if not data["flagged"]:
        return f"No causal confusion found in {counted(data['worlds'], 'alternative world')}."
    where = f"{data['flagged']} of {counted(data['critical'], 'critical state')}"
    beaten = sum(bool(state["flagged"] and state["winners"]) for state in data["states"])
    fails = f"fails in {where}, in {beaten} even with no intervention" if beaten else f"fails to generalise in {where}"
    if not data["spurious"]:
        return f"The agent {fails}. No spurious feature was found to explain it."
    return f"The agent leans on {' and '.join(data['spurious'])}, and {fails}."


def _fix(data: Data) -> Iterator[str]:
    """Each patch in a sentence, and then what they are worth."""
    for fix in data["fixes"]:
        regions = [_conditions(region, " and ") for region in fix["regions"]]
        more = f", and in {counted(len(regions) - 3, 'more region')}" if len(regions) > 3 else ""
        where = f"Where {', or '.join(regions[:3])}{more}" if all(regions) else "In every state"
        yield f"{where}, act as the policy that sees {_sees(data, fix['subset'])} ({fix['subset']})."
    checked = data["validation"]
    episodes = counted(checked["episodes"], "held-out episode")
    if checked["holds"] and checked["agent"]["mean"] - checked["worst"] > data["margin"] + 1e-9:
        outcome = f"The fix loses return over {episodes}, but they are too few to tell that from luck."
    else:
        outcome = f"The fix {'holds' if checked['holds'] else 'falls short'} over {episodes}."
    usual, *shuffled = (
        f"{shown(patched['mean'])} where the agent earns {shown(agent['mean'])}"
        for _, agent, patched in _held_out(data)
    )
    also = f", and with {' and '.join(data['spurious'])} shuffled, {shuffled[0]}" if shuffled else ""
    yield f"{outcome} It earns {usual}{also}."


def _held_out(data: Data) -> Iterator[tuple[str, Data, Data]]:
    """Each kind of episode, with the returns of the agent and of the patched agent."""
    checked = data["validation"]
    yield "as usual", checked["agent"], checked["patched"]
    if data["spurious"]:
        yield f"with {' and '.join(data['spurious'])} shuffled", checked["agent_shuffled"], checked["patched_shuffled"]


def _figures(data: Data) -> Figures:
    figures = {
        "Critical": (data["critical"], f"states, with {counted(data['worlds'], 'alternative world')}"),
        "Flagged": (data["flagged"], "of those states"),
        "Spurious": ", ".join(data["spurious"]) or ("unknown" if data["why_inconclusive"] else "none found"),
    }
    if checked := data["validation"]:
        episodes, usual = counted(checked["episodes"], "held-out episode"), shown(checked["agent"]["mean"])
        figures["Flagged after fix"] = data["flagged_after_fix"], f"of {data['critical_after_fix']} critical states"
        figures["Return with fix"] = (
            checked["worst"],
            f"its lower mean over {episodes}, against the usual {usual}",
        )
    return Figures(figures)


def _validation(data: Data) -> Table:
    rows = [[episodes, *agent.values(), *patched.values()] for episodes, agent, patched in _held_out(data)]
    columns = ["episodes", "the agent", "± standard error", "with the fix", "± its error"]
    return Table("Returns over held-out episodes", columns, rows)


def _subsets(data: Data, flagged: Sequence[Data]) -> Plot:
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

    return Plot("Returns in the flagged worlds, by what a policy sees", draw)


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
        rows.append([_do(one), one["action"], one["return"], max(rivals), "yes" if one["flagged"] else "no"])
    columns = ["world", "agent's action", "its return", "best eligible subset's", "flagged"]
    yield Table(f"{title}: alternative worlds", columns, rows)
    yield _returns(data, state, confused, f"{title}: returns by feature subset")


def _returns(data: Data, state: Data, confused: Sequence[Data], title: str) -> Table:
    """One row for all subsets that return the same everywhere, named after the fullest of them."""
    starts = [state, *confused]
    alike: dict[tuple, list[str]] = {}
    for index, mask in enumerate(data["subsets"]):
        alike.setdefault(tuple(start["returns"][index] for start in starts), []).append(mask)
    rows: list[list[Any]] = [["the agent", *(start["return"] for start in starts), None]]
    for returns, masks in sorted(alike.items(), key=lambda item: (-item[0][0], -sum(item[0]))):
        more = f" and {len(masks) - MAX_MASKS} more" if len(masks) > MAX_MASKS else ""
        rows.append([_sees(data, masks[0]), *returns, " ".join(masks[:MAX_MASKS]) + more])
    return Table(title, ["sees", "as it is", *map(_do, confused), "subsets with these returns"], rows)


def _states(title: str, states: Sequence[Data]) -> Table:
    rows = []
    for state in states:
        counts = len(state["worlds"]), sum(world["flagged"] for world in state["worlds"])
        rows.append([_conditions(state["state"], ", "), state["action"], state["value"], *counts])
    return Table(title, ["state", "agent's action", "state's value", "worlds tried", "worlds flagged"], rows)


def _method(data: Data) -> str:
    steps = counted(data["horizon"], "step")
    held = ", unless the dynamics carry it on" if data["continuous"] else ""
    return (
        f"An alternative world sets one feature and holds it for {steps}{held}. Of {len(data['subsets'])} feature "
        f"subsets, those are eligible whose {data['learner']} policy matches the agent in the state as it is. A world "
        f"is flagged only if one of them beats the agent there by more than {shown(data['margin'])}, and by three "
        f"standard errors. A mask has a digit for each of {', '.join(data['features'])}. Seed {data['seed']}."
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
