"""A structural causal model over categories and numbers."""

import graphlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvalign.causal import causal_json
from mvalign.causal.formula import Formula
from mvalign.causal.node import State, Worlds, refuse
from mvalign.causal.number import Number
from mvalign.causal.spelling import NAME_KEYS, Vocabulary
from mvalign.causal.statements import Event, Statement
from mvalign.causal.variable import Category, Variable
from mvalign.causal.wording import Wording, check_wording
from mvalign.errors import InputError, unknown

Node = Category | Number
"""A variable with its mechanism. It goes `forward` from a uniform noise, can `abduct` that, and has a `density`."""

Codes = NDArray[Any]
"""Indices of values, (..., variables), in the order of `CausalModel.names`. A number stands for itself, and makes all
of them floats."""

Noise = NDArray[np.float64]
"""Uniform numbers in [0, 1), (worlds, variables)."""


class CausalModel:
    """Variables with their mechanisms, other names for them, statements that should hold, and words for captions."""

    def __init__(
        self,
        variables: Iterable[Node],
        aliases: Mapping[str, str] | None = None,
        statements: Iterable[Statement] = (),
        wording: Wording | None = None,
    ) -> None:
        listed = list(variables)
        self.variables = {variable.name: variable for variable in listed}
        self.names = tuple(self.variables)
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.aliases = dict(aliases or {})
        self.statements = tuple(statements)
        self.wording = dict(wording or {})
        self.categories = {variable.name: variable for variable in listed if isinstance(variable, Category)}
        self.numbers = {variable.name: variable for variable in listed if isinstance(variable, Number)}
        self.values = {name: category.values for name, category in self.categories.items()}
        if len(listed) != len(self.names):
            raise InputError("Two variables have the same name.")
        self._check_references()
        try:
            self.order = tuple(graphlib.TopologicalSorter({v.name: v.parents for v in listed}).static_order())
        except graphlib.CycleError as error:
            raise InputError(f"The causes form a cycle: {' -> '.join(error.args[1])}. Remove one edge.") from None

    def _check_references(self) -> None:
        for variable in self.variables.values():
            self._check_parents(variable)
        for name in self.aliases.values():
            self._variable(name)
        for statement in self.statements:
            done = [(name, (value,)) for name, value in statement.do.items()]
            for name, values in [*statement.given.items(), *statement.then.items(), *done]:
                if name in self.numbers:
                    raise InputError(f"The statement {statement.name} names the number {name}. It takes categories.")
                for value in values:
                    if value not in self._variable(name).values:
                        raise unknown(f"value of {name} in the statement {statement.name}", value, self[name].values)
        check_wording(self.wording, {name: variable.values for name, variable in self.variables.items()})

    def _check_parents(self, variable: Node) -> None:
        name, shape = variable.name, tuple(len(self._variable(parent).values) for parent in variable.parents)
        refuse(name, {"has a parent twice": len(set(variable.parents)) != len(shape)})
        if isinstance(variable, Variable):
            refuse(name, {"needs a row for each state of its parents": variable.table.shape[:-1] != shape})
        for formula in (part for part in vars(variable).values() if isinstance(part, Formula)):
            for term in formula.terms:
                for used, kind, among in (term.numbers, "number", self.numbers), (term.where, "category", self.values):
                    for parent in set(used) - (among.keys() & variable.parents):
                        raise InputError(f"A term of {name} needs {parent} to be a {kind}, and among its parents.")

    def _variable(self, name: str) -> Node:
        if name not in self.variables:
            raise unknown("variable", name, self.names)
        return self.variables[name]

    def __getitem__(self, name: str) -> Any:
        """A variable by its name, in any spelling, or by an alias."""
        if name in self.variables:
            return self.variables[name]
        meant = self._vocabulary.find(str(name), "variable")
        if meant is None:
            raise unknown("variable", name, [*self.names, *self.aliases])
        return self.variables[meant]

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.names, self.aliases, NAME_KEYS)

    @property
    def mechanics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(statement.mechanic for statement in self.statements))

    @property
    def vocabulary(self) -> list[tuple[str, list[str]]]:
        """What a network depends on: the variables in order, each with its values, or with its range in words."""
        ranges = {name: ["{!r} to {!r}".format(*map(float, number.range))] for name, number in self.numbers.items()}
        return [(name, ranges.get(name) or list(self.values[name])) for name in self.names]

    def resolve(self, settings: Mapping[str, object] | None) -> State:
        """Users' names and values in the model's own spelling."""
        if settings is None:
            return {}
        if not hasattr(settings, "items"):
            raise InputError(f'Give variables and values as a dict, such as {{"shield": 1}}, not {settings!r:.80}.')
        resolved: State = {}
        for name, given in settings.items():
            variable = self[name]
            value = variable.resolve(given)
            if resolved.setdefault(variable.name, value) != value:
                raise InputError(f"{variable.name} is given as both {resolved[variable.name]} and {value}. Keep one.")
        return resolved

    def world(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """A state as mechanisms take it."""
        return {name: self.variables[name].encode(value) for name, value in state.items()}

    def state(self, world: Worlds) -> State:
        return {name: self.variables[name].decode(code) for name, code in world.items()}

    def encode(self, state: Mapping[str, Any]) -> Codes:
        """A state as codes. A category that it leaves out is -1, and a number NaN."""
        world = self.world({name: state[name] for name in self.names if name in state})
        codes = [world.get(name, np.nan if name in self.numbers else -1) for name in self.names]
        return np.array(codes, np.float64 if self.numbers else np.int64)

    def decode(self, codes: ArrayLike) -> State:
        world = {}
        for name, code in zip(self.names, np.asarray(codes).tolist(), strict=True):
            if code >= 0 or (name in self.numbers and code < 0):
                world[name] = code
        return self.state(world)

    def worlds(self, codes: Codes) -> Worlds:
        """(worlds, variables) codes as mechanisms take them."""
        columns = dict(zip(self.names, codes.T, strict=True))
        return columns | {name: columns[name].astype(np.int64) for name in self.categories}

    def descendants(self, names: Iterable[str]) -> set[str]:
        """Everything that these variables reach, without themselves unless one reaches another."""
        sources, reached = set(names), set[str]()
        for name in self.order:
            if any(parent in sources or parent in reached for parent in self.variables[name].parents):
                reached.add(name)
        return reached

    def allows(self, name: str, state: Mapping[str, Any]) -> bool:
        """Whether a variable's mechanism could have produced its value in this state."""
        variable = self.variables[name]
        return variable.allows(self.world({member: state[member] for member in (*variable.parents, name)}))

    def do(self, settings: Mapping[str, object]) -> "CausalModel":
        """Pearl's do: the model in which these variables are constants."""
        variables = dict(self.variables)
        for name, value in self.resolve(settings).items():
            variables[name] = variables[name].constant(value)
        return CausalModel(variables.values(), self.aliases, wording=self.wording)

    def noise(self, count: int, seed: int | np.random.Generator = 0, given: Event | None = None) -> Noise:
        """The exogenous noise of `count` worlds; with `given`, of worlds in which that event occurs."""
        random = np.random.default_rng(seed)
        if not given:
            return random.random((count, len(self.names)))
        found, tried, size = np.empty((0, len(self.names))), 0, 256
        while len(found) < count:
            if tried > 2_000_000 and not len(found):
                raise InputError(f"No world in two million has {dict(given)}.")
            found = np.concatenate([found, self._noise_given(self.noise(size, random), given, random)])
            tried, size = tried + size, min(2 * size, 65_536)
        return found[:count]

    def _noise_given(self, noise: Noise, given: Event, random: np.random.Generator) -> Noise:
        """Rejection sampling. A given number is forced, and its density is the world's chance of being kept."""
        numbers = {name: values[0] for name, values in given.items() if name in self.numbers}
        codes = self.solve(noise, numbers)
        weights = self.occurs({name: given[name] for name in given if name not in numbers}, codes).astype(float)
        if not numbers:
            return noise[weights > 0]
        worlds = self.worlds(codes)
        for name in numbers:
            weights *= self.variables[name].density(worlds)
            noise[:, self.columns[name]] = self.variables[name].abduct(worlds)[0]
        return noise[random.random(len(noise)) * weights.max() < weights]

    def solve(self, noise: Noise, do: Mapping[str, object] | None = None) -> Codes:
        """The worlds that this noise leads to. The same noise under another `do` is their counterfactual."""
        worlds = self.world(self.resolve(do))
        codes = np.empty((len(self.names), len(noise)), np.float64 if self.numbers else np.int64)
        for name in self.order:
            if name not in worlds:
                worlds[name] = self.variables[name].forward(worlds, noise[:, self.columns[name]])
            codes[self.columns[name]] = worlds[name]
        return codes.T

    def sample(self, count: int, seed: int | np.random.Generator = 0, do: Mapping[str, object] | None = None) -> Codes:
        return self.solve(self.noise(count, seed), do)

    def occurs(self, event: Event, codes: Codes) -> NDArray[np.bool_]:
        """In which of these worlds the event occurs."""
        found = np.ones(codes.shape[:-1], bool)
        for name, values in event.items():
            found &= np.isin(codes[..., self.columns[name]], [self.variables[name].encode(value) for value in values])
        return found

    def to_json(self) -> dict[str, Any]:
        return causal_json.as_json(self)

    def save(self, path: Path | str) -> None:
        causal_json.write(self.to_json(), Path(path))

    @staticmethod
    def load(path: Path | str) -> "CausalModel":
        from mvalign.causal import schemas

        return schemas.read(Path(path))
