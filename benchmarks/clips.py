"""Train on clips with the user's command, and score unseen ones. Without DATA, score a model of the game.

    python benchmarks/clips.py DATA --out runs/clips [--frame-by-frame] [KEY=VALUE ...]
    python benchmarks/clips.py [--model runs/battle-clips] [--frame-by-frame]
    python benchmarks/clips.py --lengths   # the time and memory of an edit, against its length

DATA is a contrast folder. The same command again resumes.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mvalign import Editor, Prompt
from mvalign.backbones.clip.backbone import Clips
from mvalign.editing.methods import Settings, draw
from mvalign.evaluation import Testbed, evaluate
from mvalign.examples.battle_eval import turns
from mvalign.game import BATTLE
from mvalign.networks.clips.config import ClipArchitecture, ClipSpec

TIMED = 5


def trained(out: Path, words: list[Any]) -> Editor:
    if not (out / "mvalign.json").exists():
        command = [sys.executable, "-m", "mvalign", "train", "--out", out, *words, "wandb=off"]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return Editor.load(out)


def show(name: str, scores: dict[str, Any], over_time: dict[str, Any] | None = None) -> None:
    cells = [name, f"{scores['psnr']:.1f}", f"{scores['landed']:.1%}", f"{scores['kept']:.2%}"]
    for key, style in ("flicker", ".2f"), ("flawless_frames", ".1%"), ("early", ".1%"):
        cells.append(format(over_time[key], style) if over_time and over_time[key] is not None else "")
    print(f"| {' | '.join(cells)} |")


def show_table(metrics: dict[str, Any]) -> None:
    print(f"{metrics['data']['edits']} edits\n")
    print("| | PSNR | landed | kept | flicker | flawless frames | kept before the effect |\n" + "|---" * 7 + "|")
    for name, scores in metrics["scores"].items():
        show(f"{name}, told", scores, metrics["over_time"][name])
    for name, scores in metrics["modes"]["end_to_end"]["scores"].items():
        show(f"{name}, end to end", scores)
    print(f"\nThe readers' mean absolute errors: {[found['mae'] for found in metrics['readers'].values()]}")


def show_time(editor: Editor, testbed: Testbed) -> None:
    seconds = []
    for index in range(TIMED):
        factual, truth = testbed.source[index].worlds[:2]
        clip, started = np.asarray(factual.picture), time.process_time()
        editor.edit(clip, set={name: truth.state[name] for name in truth.intervened}, allow_unfamiliar=True)
        seconds.append(time.process_time() - started)
    print(f"An edit of {factual.timing} takes {statistics.median(seconds):.2f} seconds of processor time.")


def show_lengths() -> None:
    """With random weights, which take as long as trained ones. Memory is the peak of torch's tensors."""
    print("| Frames | Seconds | MiB |\n|---|---|---|")
    prompts = [[Prompt(BATTLE.decode(codes))] for codes in BATTLE.sample(2, seed=0)]
    for frames in 100, 300, 900:
        backbone = Clips(ClipSpec(architecture=ClipArchitecture(), size=(64, 64), frames=frames, fps=25), BATTLE)
        clip = np.random.default_rng(0).integers(256, size=(1, frames, 64, 64, 3), dtype=np.uint8)
        started = time.process_time()
        draw(backbone, clip, *prompts, Settings("twin", 1))
        seconds = time.process_time() - started
        with torch.profiler.profile(profile_memory=True) as profile:
            draw(backbone, clip, *prompts, Settings("twin", 1))
        events = sorted(profile.events(), key=lambda event: event.time_range.start)
        peak = np.cumsum([event.self_cpu_memory_usage for event in events]).max()
        print(f"| {frames} | {seconds:.2f} | {peak / 2**20:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Config keys. The manual's tables have none.")
    parser.add_argument("--out", type=Path, default=Path("runs/clips"))
    parser.add_argument("--minutes", default="20")
    parser.add_argument("--model", default="shipped-clips")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--frame-by-frame", action="store_true", help="Add a model of pictures, trained as long.")
    parser.add_argument("--lengths", action="store_true")
    arguments = parser.parse_intermixed_args()
    if arguments.lengths:
        return show_lengths()

    words = ["--data", arguments.data, "--minutes", arguments.minutes, *arguments.overrides]
    editors = {"clips": trained(arguments.out / "model", words) if arguments.data else Editor.load(arguments.model)}
    if arguments.frame_by_frame:
        pictures = [*words, "backbone=pocket"]
        editors["frames"] = trained(arguments.out / "frames", pictures) if arguments.data else Editor.load()
    testbed = Testbed.of_folder(arguments.data, editors.values()) if arguments.data else turns(arguments.limit)
    result = evaluate(editors, testbed, judge_steps=0)
    result.write(arguments.out / "eval", wandb="off")
    show_table(result.metrics)
    show_time(editors["clips"], testbed)


if __name__ == "__main__":
    main()
