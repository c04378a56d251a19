"""A graph as an SVG picture: causes on the left, effects on the right, in Sugiyama's layers."""

import re
from collections.abc import Hashable
from html import escape
from itertools import pairwise
from statistics import fmean
from typing import Any

import networkx as nx

Layers = list[list[Hashable]]

_LETTER, _BOX, _GUTTER, _MARGIN, _HEADER = 7.3, 26, 64, 20, 44
_SWEEPS = 12
_STYLE = """
text { font: 12px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: #1f2433; text-anchor: middle }
.title { font-weight: bold; text-anchor: start } .key { fill: #667085; text-anchor: start }
path { fill: none; stroke: #667085; stroke-width: 1.1 } path.latent { stroke: #b4bac8; stroke-dasharray: 4 3 }
g rect { fill: #e8effc; stroke: #4469d0 } .twin rect { fill: #fff1e0; stroke: #d9820f }
.set rect { fill: #ffc870; stroke: #a85c00; stroke-width: 2 } g.latent rect { fill: #fff; stroke: #98a0b3 }
"""
_PAGE = """\
<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<title>{title}</title><style>{style}</style>
<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto">\
<polygon points="0,0 8,4 0,8" fill="#667085"/></marker>
<rect width="{width}" height="{height}" fill="#fff"/>
<text class="title" x="{margin}" y="22">{title}</text>
<text class="key" x="{margin}" y="40">{key}</text>
{parts}
</svg>
"""


def svg(graph: nx.DiGraph, title: str) -> str:
    """Variables of the intervened world are orange and primed; latent causes are the small round nodes."""
    labels = {node: _label(node, attributes) for node, attributes in graph.nodes(data=True)}
    widths = {node: max(_BOX, _LETTER * len(label) + 16) for node, (label, _) in labels.items()}
    layered, layers, routes = _layered(graph)
    _untangle(layered, layers)
    rows = _rows(layered, layers)
    spans: dict[Hashable, tuple[float, float]] = {}
    left = float(_MARGIN)
    for layer in layers:
        width = max(widths.get(node, 0) for node in layer)
        spans |= dict.fromkeys(layer, (left, left + width))
        left += width + _GUTTER
    ends = {node: (sum(spans[node]) / 2 - widths[node] / 2, sum(spans[node]) / 2 + widths[node] / 2) for node in graph}
    parts = []
    for route in routes:
        source, target = route[0], route[-1]
        bends = "".join(_bend(spans[a][1], rows[a], spans[b][0] - 10, rows[b]) for a, b in pairwise(route))
        curve = f"M{ends[source][1]:.0f} {rows[source]:.0f}{bends}H{ends[target][0] - 1:.0f}"
        parts.append(f'<path class="{labels[source][1]}" d="{curve}" marker-end="url(#tip)"/>')
    parts += [_box(node, *labels[node], ends[node][0], rows[node], widths[node]) for node in graph]
    key = _key(graph)
    width = max(left - _GUTTER, _MARGIN + _LETTER * max(len(title), len(key))) + _MARGIN
    size = {"width": round(width), "height": round(max(rows.values(), default=_HEADER) + _BOX + 4)}
    return _PAGE.format(
        title=_text(title), key=_text(key), style=_STYLE, margin=_MARGIN, parts="\n".join(parts), **size
    )


def _label(node: str, attributes: dict) -> tuple[str, str]:
    """A node's text and its class."""
    if attributes.get("exogenous"):
        return node[0], "latent"
    if "do" not in attributes:
        return node, "factual"
    name, do = attributes["variable"], attributes["do"]
    return (f"{name}' = {do[name]}", "set") if name in do else (f"{name}'", "twin")


def _key(graph: nx.DiGraph) -> str:
    do: dict[str, str] = next((do for _, do in graph.nodes(data="do") if do), {})
    latents = {node[0] for node, latent in graph.nodes(data="exogenous") if latent}
    notes = [f"' under do({', '.join(f'{name} = {value}' for name, value in do.items())})"] if do else []
    meanings = {"N": "N hidden common cause", "U": "U shared noise"}
    return "; ".join(notes + [meanings[letter] for letter in sorted(latents & meanings.keys())])


def _layered(graph: nx.DiGraph) -> tuple[nx.DiGraph, Layers, list[list[Any]]]:
    """The graph with a waypoint (source, depth) wherever edges pass a layer; its layers; and each edge's route."""
    depth = {node: level for level, nodes in enumerate(nx.topological_generations(graph)) for node in nodes}
    for node in sorted(graph, key=depth.__getitem__, reverse=True):
        if graph.out_degree(node) > graph.in_degree(node):  # Moving it up to its children shortens the edges in all.
            depth[node] = min(depth[child] for child in graph[node]) - 1
    layered = nx.DiGraph()
    layered.add_nodes_from(graph)
    routes = []
    for source, target in graph.edges:
        waypoints = {(source, level): level for level in range(depth[source] + 1, depth[target])}
        depth |= waypoints  # Edges from one source share theirs.
        routes.append([source, *waypoints, target])
        nx.add_path(layered, routes[-1])
    layers = [[node for node in layered if depth[node] == level] for level in sorted(set(depth.values()))]
    return layered, layers, routes


def _untangle(layered: nx.DiGraph, layers: Layers) -> None:
    """Sort each layer by the mean place of its neighbours, sweeping back and forth."""
    place = {node: index / len(layer) for layer in layers for index, node in enumerate(layer)}
    for sweep in range(_SWEEPS):
        neighbours = layered.succ if sweep % 2 else layered.pred
        for layer in layers[:: -1 if sweep % 2 else 1]:
            layer.sort(key=lambda node: fmean(place[other] for other in neighbours[node] or [node]))
            place |= {node: (index + 0.5) / len(layer) for index, node in enumerate(layer)}


def _rows(layered: nx.DiGraph, layers: Layers) -> dict[Hashable, float]:
    """Heights that keep each layer's order, as near to the neighbours' as there is room for."""
    room = {node: 6 if isinstance(node, tuple) else _BOX / 2 + 6 for node in layered}
    rows: dict[Hashable, float] = dict.fromkeys(layered, 0.0)
    for layer in (layers + layers[::-1]) * _SWEEPS:
        wanted = [fmean([rows[other] for other in nx.all_neighbors(layered, node)] or [0]) for node in layer]
        down, up = wanted.copy(), wanted.copy()
        for index in range(1, len(layer)):
            down[index] = max(down[index], down[index - 1] + room[layer[index - 1]] + room[layer[index]])
            up[~index] = min(up[~index], up[-index] - room[layer[-index]] - room[layer[~index]])
        rows |= {node: (low + high) / 2 for node, low, high in zip(layer, down, up, strict=True)}
    top = min(rows.values(), default=0)
    return {node: row - top + _HEADER + _BOX for node, row in rows.items()}


def _bend(x: float, y: float, to_x: float, to_y: float) -> str:
    middle = (x + to_x) / 2
    return f"H{x:.0f}C{middle:.0f} {y:.0f} {middle:.0f} {to_y:.0f} {to_x:.0f} {to_y:.0f}"


def _text(words: str) -> str:
    """Escaped, and without the characters that XML has no spelling for."""
    return escape(re.sub("[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", words))


def _box(node: str, label: str, kind: str, left: float, row: float, width: float) -> str:
    radius = _BOX // 2 if kind == "latent" else 5
    return (
        f'<g class="{kind}"><title>{_text(node)}</title>'
        f'<rect x="{left:.0f}" y="{row - _BOX / 2:.0f}" width="{width:.0f}" height="{_BOX}" rx="{radius}"/>'
        f'<text x="{left + width / 2:.0f}" y="{row + 4:.0f}">{_text(label)}</text></g>'
    )
