"""Peak memory beside --dry-run's estimate, and pictures a second beside a plain diffusers loop, for each preset.

python -m benchmarks.gpu [--out FILE.json] [KEY=VALUE ...]

Stable Diffusion 1.5 and CLIP are built at full size with random weights, so nothing is downloaded; they take 3 GB of
scratch space. Each row trains for a few steps that fill the encoders' cache, and is then timed. Nothing is saved.
A row that does not fit says so, and the rows left when the time is up are not run.
"""

import argparse
import gc
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from diffusers import StableDiffusionPipeline

from benchmarks.plain_loop import plain_steps
from benchmarks.random_checkpoint import write_random, write_random_clip
from mvalign.backbones import builder_for
from mvalign.backbones.stable.cost import Cost
from mvalign.contrasts.captions import caption
from mvalign.contrasts.pictures import fit
from mvalign.devices import OutOfMemoryError, free_memory, memory_advice, precision_on, training_device
from mvalign.examples.battle_data import training_data
from mvalign.game import GameContrasts
from mvalign.pretrained.architectures import SD1
from mvalign.pretrained.base import Base
from mvalign.training.config import Config
from mvalign.training.config_file import load_config
from mvalign.training.dry_run import dry_run
from mvalign.training.editor_task import EditorTask
from mvalign.training.loop import Loop
from mvalign.training.prefetch import workers_for
from mvalign.training.runtime.checkpoints import Progress
from mvalign.training.runtime.figures import Figures
from mvalign.training.runtime.launch import launched
from mvalign.training.runtime.monitor import Monitor

DENOISING_ALONE = ("loss.seed=0", "loss.structure=0", "loss.cross_world=0", "draw.twin=0")
ROWS: dict[str, tuple[str | None, tuple[str, ...]]] = {
    "pocket": (None, ()),
    "lora": ("lora", ()),
    "lora, denoising alone": ("lora", DENOISING_ALONE),
    "lora, plain loop": ("lora", ()),
    "openjourney": ("openjourney", ()),
    "openjourney, denoising alone": ("openjourney", DENOISING_ALONE),
    "openjourney, plain loop": ("openjourney", ()),
    "paper": ("paper", ()),
    "paper-full": ("paper-full", ()),
}
"""Each one's preset, and its changes to it."""
WARM_UP = 2
"""Steps. They make one epoch."""
LAST_START = 400
"""Seconds after which no row begins."""


@dataclass
class Stopwatch(Monitor):
    """It ends the loop once it has timed `seconds` after the warm-up, or one step if that takes longer."""

    seconds: float
    marks: list[tuple[int, float]] = field(default_factory=list)

    @contextmanager
    def watching(self, progress: Progress, figures: Figures) -> Iterator[None]:
        self.progress, self.figures = progress, figures
        yield

    def after_step(self) -> None:
        step = self.progress.step
        if step == WARM_UP or (self.marks and time.monotonic() - self.marks[0][1] >= self.seconds):
            self.figures.read()  # It waits for the device.
            self.marks.append((step, time.monotonic()))
        if len(self.marks) == 2:
            self.steps = step

    def steps_a_second(self) -> float:
        (first, start), (last, end) = self.marks
        return (last - first) / (end - start)


def peak_memory(device: torch.device) -> float:
    """GiB. On CUDA, what torch reserved at most, and what else the card holds; elsewhere, the process's size now."""
    if device.type != "cuda":
        return psutil.Process().memory_info().rss / 2**30
    free, total = torch.cuda.mem_get_info(device)
    return (torch.cuda.max_memory_reserved(device) + total - free - torch.cuda.memory_reserved(device)) / 2**30


def release(device: torch.device) -> None:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)


def ours(config: Config, seconds: float, found: dict[str, Any]) -> None:
    data = training_data(config)
    found["estimate_gib"] = float(re.findall(r"Memory: about ([\d.]+) GiB", dry_run(config, data))[0])
    release(training_device(config.device))
    with launched(config) as accelerator:
        task = EditorTask(builder_for(config), data, accelerator.device, autocast=accelerator.autocast)
        task.prefetch.workers = workers_for(config.data, data.train, accelerator.device)
        with closing(task.prefetch):
            watch = Stopwatch(None, seconds)
            Loop(task, accelerator, watch).run()
        found["pictures_a_second"] = 2 * task.examples.pairs.total * watch.steps_a_second()
        found["peak_gib"] = peak_memory(accelerator.device)


def plain(config: Config, seconds: float, found: dict[str, Any]) -> None:
    """With the pictures of one of our passes, and checkpointing where we would use it."""
    device, base, options = training_device(config.device), Base.find(str(config.base)), dict(config)["stable"]
    precision, size = (
        precision_on(device, config.precision),
        base.layout.size_for((1, 1), config.data.resolution, base.layout.factor),
    )
    checkpointing = Cost.of(config, options, base, size, precision != "fp32").checkpoints(free_memory(device))
    pipeline = StableDiffusionPipeline.from_pretrained(base.folder, dtype=torch.float32).to(device)
    if checkpointing:
        pipeline.unet.enable_gradient_checkpointing()
    source = GameContrasts(config.batch)
    worlds = [world for index in range(len(source)) for world in source[index].worlds]
    pictures = np.stack([fit(world.picture, size) for world in worlds])
    captions, timed = [caption(world.state, causal=source.causal) for world in worlds], []
    for step, taken in enumerate(plain_steps(pipeline, pictures, captions, options.lora_rank, precision)):
        if step >= WARM_UP:
            timed.append(taken)
        if timed and sum(timed) >= seconds:
            break
    found["pictures_a_second"], found["peak_gib"] = len(worlds) * len(timed) / sum(timed), peak_memory(device)


def config_of(row: str, base: Path, clip: Path, overrides: list[str]) -> Config:
    preset, changes = ROWS[row]
    if not preset:
        return load_config(None, overrides)
    values = dict(word.split("=", 1) for word in changes) | {"base": str(base), "stable.clip": str(clip)}
    config = load_config(preset, overrides, values)
    return load_config(preset, overrides, values | {"data.contrasts": WARM_UP * config.batch * config.accumulation})


def line(row: str, found: dict[str, Any]) -> str:
    keys = "peak_gib", "estimate_gib", "pictures_a_second"
    cells = [f"{found[key]:14.1f}" if key in found else " " * 14 for key in keys]
    return f"{row:30}{''.join(cells)}  {found.get('note', '')}".rstrip()


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="config keys for every row")
    parser.add_argument("--seconds", type=float, default=12, help="for which each row is timed")
    parser.add_argument("--base", type=Path, help="a checkpoint to use instead; it also allows a CPU")
    parser.add_argument("--clip", type=Path, help="an open_clip folder to use instead")
    parser.add_argument("--out", type=Path, help="write the figures as JSON")
    arguments, started = parser.parse_args(words), time.monotonic()
    config = load_config(None, arguments.overrides)
    device, results = training_device(config.device), {}
    if device.type != "cuda" and not arguments.base:
        sys.exit("At full size this needs a CUDA GPU. --base runs a small checkpoint on any device.")
    machine = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    machine += f", {precision_on(device, config.precision)}, torch {torch.__version__}"
    with tempfile.TemporaryDirectory() as name:
        os.environ["MVALIGN_CACHE"] = str(Path(name, "cache"))
        base = arguments.base or write_random(SD1, Path(name, "base"), device, torch.float16)
        clip = arguments.clip or write_random_clip(Path(name, "clip"))
        print(f"{machine}\n{'':30}{'Peak, GiB':>14}{'Estimate, GiB':>14}{'Pictures/s':>14}")
        for row in ROWS:
            found = results[row] = {}
            release(device)
            if time.monotonic() - started > LAST_START:
                found["note"] = "not run: the time is up"
            else:
                measure = plain if row.endswith("plain loop") else ours
                try:
                    with memory_advice(""):
                        measure(config_of(row, base, clip, arguments.overrides), arguments.seconds, found)
                except OutOfMemoryError:
                    found["note"] = "out of memory"
            print(line(row, found), flush=True)
    print(f"It took {time.monotonic() - started:.0f} seconds.")
    if arguments.out:
        arguments.out.write_text(json.dumps({"machine": machine, "rows": results}, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
