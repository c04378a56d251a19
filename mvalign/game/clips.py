"""Turns as video, each with its record (appendix G)."""

import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvalign import files
from mvalign.game import timeline
from mvalign.game.rules import BATTLE, FIGHTERS
from mvalign.game.source import GameContrasts, Take
from mvalign.game.turn import enlarged

# One thread, so that the bytes do not depend on the number of cores.
ENCODING = {"crf": "18", "preset": "superfast", "tune": "animation", "threads": "1"}
_BT601 = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]]) / 255
_SMPTE_170M, _LIMITED_RANGE = 6, 1


def write_clip(frames: Iterable[NDArray[np.uint8]], path: Path, size: int = 512) -> None:
    """Encode 64-pixel frames as H.264 in yuv420p, at 50 frames a second. `size` is even."""
    import av

    with (
        files.atomic(path, suffix=False) as scratch,
        scratch.open("wb") as file,
        av.open(file, "w", format="mp4") as container,
    ):
        stream = container.add_stream("libx264", rate=timeline.FPS, options=dict(ENCODING))
        stream.width, stream.height, stream.pix_fmt = size, size, "yuv420p"
        stream.codec_context.colorspace, stream.codec_context.color_range = _SMPTE_170M, _LIMITED_RANGE
        last = None
        for tick, frame in enumerate(frames):
            if last is None or not np.array_equal(frame, last):
                last, picture = frame, av.VideoFrame.from_ndarray(_yuv420(frame, size), format="yuv420p")
            picture.pts = tick
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def _yuv420(frame: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """Converted before it is enlarged, which is 64 times less work and keeps the colours' edges hard."""
    planes = (frame @ _BT601.T + (16.5, 128.5, 128.5)).astype(np.uint8).transpose(2, 0, 1)
    sized = [enlarged(plane, side).ravel() for plane, side in zip(planes, (size, size // 2, size // 2), strict=True)]
    return np.concatenate(sized).reshape(-1, size)


def clip_name(source: GameContrasts, index: int, world: int) -> str:
    """Each world is a battle with a number of its own."""
    return f"clips/battle_{index * (source.worlds if source.level == 3 else 1) + world:06}-{source.seed}.mp4"


def save_clips(folder: Path, source: GameContrasts, index: int) -> None:
    """Film each world of a contrast, and write its record beside it."""
    takes = source.takes(index)
    names = [clip_name(source, index, world) for world in range(len(takes))]
    for name, take in zip(names, takes, strict=True):
        write_clip(take.turn.frames(), folder / name, source.size[0])
        record = {"clip": Path(name).name, "parallel_clips": [Path(other).name for other in names if other != name]}
        record_path = (folder / name).with_suffix(".json")
        files.write_text(record_path, json.dumps(record | _record(source, index, take, takes[-1].do)) + "\n")


def _record(source: GameContrasts, index: int, take: Take, do: dict[str, str]) -> dict[str, Any]:
    statement = source.statement(index)
    video = {"width": source.size[0], "height": source.size[1], "fps": timeline.FPS, "frames": timeline.TICKS}
    return {
        "contrast": source.id(index),
        "seed": source.seed,
        "scene_seed": source.scene_seed(index),
        "level": source.level,
        "mechanic": source.mechanic,
        "statement": statement and statement.name,
        "intervention": take.do,
        "controller_inputs": [{"frame": 0, **{fighter: take.state[f"{fighter}_action"] for fighter in FIGHTERS}}],
        "variables": take.state,
        "impact_frame": take.impact,
        "impact_rule": source.impact,
        "video": video | {"container": "mp4", "codec": "h264", "pixel_format": "yuv420p", "options": ENCODING},
        "graphs": _graphs(source.mechanic, () if source.mechanic else tuple(do.items())),
    }


@lru_cache(maxsize=32)
def _graphs(mechanic: str | None, do: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    """A mechanic's graphs, by statement. Without one, the whole game's, for the contrast's own intervention."""
    from mvalign.causal import graphs  # Workers that only draw are spared networkx.

    if mechanic:
        margin, statements = graphs.mechanic_graph(BATTLE, mechanic), graphs.statements_of(BATTLE, mechanic)
    else:
        margin, statements = graphs.causal_graph(BATTLE), [graphs.open_question(BATTLE, dict(do))] if do else []
    found: dict[str, Any] = {"marginal": graphs.node_link(margin), "parallel_worlds": {}, "counterfactual": {}}
    for statement in statements:
        for kind, graph in graphs.statement_graphs(margin, statement).items():
            found[kind][statement.name] = graphs.node_link(graph)
    return found
