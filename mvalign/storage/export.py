"""A model as files to hand on: a LoRA for other tools, or a model folder without its run."""

import shutil
from dataclasses import replace
from pathlib import Path

import torch

from mvalign.backbones import all_builders
from mvalign.errors import InputError, unknown
from mvalign.storage import model_folder
from mvalign.storage.record import SAMPLER, Listed, Record

FORMATS = ("kohya", "model")
OF_THE_RUN = shutil.ignore_patterns(".*", "checkpoints", "previews", "wandb", "run.json", "log.jsonl", "example*.png")


def export(name: str | Path, out: Path, format: str, sampler: str | Path | None = None) -> None:
    """With a `sampler`, that model's denoiser serves every method but twin."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if format == "kohya" and (sampler or out.suffix != ".safetensors"):
        raise InputError(f"For kohya, --out names a .safetensors file, not {out}, and there is no --sampler.")
    if format == "model":
        _export_model(name, out, sampler)
        return
    folder, checkpoint = model_folder.opened(name)
    builder = all_builders()[Record.read(folder).networks[0].backbone]
    builder.export_kohya(folder, checkpoint and checkpoint.weights_for(builder.task), out)


def _export_model(name: str | Path, out: Path, sampler: str | Path | None) -> None:
    if out.exists():
        raise InputError(f"{out} exists, and weights are never overwritten. Delete it, or choose another --out.")
    model = _finished(name, out)
    if not sampler:
        shutil.copytree(model.folder, out, ignore=OF_THE_RUN)
        return
    second = _finished(sampler, out)
    model.check_matches(second)
    own = [network for network in model.record.networks if network.folder == "."]
    if "twin" not in model.methods or "ddim" not in second.methods or len(second.record.networks) > 1:
        raise InputError("--sampler adds a model with one denoiser to a model with a twin.")
    networks = [replace(network, serves=["twin"] if "twin" in network.serves else []) for network in own]
    networks.append(
        Listed(second.record.backbone, [method for method in second.methods if method != "twin"], "sampler")
    )
    shutil.copytree(model.folder, out, ignore=lambda folder, names: OF_THE_RUN(folder, names) | {SAMPLER})
    shutil.copytree(second.folder, out / SAMPLER, ignore=OF_THE_RUN)
    replace(model.record, networks=networks).write(out)


def _finished(name: str | Path, out: Path) -> model_folder.Model:
    folder = model_folder.locate(name)
    if out.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"--out {out} lies inside {folder}. Choose a folder of its own.")
    Record.read(folder)  # It refuses an unfinished run.
    return model_folder.load(folder, torch.device("cpu"))
