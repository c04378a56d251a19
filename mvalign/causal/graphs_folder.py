"""A causal model's graphs as files: JSON and a picture of each."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import networkx as nx

from mvalign.causal import graphs
from mvalign.causal.graphs_drawing import svg
from mvalign.causal.model import CausalModel
from mvalign.errors import InputError
from mvalign.files import write_text
from mvalign.outputs import replacing

MAX_VARIABLES = 200

_Titled = tuple[str, str, nx.DiGraph]
"""A path without its suffix, a title and a graph."""


def write_graphs(
    model: CausalModel,
    out: Path | str,
    mechanic: str | None = None,
    *,
    keep: Collection[str] = (),
    do: Mapping[str, object] | None = None,
    force: bool = False,
) -> list[Path]:
    """Write the DAG, and the graphs of every mechanic or of one. Return the files.

    `keep` and `do` ask, in place of the mechanics, for the mDAG over these variables and the graphs of this
    intervention. An earlier graph of the same name is replaced, and any other file only with `force`.
    """
    if len(model.names) > MAX_VARIABLES:
        raise InputError(f"Graphs are drawn for up to {MAX_VARIABLES} variables. This model has {len(model.names)}.")
    if not model.names:
        raise InputError("This model has no variables, so there is no graph to draw.")
    if mechanic is not None and (keep or do):
        raise InputError("A mechanic brings its own variables and interventions. Give a mechanic or those, not both.")
    found = [("dag", "Causal DAG", graphs.causal_graph(model))]
    if keep or do:
        settings = {
            name: str(value).removesuffix(".0") if name in model.numbers else value
            for name, value in model.resolve(do).items()
        }
        found += _asked_for(model, [model[name].name for name in keep], settings)
    else:
        folders: set[str] = set()
        for name in model.mechanics if mechanic is None else [graphs.statements_of(model, mechanic)[0].mechanic]:
            found += _of_mechanic(model, name, _file_name(name, folders))
    texts = {}
    for stem, title, graph in found:
        texts[Path(out, f"{stem}.json")] = json.dumps(graphs.node_link(graph), indent=1) + "\n"
        texts[Path(out, f"{stem}.svg")] = svg(graph, title)
    with replacing(texts, force=force):
        for path, text in texts.items():
            write_text(path, text)
    return list(texts)


def _asked_for(model: CausalModel, keep: list[str], do: dict[str, str]) -> Iterator[_Titled]:
    graph = graphs.causal_graph(model)
    if keep:
        graph = graphs.marginalised(graph, [*keep, *do])
        yield "marginal", "Marginalised DAG", graph
    if do:
        question = graphs.open_question(model, do, [name for name in model.names if name in graph])
        for kind, worlds in graphs.statement_graphs(graph, question).items():
            yield kind, f"{kind.replace('_', ' ').capitalize()} graph", worlds


def _of_mechanic(model: CausalModel, mechanic: str, folder: str) -> Iterator[_Titled]:
    margin, names = graphs.mechanic_graph(model, mechanic), set[str]()
    yield f"{folder}/marginal", f"{mechanic}: marginalised DAG", margin
    for statement in graphs.statements_of(model, mechanic):
        name = _file_name(statement.name, names)
        for kind, graph in graphs.statement_graphs(margin, statement).items():
            yield f"{folder}/{name}.{kind}", f"{mechanic}, {statement.name}: {kind.replace('_', ' ')} graph", graph


def _file_name(words: str, taken: set[str]) -> str:
    """A user's name for something as a file name that is safe and not yet taken, in any case."""
    name = re.sub(r"[^\w.-]+", "_", words)[:60].strip(".") or "_"
    while name.lower() in taken or name.lower() in ("dag.json", "dag.svg"):
        name += "_"
    taken.add(name.lower())
    return name
