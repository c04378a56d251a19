"""A model as files to hand on: a LoRA for other tools, or a model folder without its run."""

import shutil
from dataclasses import replace
from pathlib import Path

import torch

from mvalign.backbones import all_builders
from mvalign.errors import InputError, unknown
from mvalign.storage import model_folder
from mvalign.storage.model_folder import READER, Model
from mvalign.storage.record import SAMPLER, Listed, Record

FORMATS = ("kohya", "model")
OF_THE_RUN = shutil.ignore_patterns(".*", "checkpoints", "previews", "wandb", "run.json", "log.jsonl", "example*.png")


def export(
    name: str | Path, out: Path, format: str, sampler: str | Path | None = None, reader: str | Path | None = None
) -> None:
    """With a `sampler`, that model's denoiser serves every method but twin. With a `reader`, that model's reads."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if format == "kohya" and (sampler or reader or out.suffix != ".safetensors"):
        raise InputError(f"For kohya, --out names a .safetensors file, not {out}. It has no --sampler or --reader.")
    if format == "model":
        _export_model(name, out, sampler, reader)
        return
    folder, checkpoint = model_folder.opened(name)
    builder = all_builders()[Record.read(folder).networks[0].backbone]
    builder.export_kohya(folder, checkpoint and checkpoint.weights_for(builder.task), out)


def _export_model(name: str | Path, out: Path, sampler: str | Path | None, reader: str | Path | None) -> None:
    if out.exists():
        raise InputError(f"{out} exists, and weights are never overwritten. Delete it, or choose another --out.")
    model = _finished(name, out)
    record, borrowed = model.record, {}
    if sampler:
        second = _matching(model, sampler, out)
        record = replace(record, networks=_with_sampler(model, second))
        borrowed[SAMPLER] = second.folder
    if reader:
        second = _matching(model, reader, out)
        record = _with_reader(record, second)
        borrowed[READER] = second.folder / READER
    shutil.copytree(model.folder, out, ignore=lambda folder, names: OF_THE_RUN(folder, names) | set(borrowed))
    for part, folder in borrowed.items():
        shutil.copytree(folder, out / part, ignore=OF_THE_RUN)
    if borrowed:
        record.write(out)


def _with_sampler(model: Model, second: Model) -> list[Listed]:
    if "twin" not in model.methods or "ddim" not in second.methods or len(second.record.networks) > 1:
        raise InputError("--sampler adds a model with one denoiser to a model with a twin.")
    own = [network for network in model.record.networks if network.folder == "."]
    networks = [replace(network, serves=["twin"] if "twin" in network.serves else []) for network in own]
    methods = [method for method in second.methods if method != "twin"]
    return [*networks, Listed(second.record.backbone, methods, "sampler")]


def _with_reader(record: Record, second: Model) -> Record:
    if not second.reader:
        raise InputError(f"{second.folder} has no reader. Give --reader a model that trained one.")
    theirs = second.record
    config = record.config | {"reader": theirs.config.get("reader", {})}
    return replace(record, config=config, calibration=theirs.calibration, unshown=theirs.unshown, unread=theirs.unread)


def _matching(model: Model, name: str | Path, out: Path) -> Model:
    second = _finished(name, out)
    model.check_matches(second)
    return second


def _finished(name: str | Path, out: Path) -> Model:
    folder = model_folder.locate(name)
    if out.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"--out {out} lies inside {folder}. Choose a folder of its own.")
    Record.read(folder)  # It refuses an unfinished run.
    return model_folder.load(folder, torch.device("cpu"))
