"""A training run from start to finish: data in, model folder out."""

import logging
import math
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import torch
from accelerate import Accelerator

from mvalign.diffusion import model_folder, stable
from mvalign.diffusion.backbone import Backbone
from mvalign.diffusion.clip import load_clip
from mvalign.diffusion.familiarity import Familiarity
from mvalign.diffusion.model_folder import Model, Record
from mvalign.diffusion.pocket.architecture import Architecture, ReaderArchitecture, patch_for
from mvalign.diffusion.pocket.backbone import Pocket
from mvalign.diffusion.reader import Reader
from mvalign.diffusion.stable.base import Base
from mvalign.diffusion.stable.cost import GIB, Cost
from mvalign.diffusion.training import preflight, workspace
from mvalign.diffusion.training.config import Config
from mvalign.diffusion.training.data import Survey, TrainingData
from mvalign.diffusion.training.journal import Journal
from mvalign.diffusion.training.launch import launched
from mvalign.diffusion.training.loop import Length, Loop, Task
from mvalign.diffusion.training.objective import Denoising
from mvalign.diffusion.training.reading import Reading
from mvalign.diffusion.training.text_term import TextTerm
from mvalign.errors import InputError
from mvalign.reporting.tracking import Tracker

log = logging.getLogger(__name__)

SMALL_SIDE = 96
"""The pocket backbone and the reader shrink larger pictures to this."""
READER_SHARE, READER_STEPS = 0.2, 4000
SAVING_SECONDS = 5


def train(config: Config, out: Path | str, data: TrainingData | None = None, started: float | None = None) -> Path:
    """Train or resume, and write the model folder `out`. `config.minutes` count from `started`, a monotonic time."""
    out, started = Path(out), started or time.monotonic()
    preflight.check_config(config)
    workspace.check_place(out, config)
    if data is None:
        if not config.data.folder:
            raise InputError("There is nothing to train on. Give data.folder, or a TrainingData.")
        data = TrainingData.from_folder(config.data.folder, config.data.bins)
    preflight.check_data(config, data)
    with launched(config) as accelerator, ExitStack() as stack:
        main = accelerator.is_main_process
        if main:
            stack.enter_context(workspace.held(out))
        run = workspace.Run.open(out, config, data.train.fingerprint, accelerator.num_processes)
        with accelerator.main_process_first():  # It fills the caches.
            denoising, familiarity = _denoising(config, data, accelerator, run, out)
        backbone, steps = denoising.backbone, config.steps_for(len(data.train), denoising.pairs.total)
        if main:
            run.write(out)
        tracker = Tracker(out, "train", mode=config.log.wandb if main else "off", config=run.config, run_id=run.id)
        journal = Journal(out, stack.enter_context(tracker), config.log.every)

        def fit(task: Task, steps: int | None, deadline: float) -> None:
            def store(found: int) -> None:
                run.steps[task.name] = found
                if main:
                    run.write(out)

            length = Length(steps or run.steps.get(task.name), deadline - SAVING_SECONDS, store)
            Loop(task, accelerator, config, out, journal).run(length)
            store(length.steps or 0)

        reads = bool(data.train.causal.names) and config.reader.steps != 0
        seconds = 60 * (config.minutes or math.inf)
        fit(denoising, steps, started + (1 - READER_SHARE * reads) * seconds)
        reader = _reader(config, data, accelerator.device) if reads else None
        if reader:
            reading = Reading(reader, data.at(reader.size), config.reader, config.seed, accelerator.num_processes)
            usual = steps and max(min(steps, READER_STEPS), run.steps.get(reading.name, 0))
            deadline = min(started + seconds, time.monotonic() + 2 * READER_SHARE * seconds)  # Also after a resume.
            fit(reading, config.reader.steps or usual, deadline)
        if main:
            record = _record(config, run, data, familiarity)
            model_folder.save(Model(backbone, data.train.causal, reader, record, out), data.digests, config.pocket.half)
        accelerator.wait_for_everyone()
    return out


def _denoising(
    config: Config, data: TrainingData, accelerator: Accelerator, run: workspace.Run, out: Path
) -> tuple[Denoising, Familiarity]:
    device, text = accelerator.device, None
    backbone: Backbone
    if config.base:
        base = Base.find(config.base)
        run.check_base(base.fingerprint, out)
        _check_disk(Cost.of(config, base, base.layout.size, half=True).disk(), out)
        torch.manual_seed(config.seed)
        backbone = made = stable.create(config, data, device, base)
        familiarity = Survey.of(data.at(backbone.size).train, 0).familiarity
        if config.loss.text:
            text = TextTerm(backbone, made.captions, load_clip(config.stable.clip, device))
    else:
        backbone, familiarity = pocket_for(config, data, device)
    if config.edit.method == "twin" and not backbone.twins:
        raise InputError("edit.method=twin needs the pocket backbone, trained on pairs. Use replay or ddim.")
    return Denoising(backbone, data.at(backbone.size), config, accelerator.num_processes, text), familiarity


def _check_disk(needed: float, out: Path) -> None:
    if out.exists():
        room = shutil.disk_usage(out).free + sum(path.stat().st_size for path in out.rglob("*.safetensors"))
        if room < needed * GIB:
            words = "The checkpoints and the model will take about %.0f GiB, and %s has room for %.0f. Try log.keep=1."
            log.warning(words, needed, out, room / GIB)


def pocket_for(config: Config, data: TrainingData, device: torch.device) -> tuple[Pocket, Familiarity]:
    torch.manual_seed(config.seed)
    size = data.size_within(config.data.resolution or SMALL_SIDE)
    twins = data.paired and config.draw.twin > 0 and config.loss.twin > 0
    survey = Survey.of(data.at(size).train, config.pocket.palette * twins)
    pocket = Pocket(
        config.pocket.architecture or Architecture(patch_for(size)),
        size,
        data.train.causal,
        twins=twins,
        palette=None if survey.palette is None else torch.from_numpy(survey.palette),
        half=config.pocket.half,
        device=device,
    )
    millions = sum(parameter.numel() for parameter in pocket.network.parameters()) / 1e6
    colours = "" if pocket.palette is None else f", {len(pocket.palette)} colours"
    log.info("The pocket backbone: %.1f million weights, %d x %d pixels%s, on %s.", millions, *size, colours, device)
    return pocket, survey.familiarity


def _reader(config: Config, data: TrainingData, device: torch.device) -> Reader:
    torch.manual_seed(config.seed)
    size = data.size_within(SMALL_SIDE)
    return Reader(config.reader.architecture or ReaderArchitecture(patch_for(size)), size, data.train.causal).to(device)


def _record(config: Config, run: workspace.Run, data: TrainingData, familiarity: Familiarity) -> Record:
    """With the steps that the run took, so that its config repeats it."""
    stored = config.model_dump(mode="json")
    stored.update(steps=run.steps["denoiser"], epochs=None, minutes=None)
    stored["reader"]["steps"] = run.steps.get("reader", 0)
    values = data.values or {name: variable.values for name, variable in data.train.causal.variables.items()}
    kind = "stable" if config.base else "pocket"
    return Record(kind, stored, run.fingerprint, {name: list(seen) for name, seen in values.items()}, familiarity)
