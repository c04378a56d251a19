"""A rehearsal of fine-tuning OpenJourney, on a checkpoint small enough for one core.

python -m benchmarks.rehearsal --out runs/rehearsal [--records DIR] [--arms NAME ...] [KEY=VALUE ...]

The checkpoint predicts noise, and is pretrained on unpaired crops of game frames. Each arm fine-tunes it by
`accelerate launch train/finetune.py` on 1,000 shield contrasts, and edits unseen ones. The same command resumes. A
finished arm leaves NAME.json in --records, and is not run again while that is there.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.rehearsal_base import SIDE, Cropped, frozen_parts, pretrained
from mvalign import Editor, Prompt, Settings
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.writer import FolderWriter, save_contrast
from mvalign.evaluation.truth import score, summary
from mvalign.files import read_json, write_text
from mvalign.game import GameContrasts
from mvalign.networks.pixels import to_pixels

SCRIPT = Path(__file__).parents[1] / "train" / "finetune.py"
PLAIN = ("stable.captions=terse", "loss.seed=0")
ARMS = {
    "paper": (),
    "no-L1": ("loss.seed=0",),
    "plain": PLAIN,
    "floor": (*PLAIN, "loss.snr_floor=1"),
    "cross-world": (*PLAIN, "loss.cross_world=1"),
    "cross-world-floor": (*PLAIN, "loss.cross_world=1", "loss.snr_floor=1"),
    "twin": (*PLAIN, "loss.cross_world=1", "draw.twin=0.6"),
}
"""Changes to the `paper` preset. `plain` names the outcomes in its captions, and drops L1, which costs most."""
FOR_ITS_SIZE = (f"data.resolution={SIDE}", "lr=5e-4", "optimizer.warmup=50", "log.checkpoint_every=100")
QUIET = ("reader.steps=0", "log.review_every=0", "wandb=off")
GUIDANCES = (1.0, 3.0)
PROBED = (999, 799, 599, 399, 199)
AT_ONCE = 25


@dataclass(frozen=True)
class Scale:
    vae_steps: int = 4000
    text_steps: int = 1500
    frames: int = 20_000
    pretraining_steps: int = 8000
    contrasts: int = 1000
    steps: int = 2000
    edits: int = 200
    ddim_steps: int = 50


TINY = Scale(vae_steps=2, text_steps=2, frames=16, pretraining_steps=2, contrasts=8, steps=2, edits=3, ddim_steps=2)


@dataclass(frozen=True)
class Unseen:
    """Shield contrasts of another stream than training's, in which something visible changes."""

    factual: Pixels
    truth: Pixels
    before: list[Prompt]
    after: list[Prompt]

    @staticmethod
    def first(count: int) -> "Unseen":
        source, pairs = Cropped(GameContrasts(100 * count, mechanic="shield", stream="benchmark")), []
        for index in range(len(source)):
            first, second = source[index].worlds
            if len(pairs) == count:
                break
            if (first.picture != second.picture).any():
                pairs.append((first.picture, second.picture, Prompt(first.state), Prompt(second.state)))
        factual, truth, before, after = zip(*pairs, strict=True)
        return Unseen(np.stack(factual), np.stack(truth), list(before), list(after))

    def landed(self, edits: Pixels) -> np.ndarray:
        return np.array([one.landed for one in map(score, self.factual, edits, self.truth)])


def write_contrasts(folder: Path, count: int) -> Path:
    """`count` to train on, and a twentieth more to validate."""
    if not (folder / "metadata.csv").exists():
        source = Cropped(GameContrasts(count + max(1, count // 20), mechanic="shield", stream="training"))
        with FolderWriter(folder, source.causal) as writer:
            for index in range(len(source)):
                writer.add(save_contrast(folder, index, source[index], "train" if index < count else "validation"))
    return folder


def fine_tune(base: Path, data: Path, out: Path, steps: int, words: list[str]) -> None:
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--quiet", "--num_processes", 1, SCRIPT]
    command = [*launcher, "--config", "paper", "--base", base, "--data", data, "--out", out, "--steps", steps, *words]
    if not (out / "mvalign.json").exists() and subprocess.run(list(map(str, command))).returncode:
        sys.exit(f"The training in {out} did not finish. The same command resumes it.")


def edited(editor: Editor, unseen: Unseen, settings: Settings) -> Pixels:
    parts = [slice(start, start + AT_ONCE) for start in range(0, len(unseen.factual), AT_ONCE)]
    drawn = [editor.draw(unseen.factual[p], unseen.before[p], unseen.after[p], settings) for p in parts]
    return np.concatenate([one.pictures for one in drawn])


@torch.inference_mode()
def one_pass(editor: Editor, unseen: Unseen) -> dict[int, dict[str, float]]:
    """Where in the schedule the caption has a say. The factual latent is noised, and denoised once under each caption.

    `followed` is how far the other caption moves the clean latent, as a share of the way to the truth's. `error` is the
    root mean squared error of the clean latent under the picture's own caption.
    """
    backbone, found = editor.backbone, {}
    factual, truth = backbone.encode(unseen.factual), backbone.encode(unseen.truth)
    noise = torch.randn(factual.shape, generator=torch.Generator().manual_seed(0)).to(factual.device)
    conditions = backbone.condition(unseen.before), backbone.condition(unseen.after)
    for t in PROBED:
        noisy, steps = backbone.schedule.mix(factual, noise, t), torch.full([len(noise)], t, device=noise.device)
        own, other = (backbone.schedule.split(backbone.network(noisy, steps, c).value, noisy, t)[0] for c in conditions)
        followed = ((other - own) * (truth - factual)).sum() / (truth - factual).square().sum()
        found[t] = {"followed": followed.item(), "error": (own - factual).square().mean().sqrt().item()}
    return found


def scored(model: Path, unseen: Unseen, ddim_steps: int) -> dict[str, Any]:
    """`of_vae` is the share that lands, of the edits that the VAE's round trip of the truth lands."""
    editor = Editor.load(model)
    with torch.inference_mode():
        round_trip = to_pixels(editor.backbone.codec.decode(editor.backbone.encode(unseen.truth)))
    possible = unseen.landed(round_trip)

    def row(edits: Pixels, seconds: float = 0) -> dict[str, float | None]:
        found = summary(map(score, unseen.factual, edits, unseen.truth))
        of_vae = float(unseen.landed(edits)[possible].mean()) if possible.any() else None
        return {key: found[key] for key in ("psnr", "landed", "kept")} | {"of_vae": of_vae, "seconds": seconds}

    methods = {}
    for guidance in sorted({*GUIDANCES, editor.model.edit.guidance} if model.name == "paper" else GUIDANCES):
        methods[f"ddim, raw, guidance {guidance:g}"] = editor.settings("ddim", ddim_steps, guidance=guidance, raw=True)
    for guidance in GUIDANCES:
        methods[f"replay, guidance {guidance:g}"] = editor.settings("replay", guidance=guidance)
    methods["offset, guidance 1"] = editor.settings("offset", guidance=1)
    if "twin" in editor.methods:
        methods["twin"] = editor.settings("twin")
    rows = {"copy": row(unseen.factual), "vae": row(round_trip)}
    for name, settings in methods.items():
        start = time.monotonic()
        rows[name] = row(edited(editor, unseen, settings), (time.monotonic() - start) / len(unseen.factual))
    return {"methods": rows, "one_pass": one_pass(editor, unseen)}


def training_seconds(model: Path) -> float:
    rows = [json.loads(line) for line in (model / "log.jsonl").read_text(encoding="utf-8").splitlines()]
    paces = [row for row in rows if "denoiser/seconds_a_step" in row]
    return paces[-1]["step"] * float(np.mean([row["denoiser/seconds_a_step"] for row in paces]))


def table(records: dict[str, dict[str, Any]]) -> str:
    lines = ["| Arm | Method | PSNR | Landed | Of those that the VAE lands | Seconds an edit |", "|---" * 6 + "|"]
    for arm, record in records.items():
        for method, row in record["methods"].items():
            share = "" if row["of_vae"] is None else f"{row['of_vae']:.0%}"
            lines.append(
                f"| {arm} | {method} | {row['psnr']:.1f} | {row['landed']:.0%} | {share} | {row['seconds']:.3f} |"
            )
    lines += ["", f"| Arm: followed / error at t | {' | '.join(map(str, PROBED))} |", "|---" * (len(PROBED) + 1) + "|"]
    for arm, record in records.items():
        cells = ["{followed:.2f} / {error:.2f}".format(**found) for found in record["one_pass"].values()]
        lines.append(f"| {arm} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="config keys for every arm")
    parser.add_argument("--out", type=Path, default=Path("runs/rehearsal"))
    parser.add_argument("--records", type=Path, help="by default, records/ in --out")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--tiny", action="store_true", help="a few steps of everything, to see that it runs")
    for name in asdict(Scale()):
        parser.add_argument(f"--{name.replace('_', '-')}", type=int)
    arguments = parser.parse_args()
    given = {name: getattr(arguments, name) for name in asdict(Scale()) if getattr(arguments, name)}
    scale, out = replace(TINY if arguments.tiny else Scale(), **given), arguments.out
    os.environ["MVALIGN_CACHE"], records = str(out.absolute() / "cache"), {}
    for arm in arguments.arms:
        path, words = (arguments.records or out / "records") / f"{arm}.json", [*ARMS[arm], *arguments.overrides]
        asked = {"scale": asdict(scale), "changes": words}
        for stored in path, out / "arms" / f"{arm}.asked.json":
            if stored.exists() and not asked.items() <= read_json(stored).items():
                sys.exit(f"{stored} is from other settings. Delete it and its arm, or use another --out and --records.")
        if not path.exists():
            made = "base-{vae_steps}-{text_steps}".format(**asdict(scale))
            frozen = frozen_parts(out / made, scale.vae_steps, scale.text_steps)
            made += f"-{scale.frames}-{scale.pretraining_steps}"
            base = pretrained(frozen, out / made, scale.pretraining_steps, scale.frames)
            data, model = write_contrasts(out / f"data-{scale.contrasts}", scale.contrasts), out / "arms" / arm
            write_text(out / "arms" / f"{arm}.asked.json", json.dumps(asked))
            last_words = {word.partition("=")[0]: word for word in (*FOR_ITS_SIZE, *QUIET, *words)}
            fine_tune(base, data, model, scale.steps, list(last_words.values()))
            seconds = {"pretraining_seconds": training_seconds(base), "training_seconds": training_seconds(model)}
            record = asked | seconds | scored(model, Unseen.first(scale.edits), scale.ddim_steps)
            rounded = json.loads(json.dumps(record), parse_float=lambda text: round(float(text), 4))
            write_text(path, json.dumps(rounded, indent=1) + "\n")
        records[arm] = read_json(path)
    print(table(records))


if __name__ == "__main__":
    main()
