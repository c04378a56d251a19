"""A structural causal model over categorical variables."""

import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvalign.causal import causal_json
from mvalign.causal.statements import Event, Statement
from mvalign.causal.variable import State, Variable, plain
from mvalign.causal.wording import Wording, check_wording
from mvalign.errors import InputError, unknown

Codes = NDArray[np.int64]
"""Indices of values, (..., variables), in the order of `CausalModel.names`."""

Noise = NDArray[np.float64]
"""Uniform numbers in [0, 1), (worlds, variables)."""


class CausalModel:
    """Variables with their mechanisms, other names for them, statements that should hold, and words for captions."""

    def __init__(
        self,
        variables: Iterable[Variable],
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
        self.values = {variable.name: variable.values for variable in listed}
        if len(listed) != len(self.names):
            raise InputError("Two variables have the same name.")
        self._check_references()
        try:
            self.order = tuple(graphlib.TopologicalSorter({v.name: v.parents for v in listed}).static_order())
        except graphlib.CycleError as error:
            raise InputError(f"The causes form a cycle: {' -> '.join(error.args[1])}. Remove one edge.") from None

    def _check_references(self) -> None:
        for variable in self.variables.values():
            shape = tuple(len(self._variable(parent).values) for parent in variable.parents)
            if variable.table.shape[:-1] != shape:
                raise InputError(f"The table of {variable.name} needs a row for each state of its parents.")
        for name in self.aliases.values():
            self._variable(name)
        for statement in self.statements:
            done = [(name, (value,)) for name, value in statement.do.items()]
            for name, values in [*statement.given.items(), *statement.then.items(), *done]:
                for value in values:
                    if value not in self._variable(name).values:
                        raise unknown(f"value of {name} in the statement {statement.name}", value, self[name].values)
        check_wording(self.wording, self.variables)

    def _variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise unknown("variable", name, self.names)
        return self.variables[name]

    def __getitem__(self, name: str) -> Variable:
        """A variable by its name, in any case, or by an alias."""
        if name in self.variables:
            return self.variables[name]
        spellings = {plain(alias): meant for alias, meant in self.aliases.items()} | {plain(n): n for n in self.names}
        if plain(str(name)) not in spellings:
            raise unknown("variable", name, [*self.names, *self.aliases])
        return self.variables[spellings[plain(str(name))]]

    @property
    def mechanics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(statement.mechanic for statement in self.statements))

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

    def encode(self, state: Mapping[str, str]) -> Codes:
        """A state as codes; -1 stands for a variable that it leaves out."""
        return np.array([v.codes[state[n]] if n in state else -1 for n, v in self.variables.items()], np.int64)

    def decode(self, codes: ArrayLike) -> State:
        pairs = zip(self.variables.values(), np.asarray(codes).tolist(), strict=True)
        return {variable.name: variable.values[code] for variable, code in pairs if code >= 0}

    def descendants(self, names: Iterable[str]) -> set[str]:
        """Everything that these variables reach, without themselves unless one reaches another."""
        sources, reached = set(names), set[str]()
        for name in self.order:
            if any(parent in sources or parent in reached for parent in self.variables[name].parents):
                reached.add(name)
        return reached

    def chance(self, name: str, state: Mapping[str, str]) -> float:
        """The probability of a variable's value in this state, given its parents."""
        variable = self.variables[name]
        return float(variable.table[tuple(self.variables[n].codes[state[n]] for n in (*variable.parents, name))])

    def do(self, settings: Mapping[str, object]) -> "CausalModel":
        """Pearl's do: the model in which these variables are constants."""
        variables = dict(self.variables)
        for name, value in self.resolve(settings).items():
            variable = variables[name]
            variables[name] = replace(variable, parents=(), table=np.eye(len(variable.values))[variable.codes[value]])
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
            noise = self.noise(size, random)
            found = np.concatenate([found, noise[self.occurs(given, self.solve(noise))]])
            tried, size = tried + size, min(2 * size, 65_536)
        return found[:count]

    def solve(self, noise: Noise, do: Mapping[str, object] | None = None) -> Codes:
        """The worlds that this noise leads to. The same noise under another `do` is their counterfactual."""
        settings = self.resolve(do)
        codes = np.empty((len(self.names), len(noise)), np.int64)
        for name in self.order:
            variable, column = self.variables[name], self.columns[name]
            if name in settings:
                codes[column] = variable.codes[settings[name]]
            else:
                bounds = variable.bounds[tuple(codes[self.columns[parent]] for parent in variable.parents)]
                codes[column] = (noise[:, column, None] >= bounds[..., 1:]).sum(-1)
        return codes.T

    def sample(self, count: int, seed: int | np.random.Generator = 0, do: Mapping[str, object] | None = None) -> Codes:
        return self.solve(self.noise(count, seed), do)

    def occurs(self, event: Event, codes: Codes) -> NDArray[np.bool_]:
        """In which of these worlds the event occurs."""
        found = np.ones(codes.shape[:-1], bool)
        for name, values in event.items():
            found &= np.isin(codes[..., self.columns[name]], [self.variables[name].codes[value] for value in values])
        return found

    def to_json(self) -> dict[str, Any]:
        parts = causal_json.Parts(self.variables.values(), self.aliases, self.statements, self.wording)
        return causal_json.as_json(parts)

    def save(self, path: Path | str) -> None:
        causal_json.write(self.to_json(), Path(path))

    @staticmethod
    def load(path: Path | str) -> "CausalModel":
        parts = causal_json.read(Path(path))
        try:
            return CausalModel(*parts)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


# Programs import these as the functions of `mvalign.causal.storage`.
load, save, to_json = CausalModel.load, CausalModel.save, CausalModel.to_json
