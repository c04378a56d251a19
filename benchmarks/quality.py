"""A model of the game against the truth, on contrasts that training never draws, all through `Editor.edit`."""

import argparse
import io
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from mvalign import Editor
from mvalign.causal import counterfactuals
from mvalign.contrasts.contrast import Pixels, World
from mvalign.contrasts.montage import montage
from mvalign.contrasts.pictures import save_picture
from mvalign.evaluation.truth import Score, score, summary
from mvalign.game import BATTLE, GameContrasts, render
from mvalign.game.scene import backdrop

EACH = 200


def told(editor: Editor, picture: Pixels, factual: World, target: World) -> Pixels:
    return np.asarray(editor.edit(picture, set=target.state, given=factual.state, allow_unfamiliar=True).image)


def row(name: str, scores: list[Score]) -> str:
    found = summary(scores)
    shares = f"{found['landed']:.1%} | {found['clean']:.1%} | {found['kept']:.3%} | {found['flawless']:.1%}"
    return f"| {name} | {found['psnr']:.1f} | {shares} |"


def modes(editor: Editor, source: GameContrasts) -> None:
    scores, right = defaultdict(list), Counter()
    for factual, truth in (contrast.worlds for contrast in iter(source)):
        picture, do = factual.picture, {name: truth.state[name] for name in truth.intervened}
        there, whole = told(editor, picture, factual, truth), editor.edit(picture, set=do, allow_unfamiliar=True)
        edits = {
            "copy the input": picture,
            "told": there,
            "read": editor.edit(picture, set=truth.state, allow_unfamiliar=True).image,
            "end to end": whole.image,
            "the oracle's states": editor.edit(picture, set=do, given=factual.state, allow_unfamiliar=True).image,
        }
        for name, edit in edits.items():
            scores[name].append(score(picture, np.asarray(edit), truth.picture))
        scores["told, and back"].append(score(truth.picture, told(editor, there, truth, factual), picture))
        for state, world in (whole.factual, factual), (editor.read(truth.picture).state, truth):
            right.update(name for name in state if state[name] == world.state[name])
    print("| Mode | PSNR | landed | clean | kept | flawless |\n" + "|---" * 6 + "|")
    print("\n".join(itertools.starmap(row, scores.items())))
    worst = sorted(BATTLE.names, key=right.__getitem__)[:5]
    print("\nThe reader's worst, in both worlds:", ", ".join(f"{n} {right[n] / 2 / len(source):.2%}" for n in worst))


def setting(name: str, stream: str, seed: int) -> Iterator[tuple[World, World]]:
    """The default contrasts that set this variable alone, and in which something visibly changes."""
    source = GameContrasts(10**7, seed, stream=stream)
    alone = (source[i].worlds for i in range(len(source)) if list(source.settings(i)[1].do) == [name])
    return ((factual, truth) for factual, truth in alone if not np.array_equal(factual.picture, truth.picture))


def variables(editor: Editor, stream: str) -> None:
    found = {}
    for seed, name in enumerate(BATTLE.names, 100):
        pairs = itertools.islice(setting(name, stream, seed), EACH)
        found[name] = summary(score(f.picture, told(editor, f.picture, f, t), t.picture) for f, t in pairs)
    print(f"\n| Variable, {EACH} edits each | PSNR | landed | clean |\n" + "|---" * 4 + "|")
    for name, one in sorted(found.items(), key=lambda item: item[1]["landed"]):
        print(f"| `{name}` | {one['psnr']:.1f} | {one['landed']:.1%} | {one['clean']:.1%} |")


def chains(editor: Editor, stream: str) -> None:
    """Five edits in a row. The scenery is what shows the backdrop in all six true frames, a margin from all else."""
    source, random, kept = GameContrasts(EACH, 1, level=1, stream=stream), np.random.default_rng(0), defaultdict(list)
    for index in range(len(source)):
        first, seed = source[index].worlds[0], source.scene_seed(index)
        state, picture, covered = first.state, first.picture, first.picture != bare(first, seed)
        for name in random.choice([name for name in BATTLE.names if name != "background"], 5):
            value = random.choice([value for value in BATTLE[name].values if value != state[name]])
            edit = editor.edit(picture, set={name: value}, given=state, allow_unfamiliar=True)
            state, picture = edit.counterfactual, np.asarray(edit.image)
            covered |= render(state, seed) != first.picture
        for margin in 0, 2, 4, 8:
            near = sliding_window_view(np.pad(covered.any(-1), margin), (2 * margin + 1,) * 2).any((2, 3))
            kept[margin].append((picture == first.picture).all(-1)[~near].mean())
    print(
        "\n| After five edits, margin | Scenery that is bit-identical | Frames in which all of it is |\n|---|---|---|"
    )
    for margin, shares in kept.items():
        print(f"| {margin} pixels | {np.mean(shares):.3%} | {np.mean(np.array(shares) == 1):.1%} |")


def bare(world: World, seed: int) -> Pixels:
    return np.array(backdrop(seed, world.state["background"]).get_view("3")).swapaxes(0, 1)


def spoilt(editor: Editor, stream: str) -> None:
    """A frame gets its shield if the edit lands, judged against the clean frames at the game's own size."""

    def jpeg(image: Image.Image) -> Image.Image:
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        return Image.open(file)

    ways = {
        "512 pixels, JPEG at quality 90": lambda image: jpeg(image.resize((512, 512), Image.NEAREST)),
        "64 pixels, JPEG at quality 90": jpeg,
        "512 pixels rescaled to 400": lambda image: image.resize((512, 512), Image.NEAREST).resize((400, 400)),
    }
    source, landed = GameContrasts(EACH, 2, do={"shield": 1}, stream=stream), Counter()
    for index in range(EACH):
        factual = source[index].worlds[0]
        truth = render(next(counterfactuals(BATTLE, factual.state, source.do)).state, source.scene_seed(index))
        for name, spoil in ways.items():
            edit = editor.edit(spoil(Image.fromarray(factual.picture)), set=source.do, allow_unfamiliar=True).image
            landed[name] += score(factual.picture, np.asarray(edit.resize((64, 64), Image.NEAREST)), truth).landed
    print("Frames that get their shield:", "; ".join(f"{name}: {count / EACH:.1%}" for name, count in landed.items()))


def sheet(editor: Editor, source: GameContrasts, path: Path) -> None:
    """The first 16 contrasts, told, whatever they show."""
    halves = []
    for start in 0, 8:
        pairs = [source[index].worlds for index in range(start, start + 8)]
        columns = [(f.picture, told(editor, f.picture, f, t), t.picture) for f, t in pairs]
        above = ["\n".join(f"{name}\n  = {t.state[name]}" for name in t.intervened) for _, t in pairs]
        below = [f"{s.psnr:.1f} dB" if s.changed else "no change" for s in itertools.starmap(score, columns)]
        halves.append(montage(list(zip(*columns, strict=True)), ("factual", "edit", "truth"), above, below))
    save_picture(np.concatenate(halves), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default the shipped one")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--stream", choices=["public", "validation"], default="public", help="tune on validation")
    parser.add_argument("--sheet", type=Path, help="also draw the first 16 edits here")
    parser.add_argument("--variables", action="store_true", help="instead, score each variable by itself")
    arguments = parser.parse_args()
    editor, source = Editor.load(arguments.model), GameContrasts(arguments.count, stream=arguments.stream)
    if arguments.variables:
        variables(editor, arguments.stream)
        return
    if arguments.sheet:
        sheet(editor, source, arguments.sheet)
    modes(editor, source)
    chains(editor, arguments.stream)
    spoilt(editor, arguments.stream)


if __name__ == "__main__":
    main()
