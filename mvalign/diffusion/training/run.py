"""A training run from start to finish: data in, model folder out."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState

from mvalign.diffusion import model_folder
from mvalign.diffusion.backbone import Backbone
from mvalign.diffusion.devices import best_device, has_fast_bf16
from mvalign.diffusion.familiarity import Familiarity
from mvalign.diffusion.model_folder import Model, Record
from mvalign.diffusion.pocket.architecture import Architecture, ReaderArchitecture, patch_for
from mvalign.diffusion.pocket.backbone import Pocket
from mvalign.diffusion.reader import Reader
from mvalign.diffusion.training import workspace
from mvalign.diffusion.training.config import Config
from mvalign.diffusion.training.data import ENDLESS, Survey, TrainingData
from mvalign.diffusion.training.journal import Journal
from mvalign.diffusion.training.loop import Length, Loop, Task
from mvalign.diffusion.training.objective import Denoising
from mvalign.diffusion.training.reading import Reading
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
    workspace.check_place(out, config)
    if data is None:
        if not config.data.folder:
            raise InputError("There is nothing to train on. Give data.folder, or a TrainingData.")
        data = TrainingData.from_folder(config.data.folder, config.data.bins)
    with _accelerator(config) as accelerator, ExitStack() as stack:
        main = accelerator.is_main_process
        if main:
            stack.enter_context(workspace.held(out))
        run = workspace.Run.open(out, config, data.train.fingerprint, accelerator.num_processes)
        with accelerator.main_process_first():  # It fills the caches.
            backbone, familiarity = _backbone(config, data, accelerator.device)
            denoising = Denoising(backbone, data.at(backbone.size), config, accelerator.num_processes)
        steps = _steps(config, len(data.train), denoising.pairs.total)
        if main:
            run.write(out)
        tracker = Tracker(out, "train", mode=config.log.wandb if main else "off", config=run.config, run_id=run.id)
        journal = Journal(out, stack.enter_context(tracker))

        def fit(task: Task, steps: int | None, share: float) -> None:
            def store(found: int) -> None:
                run.steps[task.name] = found
                if main:
                    run.write(out)

            deadline = started + 60 * share * (config.minutes or math.inf) - SAVING_SECONDS
            length = Length(steps or run.steps.get(task.name), deadline, store)
            Loop(task, accelerator, config, out, journal).run(length)
            store(length.steps or 0)

        reads = bool(data.train.causal.names) and config.reader.steps != 0
        fit(denoising, steps, 1 - READER_SHARE * reads)
        reader = _reader(config, data, accelerator.device) if reads else None
        if reader:
            reading = Reading(reader, data.at(reader.size), config.reader, config.seed, accelerator.num_processes)
            usual = steps and max(min(steps, READER_STEPS), run.steps.get(reading.name, 0))
            fit(reading, config.reader.steps or usual, 1)
        if main:
            record = _record(config, run, data, familiarity)
            model_folder.save(Model(backbone, data.train.causal, reader, record, out), data.digests, config.pocket.half)
        accelerator.wait_for_everyone()
    return out


@contextmanager
def _accelerator(config: Config) -> Iterator[Accelerator]:
    precision, device = config.precision, best_device()
    if precision == "auto":
        precision = "bf16" if has_fast_bf16(device) else "fp16" if device.type == "cuda" else "fp32"
    if precision == "fp16" and device.type == "cpu":
        raise InputError("precision=fp16 needs a GPU. On a processor, use bf16 or fp32.")
    # Processes may make different numbers of passes (only one inverts a pair), so a pass must not communicate.
    handlers = [DistributedDataParallelKwargs(broadcast_buffers=False)]
    try:
        yield Accelerator(mixed_precision="no" if precision == "fp32" else precision, kwargs_handlers=handlers)
    finally:
        AcceleratorState._reset_state()  # Or the next run in this process could not choose its own precision.


def _backbone(config: Config, data: TrainingData, device: torch.device) -> tuple[Backbone, Familiarity]:
    torch.manual_seed(config.seed)
    if config.base:
        from mvalign.diffusion import stable

        backbone = stable.create(config, data, device)
        return backbone, Survey.of(data.at(backbone.size).train, 0).familiarity
    if not data.train.causal.names:
        raise InputError("These pictures have captions and no variables, so they need Stable Diffusion. Give --base.")
    if config.loss.text:
        raise InputError("loss.text compares a picture with its caption, so it needs Stable Diffusion. Give --base.")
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


def _steps(config: Config, contrasts: int, batch: int) -> int | None:
    if config.epochs and contrasts >= ENDLESS:
        raise InputError("Fresh contrasts have no epochs. Give data.contrasts, or steps.")
    return math.ceil(config.epochs * contrasts / batch) if config.epochs else config.steps


def _record(config: Config, run: workspace.Run, data: TrainingData, familiarity: Familiarity) -> Record:
    """With the steps that the run took, so that its config repeats it."""
    stored = config.model_dump(mode="json") | {"steps": run.steps["denoiser"], "epochs": None, "minutes": None}
    stored["reader"]["steps"] = run.steps.get("reader", 0)
    values = data.values or {name: variable.values for name, variable in data.train.causal.variables.items()}
    kind = "stable" if config.base else "pocket"
    return Record(kind, stored, run.fingerprint, {name: list(seen) for name, seen in values.items()}, familiarity)
