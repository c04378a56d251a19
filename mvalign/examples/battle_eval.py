"""The game as a testbed: beside contrasts, it has data for the judge, instances of each statement and an oracle."""

import csv
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.pictures.scaling import fit
from mvalign.contrasts.simulation import names_a_function
from mvalign.contrasts.training_data import ENDLESS
from mvalign.editing.editor import Editor
from mvalign.evaluation.cases import Testbed
from mvalign.evaluation.options import Options
from mvalign.game import BATTLE, GameClips, GameContrasts, render, render_clip

CONTRASTS, CLIPS = 200, 40
SPARE = 200
"""With --variable, most contrasts are passed over."""
CONTRASTS_A_TRIAL = 8
"""Each statement is tried once for so many contrasts scored."""
JUDGE_SEED, JUDGE_CHANGES = 714, 16
"""The judge's worlds have many variables set against the rules, so it cannot tell an effect from its causes."""
JUDGE = Path(__file__).parents[1] / "models" / "battle_judge"


def testbed_for(data: Path | None, models: list[Editor], options: Options) -> tuple[Testbed | Path, Options]:
    """What `mvalign eval` scores on: a simulator, a folder, or by default the game."""
    if data:
        return data if names_a_function(data) else recognised(Testbed.of_folder(data, models), options.limit), options
    if any(editor.backbone.clips for editor in models):
        count = options.limit or CLIPS
        return turns(count, options.seed, spare=SPARE if options.variable else 1), replace(options, limit=count)
    count, size = options.limit or CONTRASTS, max([64, *(max(editor.size) for editor in models)])
    return battle(count, size, options.seed, spare=SPARE if options.variable else 1), replace(options, limit=count)


def battle(count: int = CONTRASTS, size: int = 64, seed: int = 0, *, spare: int = 1) -> Testbed:
    """Contrasts of the public stream, which training never draws: `spare` times `count`, if some are passed over."""
    source = GameContrasts(count * spare, seed, size=size)
    testbed = Testbed(source, "the battle game", training_pairs=GameContrasts(ENDLESS, stream="training"))
    return _furnished(testbed, count, seed, lambda name: _scene(source, name))


def turns(count: int = CLIPS, seed: int = 0, *, spare: int = 1) -> Testbed:
    """The same contrasts as clips. They have an oracle, and no judge."""
    source = GameClips(count * spare, seed)
    return Testbed(source, "the battle game", render=lambda name, state: render_clip(state, _scene(source, name)))


def _scene(source: GameContrasts, contrast: str) -> int:
    return source.scene_seed(int(contrast.rpartition("-")[2]))


def recognised(testbed: Testbed, count: int | None = None) -> Testbed:
    """A folder that `mvalign generate` wrote gets all that the game has. Any other is left as it is."""
    folder = testbed.source
    same_rules = folder.causal.to_json() | {"wording": None} == BATTLE.to_json() | {"wording": None}
    if not (
        isinstance(folder, ContrastFolder) and same_rules and not folder.timing and (seeds := _scene_seeds(folder))
    ):
        return testbed
    world = folder[0].worlds[0]
    drawn = render(world.state, seeds[folder.id(0)])
    if not np.array_equal(drawn, fit(world.picture, drawn.shape[1::-1])):
        return testbed
    return _furnished(testbed, min(count or CONTRASTS, len(folder)), 0, seeds.__getitem__)


def _furnished(testbed: Testbed, count: int, seed: int, scene: Callable[[str], int]) -> Testbed:
    """The trials come from the benchmark's stream: `generate --mechanic` writes the public one, to train on."""
    statements = Counter(statement.mechanic for statement in BATTLE.statements)
    each = max(1, count // CONTRASTS_A_TRIAL)
    return replace(
        testbed,
        judge_data=GameContrasts(ENDLESS, JUDGE_SEED, stream="training", changes=JUDGE_CHANGES),
        trained_judge=JUDGE,
        trials=[GameContrasts(each * n, seed, mechanic=name, stream="benchmark") for name, n in statements.items()],
        render=lambda name, state: render(state, scene(name)),
    )


def _scene_seeds(folder: ContrastFolder) -> dict[str, int]:
    """Of every contrast, or none."""
    try:
        with (folder.path / "metadata.csv").open(encoding="utf-8", newline="") as table:
            seeds = {row["contrast"]: int(row["_scene_seed"]) for row in csv.DictReader(table)}
    except (OSError, KeyError, TypeError, ValueError, csv.Error):
        return {}
    return seeds if all(seeds.get(folder.id(index), -1) >= 0 for index in range(len(folder))) else {}
