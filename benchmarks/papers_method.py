"""Abduction, action, prediction against the truth: told and unmasked, with reconstruction and drawing from noise."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mvalign import Editor
from mvalign.contrasts.contrast import Pixels, World
from mvalign.contrasts.montage import montage
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.methods import Settings
from mvalign.evaluation.judge import judge_for
from mvalign.evaluation.truth import psnr, score, summary
from mvalign.examples.battle_eval import battle
from mvalign.game import BATTLE, GameContrasts
from mvalign.game.turn import shows

BATCH, JUDGE_STEPS = 25, 1500
Pairs = Sequence[Sequence[World]]


def drawn(editor: Editor, pairs: Pairs, settings: Settings, world: int = 1) -> list[Pixels]:
    """Each factual picture under the state of this world of its pair."""
    pictures: list[Pixels] = []
    for start in range(0, len(pairs), BATCH):
        batch = pairs[start : start + BATCH]
        factual, target = ([Prompt(pair[which].state) for pair in batch] for which in (0, world))
        pictures.extend(editor.draw(np.stack([pair[0].picture for pair in batch]), factual, target, settings).pictures)
    return pictures


def seed_power(editor: Editor, pairs: Pairs, steps: int) -> float:
    total = 0.0
    for start in range(0, len(pairs), BATCH):
        worlds = [pair[0] for pair in pairs[start : start + BATCH]]
        seeds = editor.seeds(np.stack([one.picture for one in worlds]), [Prompt(one.state) for one in worlds], steps)
        total += seeds.square().mean((1, 2, 3)).sum().item()
    return total / len(pairs)


def row(kind: str, name: str, pairs: Pairs, edits: Sequence[Pixels]) -> None:
    found = summary(score(f.picture, edit, t.picture) for (f, t), edit in zip(pairs, edits, strict=True))
    shares = f"{found['landed']:.1%} | {found['clean']:.1%} | {found['kept']:.1%} | {found['flawless']:.1%}"
    print(f"| {kind} | {name} | {found['psnr']:.1f} | {shares} |", flush=True)


def edits(editor: Editor, kinds: dict[str, Pairs], ways: dict[str, Settings]) -> None:
    print("| Contrasts | Editor | PSNR | landed | clean | kept | flawless |\n" + "|---" * 7 + "|")
    for kind, pairs in kinds.items():
        row(kind, "copy the input", pairs, [pair[0].picture for pair in pairs])
        for name, settings in ways.items():
            row(kind, name, pairs, drawn(editor, pairs, settings))


def reconstructions(editor: Editor, kinds: dict[str, Pairs], settings: Settings) -> None:
    print("\n| Contrasts | Reconstruction, dB | Seeds' power |\n|---|---|---|")
    for kind, pairs in kinds.items():
        again = drawn(editor, pairs, settings, world=0)
        decibels = np.mean([psnr(picture, pair[0].picture) for picture, pair in zip(again, pairs, strict=True)])
        print(f"| {kind} | {decibels:.1f} | {seed_power(editor, pairs, settings.steps):.2f} |", flush=True)


def samples(editor: Editor, source: GameContrasts, steps: int | None, sheet: Path | None) -> None:
    """A variable is visible if another value of it would change a pixel of the state's true frame."""
    worlds = [source[index].worlds[0] for index in range(len(source))]
    pictures = [editor.sample([Prompt(world.state)], seed, steps)[0] for seed, world in enumerate(worlds)]
    if sheet:
        save_picture(montage([pictures[at : at + 8] for at in range(0, 32, 8)], side=128), sheet)
    visible = []
    for index, world in enumerate(worlds):
        visible.append([name for name in BATTLE.names if shows(world.state, source.scene_seed(index), name)])
    judge = judge_for(battle().judge_data, JUDGE_STEPS, editor.backbone.device)
    print("\n| Pictures | Visible variables read as asked | Pictures with all of them |\n|---|---|---|")
    true = [world.picture for world in worlds]
    kinds = {"drawn from noise": pictures, "true frames": true, "frames of other states": true[1:] + true[:1]}
    for kind, shown in kinds.items():
        right = []
        for state, world, names in zip(judge.read(shown), worlds, visible, strict=True):
            right.append([state[name] == world.state[name] for name in names])
        print(f"| {kind} | {np.concatenate(right).mean():.1%} | {np.mean([all(one) for one in right]):.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default the shipped one")
    parser.add_argument("--count", type=int, default=1000, help="contrasts of each kind")
    parser.add_argument("--samples", type=int, default=200, help="pictures drawn from noise; 0 for none")
    parser.add_argument("--stream", choices=["public", "validation"], default="public", help="tune on validation")
    parser.add_argument("--method", action="append", default=[], help="also score this method, raw; repeatable")
    parser.add_argument("--steps", type=int, help="by default the model's")
    parser.add_argument("--least-noise", type=float, help="by default the model's")
    parser.add_argument("--sheet", type=Path, help="also put the first 32 samples here")
    arguments = parser.parse_args()
    editor = Editor.load(arguments.model)
    if arguments.least_noise:
        sampler = editor.model.for_method("ddim")
        vars(sampler)["edit"] = sampler.edit.model_copy(update={"least_noise": arguments.least_noise})
    kinds = {}
    for kind, mechanic in ("shield", "shield"), ("any variable", None):
        source = GameContrasts(arguments.count, mechanic=mechanic, stream=arguments.stream)
        kinds[kind] = [source[index].worlds for index in range(len(source))]
    ways = {f"`{name}`": editor.settings(name, arguments.steps, raw=True) for name in ["ddim", *arguments.method]}
    edits(editor, kinds, ways)
    reconstructions(editor, kinds, ways["`ddim`"])
    if arguments.samples:
        source = GameContrasts(arguments.samples, level=1, stream=arguments.stream)
        samples(editor, source, arguments.steps, arguments.sheet)


if __name__ == "__main__":
    main()
