"""The questions that editors are asked: which contrasts, and each edit that a contrast holds."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mvalign.causal import CausalModel, State, counterfactuals
from mvalign.contrasts.contrast import Contrast, ContrastSource, Pixels, World, distinct_sizes, timing_of
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.noise import noise_tolerance
from mvalign.contrasts.pictures.digests import contrast_digest
from mvalign.contrasts.pictures.scaling import Size, fit, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.simulation import Simulator
from mvalign.contrasts.tables.kinds import MOST_CATEGORIES
from mvalign.contrasts.training_data import LOSSY_TOLERANCE
from mvalign.editing.editor import Editor
from mvalign.errors import InputError, counted
from mvalign.evaluation.options import Options

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Testbed:
    """Contrasts to score on, and what only their maker can add."""

    __test__ = False

    source: ContrastSource
    name: str = "contrasts"
    judge_data: ContrastSource | None = None
    """What the judge trains on. By default, a folder's training split, less what is scored."""
    trials: Sequence[ContrastSource] = ()
    """Instances of the causal statements. By default, those among the scored edits."""
    render: Callable[[str, State], Pixels] | None = None
    """Draws any state in the scene of the contrast with this id, for the oracle."""
    training_pairs: ContrastSource | None = None
    """What the baselines go by. By default, a folder's training split, less what is scored."""
    trained_judge: Path | None = None
    """What the default training on `judge_data` gives, if that has been done already."""

    @staticmethod
    def of_folder(path: str | os.PathLike[str], editors: Iterable[Editor] = ()) -> "Testbed":
        return Testbed(_opened(path, editors), str(path))

    @staticmethod
    def of_simulator(
        simulator: Simulator, editors: Iterable[Editor] = (), count: int = 200, seed: int = 0
    ) -> "Testbed":
        """Contrasts of seeds that training never draws. The judge and the baselines learn from its survey."""
        survey = _opened(simulator.survey(), editors)
        known = survey.split("train")
        return Testbed(simulator.test_set(survey, count, seed), simulator.name, known, training_pairs=known)


def _opened(path: str | os.PathLike[str], editors: Iterable[Editor]) -> ContrastFolder:
    """Numeric columns become the ranges, numbers or categories that the models trained on."""
    models = [editor.causal for editor in editors]
    numbers = {name for causal in models for name in causal.numbers}
    categories = {name: category for causal in models for name, category in causal.categories.items()}
    if both := numbers.intersection(categories):
        raise InputError(f"{min(both)} is a number to one model only. Score them one at a time.")
    bins = {name: list(category.edges) for name, category in categories.items() if category.edges}
    most = None if categories else MOST_CATEGORIES
    return ContrastFolder.open(path, bins or None, numbers=numbers, most_categories=most)


@dataclass(frozen=True)
class Case:
    """One edit: a factual picture, what is asked of it, and the true answer if there is one."""

    contrast: str
    picture: Pixels
    factual: Prompt
    target: Prompt
    do: State
    truth: Pixels | None
    names: tuple[str, ...] = ()
    """What a file with this edit may be called, the likeliest first."""

    def asking(self, factual: Prompt, target: Prompt) -> "Case":
        return replace(self, factual=factual, target=target)

    def unchanged(self) -> "Case":
        return self.asking(self.factual, self.factual)


def edits_of(contrast: Contrast, size: Size, files: Sequence[str] = ()) -> Iterator[Case]:
    """From the first world to each of the others."""
    pictures = fit(np.stack([world.picture for world in contrast.worlds]), size)
    first = contrast.worlds[0]
    for place, world in enumerate(contrast.worlds[1:], 1):
        names = list(files[place : place + 1])
        if len(contrast.worlds) == 2:
            names += [contrast.id, *files[:1]]
        else:
            names.append(f"{contrast.id}_{place}")
        prompts = Prompt.of_edit(first, world)
        yield Case(contrast.id, pictures[0], *prompts, _intervention(first, world), pictures[place], tuple(names))


def _intervention(first: World, second: World) -> State:
    """What either world says was set; if neither says, all that differs."""
    said = {*first.intervened, *second.intervened}
    if said:
        return {name: value for name, value in second.state.items() if name in said}
    return {name: value for name, value in second.state.items() if first.state.get(name) != value}


def _imagined(contrast: Contrast, size: Size, causal: CausalModel, name: str, seed: Sequence[int]) -> Case:
    """For a lone picture: `name` set to another value, with its likeliest effects and no truth."""
    (world,), random = contrast.worlds, np.random.default_rng(seed)
    do: State = {}
    if name in causal.numbers:  # As another picture might have it.
        do[name] = float(np.clip(causal.sample(1, random)[0, causal.columns[name]], *causal.numbers[name].range))
    else:
        do[name] = str(random.choice([value for value in causal[name].values if value != world.state[name]]))
    target = next(counterfactuals(causal, world.state, do)).state
    return Case(contrast.id, fit(np.asarray(world.picture), size), Prompt(world.state), Prompt(target), do, None)


@dataclass
class Caveats:
    """What an evaluation has to say beside its figures."""

    warnings: list[str] = field(default_factory=list)
    not_computed: dict[str, str] = field(default_factory=dict)
    """What is missing, and why."""

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            log.warning("%s", text)


class Cases:
    """The edits to score, read as they are needed so that memory does not grow with the data."""

    def __init__(
        self, testbed: Testbed, editors: Sequence[Editor], size: Size, options: Options, caveats: Caveats
    ) -> None:
        self.testbed, self.editors, self.size, self.options, self.caveats = testbed, editors, size, options, caveats
        self.source, self.causal, self.name = testbed.source, testbed.source.causal, testbed.name
        self.folder = self.source if isinstance(self.source, ContrastFolder) else None
        self.timing = timing_of(self.source)
        self.mixed = len(distinct_sizes(self.source)) > 1
        """Each contrast is then scored at its own size."""
        self.tolerance = LOSSY_TOLERANCE if self.folder and self.folder.lossy else 0
        if self.folder and self.folder.paired:
            self.tolerance = max(self.tolerance, noise_tolerance(self.folder))
        self.variable = self.causal[options.variable].name if options.variable else None
        self._trained_on = set[str]().union(*(editor.model.trained_on() for editor in editors))
        self.seen: set[int] = set()
        """The contrasts that a model trained on, as far as they have been met. None is scored."""
        self.indices = self._chosen()
        self.paired = self._paired()

    def __len__(self) -> int:
        """At most this many contrasts."""
        return min(len(self.indices), self.options.limit or len(self.indices))

    def __iter__(self) -> Iterator[Case]:
        """A pass that reaches the end says what it left out."""
        left_out = Counter[str]()
        count = 0
        for index in self.indices:
            contrast = self.source[index]
            if not self.folder and self._trained_on and contrast_digest(contrast) in self._trained_on:
                self.seen.add(index)
                continue
            cases = [case for case in self._cases(index, contrast, left_out) if self._wanted(case, left_out)]
            if not cases:
                continue
            yield from cases
            count += 1
            if count == self.options.limit:
                break
        reasons = [f"{counted(number, 'edit')} left out: {reason}." for reason, number in left_out.items()]
        if len(self.seen) == len(self.source):
            raise self._nothing_unseen()
        if self.seen:
            scored = f"Scored on {counted(count, 'unseen contrast')}."
            reasons.insert(0, f"{counted(len(self.seen), 'contrast')} left out: a model trained on them. {scored}")
        if not count:
            about = f" that sets {self.variable} alone and visibly" if self.variable else ""
            raise InputError(" ".join([f"{self.name} has no edit to score{about}.", *reasons[:2]]))
        if self.variable and count < (self.options.limit or 0):
            reasons.append(f"Only {counted(count, 'contrast')} of {self.name} set {self.variable} alone and visibly.")
        for reason in reasons:
            self.caveats.warn(reason)

    def trials(self) -> Iterator[Case]:
        """Those that may be instances of a causal statement."""
        if not self.testbed.trials:
            yield from self
        for source in self.testbed.trials:
            for index in range(len(source)):
                for case in edits_of(source[index], self.size):
                    if all(_knows(editor, case) for editor in self.editors):
                        yield case

    def unscored(self) -> ContrastFolder | None:
        """A folder's training split, less the contrasts that may be scored."""
        if not self.folder:
            return None
        scored, train = {self.folder.indices[index] for index in self.indices}, self.folder.split("train")
        return train.subset(index for index, place in enumerate(train.indices) if place not in scored)

    def _chosen(self) -> Sequence[int]:
        """Of a folder, its test split if it has one, less what a model trained on."""
        chosen: Sequence[int] = range(len(self.source))
        if not self.folder:
            # A model that trained on fresh contrasts lists none, but knows their source.
            if self.source.fingerprint in {editor.model.record.fingerprint for editor in self.editors} - {""}:
                raise self._nothing_unseen()
            return chosen
        if self.folder.has_split_column:
            test = set(self.folder.split("test").indices)
            chosen = [index for index in chosen if self.folder.indices[index] in test] or chosen
            if not test:
                self.caveats.warn(f"{self.name} has no test split, so it is scored as if it had no splits.")
        if self._trained_on:
            digests = self.folder.digests()
            self.seen = {index for index in chosen if digests[index] in self._trained_on}
        if chosen and len(self.seen) == len(chosen):
            raise self._nothing_unseen()
        return [index for index in chosen if index not in self.seen]

    def _nothing_unseen(self) -> InputError:
        return InputError(
            f"{self.name} has no contrast to score that is new to {' and '.join(one.name for one in self.editors)}: "
            f"all were trained on. Score on others, with {'other --data' if self.folder else 'another --seed'}."
        )

    def _paired(self) -> bool:
        if not len(self.source):
            raise InputError(f"{self.name} has no contrasts.")
        paired = self.folder.subset(self.indices).paired if self.folder else len(self.source[0].worlds) > 1
        if not (paired or self._settable):
            raise InputError(f"{self.name} has neither pairs nor variables that vary, so there is no edit to ask for.")
        return paired

    @cached_property
    def _settable(self) -> list[str]:
        names = [self.variable] if self.variable else self.causal.names
        return [name for name in names if name in self.causal.numbers or len(self.causal[name].values) > 1]

    def _cases(self, index: int, contrast: Contrast, left_out: Counter[str]) -> Iterator[Case]:
        size = size_of(contrast.worlds[0].picture) if self.mixed else self.size
        if len(contrast.worlds) > 1:
            yield from edits_of(contrast, size, self.folder.file_names(index) if self.folder else ())
        elif self.paired:
            left_out["a lone picture has no true counterfactual"] += 1
        else:
            name = self._settable[index % len(self._settable)]
            yield _imagined(contrast, size, self.causal, name, [self.options.seed, index])

    def _wanted(self, case: Case, left_out: Counter[str]) -> bool:
        if self.variable and (list(case.do) != [self.variable] or np.array_equal(case.picture, case.truth)):  # type: ignore[arg-type]
            return False
        for editor in self.editors:
            if not _knows(editor, case):
                left_out[f"{editor.name} never trained on one of the values"] += 1
                return False
        return True


def spelt(editor: Editor, state: Mapping[str, Any]) -> State:
    """The part of a state that a model has, in its spelling. A model with no variables takes any, as a caption."""
    if not editor.causal.names:
        return dict(state)
    return editor.causal.resolve({name: value for name, value in state.items() if name in editor.causal.variables})


def computed_anew(
    compute: Callable[[list[Case]], Sequence[T]], cases: Sequence[Case], earlier: Sequence[Case], answers: Sequence[T]
) -> list[T]:
    """`compute(cases)`. One between the same two states as the earlier case at its place takes that one's answer."""
    new = {}
    for place, (case, before) in enumerate(zip(cases, earlier, strict=True)):
        if (case.factual.state, case.target.state) != (before.factual.state, before.target.state):
            new[place] = case
    fresh = dict(zip(new, compute(list(new.values())), strict=True)) if new else {}
    return [fresh.get(place, answer) for place, answer in enumerate(answers)]


def _knows(editor: Editor, case: Case) -> bool:
    """Whether it trained on every value of both worlds. What it reads or infers by itself, it draws regardless."""
    if not editor.causal.names:
        return True
    try:
        for prompt in case.factual, case.target:
            editor.resolve(spelt(editor, prompt.state))
    except InputError:
        return False
    return True
