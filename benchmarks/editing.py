"""Each edit method's quality, latency and throughput; cold start; and training's throughput."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from mvalign import Editor
from mvalign.backbones import builder_for
from mvalign.contrasts.contrast import Contrast
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.devices import precision_on
from mvalign.evaluation.truth import score, summary
from mvalign.examples.battle_data import training_data
from mvalign.game import GameContrasts
from mvalign.training.config_file import load_config
from mvalign.training.editor_task import EditorTask

WAYS = [("twin", None, False), ("twin", 4, False), ("offset", None, False), ("replay", None, False)]
WAYS += [("ddim", None, False), ("ddim", None, True), ("ddim", 50, True)]
"""The method, its steps if not the model's, and whether it is unmasked."""
BATCH = 16


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def methods(editor: Editor, contrasts: list[Contrast]) -> None:
    """Quality is told. Latency is that of `Editor.edit`, with reading and reasoning; throughput, of `Editor.draw`."""
    pairs = [contrast.worlds for contrast in contrasts]
    copy = summary(score(factual.picture, factual.picture, truth.picture) for factual, truth in pairs)
    print(f"| Method | PSNR | landed | clean | kept | ms an edit | edits a second, {BATCH} at a time |")
    print("|---" * 7 + f"|\n| copy | {copy['psnr']:.1f} | 0% | {copy['clean']:.0%} | 100% | | |")
    for method, steps, raw in WAYS:
        settings, scores, start = editor.settings(method, steps, raw=raw), [], time.perf_counter()
        for batch in (pairs[at : at + BATCH] for at in range(0, len(pairs), BATCH)):
            prompts = ([Prompt(pair[world].state) for pair in batch] for world in (0, 1))
            drawn = editor.draw(np.stack([factual.picture for factual, _ in batch]), *prompts, settings)
            scores += [score(f.picture, edit, t.picture) for (f, t), edit in zip(batch, drawn.pictures, strict=True)]
        rate, found = len(pairs) / (time.perf_counter() - start), summary(scores)
        asked = [(f.picture, {name: t.state[name] for name in t.intervened}) for f, t in pairs]
        latency = statistics.median(seconds(editor.edit, *one, method=method, steps=steps, raw=raw) for one in asked)
        shares = f"{found['landed']:.0%} | {found['clean']:.0%} | {found['kept']:.2%}"
        name = f"`{method}`, {settings.steps} step{'s' * (settings.steps > 1)}{', raw' * raw}"
        print(f"| {name} | {found['psnr']:.1f} | {shares} | {1000 * latency:.1f} | {rate:.1f} |", flush=True)
    print()


def cold_start(model: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_picture(GameContrasts(1, size=512)[0].worlds[0].picture, frame := Path(folder, "x.png"))
        edit = "edit", "--image", frame, "--set", "player_class=archer", *(("--model", model) if model else ())
        commands = {"import torch": ("-c", "import torch"), "mvalign edit": ("-m", "mvalign", *edit)}
        commands["mvalign --help"] = "-m", "mvalign", "--help"
        rounds = [
            [
                seconds(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
                for words in commands.values()
            ]
            for _ in range(5)
        ]
    medians = np.median(rounds, axis=0)
    for name, median in zip(commands, medians, strict=True):
        print(f"{name}: {median:.2f} s, {median / medians[0]:.2f} times import torch")


def training(compiled: bool) -> None:
    """Whole steps of the shipped config, with drawing the data and the update; only the network's FLOPs count."""
    config, device = load_config("shipped"), torch.device("cpu")
    data, kind = training_data(config), torch.bfloat16 if precision_on(device, "auto") == "bf16" else torch.float32
    autocast = torch.autocast("cpu", torch.bfloat16, kind == torch.bfloat16)
    task = EditorTask(builder_for(config), data, device, autocast=lambda: autocast)
    optimizer = task.optimizer()

    def gradients(network: Callable, step: int) -> None:
        terms = task.terms(autocast(network), step, range(config.batch))
        sum(term.weight * term.share() for term in terms.values()).backward()

    def update(step: int) -> None:
        gradients(network, step)
        autocast(optimizer.step)()
        optimizer.zero_grad()

    with FlopCounterMode(display=False) as counter:
        gradients(task.network.forward, 0)
    network = torch.compile(task.network, dynamic=False).__call__ if compiled else task.network.forward
    pace = statistics.median([seconds(update, step) for step in range(14)][3:])
    matrix = torch.randn(2048, 2048).to(kind)
    peak = 2 * 2048**3 / min(seconds(torch.mm, matrix, matrix) for _ in range(8))
    rate = counter.get_total_flops() / pace
    print(
        f"Training{', compiled' * compiled}: {2 * config.batch / pace:.0f} pictures a second, "
        f"{rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the {peak / 1e9:.0f} GFLOP/s of a {kind} matrix product"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="one trained on the game; by default the shipped one")
    parser.add_argument("--count", type=int, default=64, help="contrasts")
    parser.add_argument("--compile", action="store_true", help="also time training through torch.compile")
    arguments = parser.parse_args()
    print(f"Threads: {torch.get_num_threads()}\n")
    methods(Editor.load(arguments.model, "cpu"), list(iter(GameContrasts(arguments.count))))
    cold_start(arguments.model)
    for compiled in (False, True)[: 1 + arguments.compile]:
        training(compiled)


if __name__ == "__main__":
    main()
