"""Our training step beside a plain diffusers loop, and our edit beside stock 50-step DDIM inversion and sampling.

python -m benchmarks.stable                              the miniature, fine-tuned here: times, and scores
python -m benchmarks.stable ARCHITECTURE.json [--edits]  full size with random weights, LoRA, 128 pixels: times

Both loops have the same model, batch and precision, and the denoising loss alone. Times leave loading out.
"""

import argparse
import gc
import itertools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import DDIMInverseScheduler, DDIMScheduler, StableDiffusionPipeline

from benchmarks.plain_loop import plain_steps
from benchmarks.stable_full_size import random_checkpoint
from mvalign import Editor
from mvalign.contrasts.captions import caption
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures import fit
from mvalign.contrasts.prompt import Prompt
from mvalign.devices import best_device, precision_on
from mvalign.evaluation.truth import score, summary
from mvalign.networks.pixels import to_tensor
from mvalign.training.config_file import load_config
from mvalign.training.run import train
from tests.support.miniature_world import RECIPE, unseen, write_base, write_contrasts

PAIRS, STOCK_STEPS = 2, 50
DEVICE = best_device()
PRECISION = "bf16" if precision_on(DEVICE, "auto") == "bf16" else "fp32"


def our_steps(base: Path, scratch: Path, side: int, rank: int, steps: int) -> list[float]:
    """Seconds of each step but the first. An epoch is two steps, so from the third the encoders' outputs are cached."""
    words = [f"batch={PAIRS}", f"data.resolution={side}", f"stable.lora_rank={rank}", f"precision={PRECISION}"]
    words += ["loss.structure=0", "draw.unconditional=0", "stable.checkpointing=false", "reader.steps=0"]
    words += ["loss.cross_world=0", "log.every=1", "log.review_every=0", "wandb=off"]
    data = write_contrasts(
        scratch / "few", 2 * PAIRS + 1, lambda row: row | {"split": "validation" if row["contrast"] == "0" else "train"}
    )
    out = train(load_config(None, words, {"base": str(base), "data": str(data), "steps": steps}), scratch / "timed")
    rows = map(json.loads, (out / "log.jsonl").read_text(encoding="utf-8").splitlines())
    elapsed = [(row["step"] - 1) * row["denoiser/seconds_a_step"] for row in rows]  # The pace omits the first step.
    return [after - before for before, after in itertools.pairwise(elapsed)]


def opened(folder: Path) -> Any:
    pipeline = StableDiffusionPipeline.from_pretrained(folder, dtype=torch.float32).to(DEVICE)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def plain_seconds(base: Path, side: int, rank: int, steps: int) -> list[float]:
    pictures, _, prompts, _ = unseen(2 * PAIRS)
    texts = [caption(prompt.state) for prompt in prompts]
    return list(itertools.islice(plain_steps(opened(base), fit(pictures, (side, side)), texts, rank, PRECISION), steps))


@torch.inference_mode()
def stock_edit(pipeline: Any, pictures: Pixels, before: list[str], after: list[str], guidance: float) -> Pixels:
    """With the library's traps avoided: no clipping, and inversion without guidance."""
    config, vae = dict(pipeline.scheduler.config, clip_sample=False, timestep_spacing="trailing"), pipeline.vae
    pipeline.scheduler, inverse = DDIMScheduler.from_config(config), DDIMInverseScheduler.from_config(config)
    inverse.set_timesteps(STOCK_STEPS)
    latents = vae.encode(to_tensor(pictures, DEVICE)).latent_dist.mode() * vae.config.scaling_factor
    condition = pipeline.encode_prompt(before, DEVICE, 1, False)[0]
    for t in inverse.timesteps:
        latents = inverse.step(pipeline.unet(latents, t, condition).sample, t, latents).prev_sample
    drawn = pipeline(after, latents=latents, num_inference_steps=STOCK_STEPS, guidance_scale=guidance).images
    return np.stack([np.asarray(picture) for picture in drawn])


def compare_steps(base: Path, scratch: Path, side: int, rank: int, steps: int) -> None:
    ours = our_steps(base, scratch, side, rank, steps)
    gc.collect()
    plain = plain_seconds(base, side, rank, steps - 1)
    rows = {"plain loop": plain[1:], "ours, first epoch": ours[:1], "ours, later epochs": ours[1:]}
    print(f"Training in {PRECISION}, {2 * PAIRS} pictures of {side} pixels a step")
    for name, seconds in rows.items():
        each = statistics.median(seconds)
        print(f"  {name:28} {2 * PAIRS / each:7.2f} pictures/s  {statistics.median(plain[1:]) / each:5.2f} x")


def compare_edits(model: Path, count: int, *, trained: bool) -> None:
    """Random weights are timed and not scored."""
    editor, pipeline, (factual, truth, before, after) = Editor.load(model), opened(model), unseen(count)
    factual, truth, default = fit(factual, editor.size), fit(truth, editor.size), editor.settings()

    def texts(prompts: Sequence[Prompt]) -> list[str]:
        return [caption(prompt.state, causal=editor.causal) for prompt in prompts]

    def ours(method: str, steps: int | None = None, *, raw: bool = False) -> Pixels:
        return editor.draw(factual, before, after, editor.settings(method, steps, raw=raw)).pictures

    stock = partial(stock_edit, pipeline, factual, texts(before), texts(after))
    rows: dict[str, Callable[[], Pixels]] = {"stock, guidance 7.5": partial(stock, 7.5)}
    rows[f"replay, {default.steps} steps (default)"] = partial(ours, "replay")
    rows["replay, 6 steps"] = partial(ours, "replay", 6)
    if trained:
        rows["replay, --raw"] = partial(ours, "replay", raw=True)
        rows[f"stock, guidance {default.guidance:g}"] = partial(stock, default.guidance)
        rows["copy the input"] = lambda: factual
    print(f"Editing {count} at once")
    times = []
    for name, edit in rows.items():
        start = time.monotonic()
        edited = edit()
        times.append(time.monotonic() - start)
        speed = "" if edited is factual else f"{times[-1] / count:7.3f} s each  {times[0] / times[-1]:5.1f} x"
        found = summary(map(score, factual, edited, truth))
        scores = "{psnr:.1f} dB, landed {landed:.0%}, kept {kept:.1%}".format(**found) if trained else ""
        print(f"  {name:28} {speed:24} {scores}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", type=Path, nargs="?")
    parser.add_argument("--scratch", type=Path, help="keeps the full-size checkpoint, 4 GB, for another run")
    parser.add_argument("--edits", action="store_true", help="at full size too: over ten minutes on one core")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["MVALIGN_CACHE"] = str(scratch / "cache")
        if arguments.architecture:
            base = random_checkpoint(arguments.architecture, arguments.scratch or scratch)
            compare_steps(base, scratch, side=128, rank=16, steps=5)
            if arguments.edits:
                gc.collect()
                compare_edits(base, 1, trained=False)
        else:
            base, data = write_base(scratch / "base", vae_steps=600), write_contrasts(scratch / "data", 200)
            compare_steps(base, scratch, side=32, rank=0, steps=20)
            config = load_config(None, [*RECIPE, "steps=700"], {"base": str(base), "data": str(data)})
            tuned = train(config, scratch / "tuned")
            compare_edits(tuned, 32, trained=True)


if __name__ == "__main__":
    main()
