"""What earlier releases stored, as this one would store it. Nothing else knows of their versions."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from mvalign.config import METHODS, merged
from mvalign.pretrained.hub import RECORD

FIRST_DEFAULTS: dict[str, Any] = {
    "data": {"most_categories": None},
    "loss": {"root": False, "cross_world": 0.0},
    "draw": {"log_noise": None},
    "edit": {"order": 1},
    "pocket": {"preconditioned": False},
}
"""What the keys meant that the first release did not have."""


def migrate(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The `mvalign.json` or the `run.json` of this folder. What is damaged stays so, for the reader to report."""
    with suppress(AttributeError, KeyError, TypeError):
        if "backbone" not in record["config"]:
            record = _with_first_defaults(record)
        if record["config"]["base"] and not record["config"]["backbone"]:
            record = merged(record, {"config": {"backbone": "stable"}})
        retoucher = record["config"]["retoucher"]
        if retoucher["enabled"] and not retoucher["steps"] and "alone" not in retoucher:
            record = record | {"fixed_steps": _denoiser_steps(folder)}
    if "backbone" in record and record["format"] < 3:
        record = record | {"networks": _networks(record, folder)}
    return record


def _with_first_defaults(record: dict[str, Any]) -> dict[str, Any]:
    """A run goes on with them, and with two values whose defaults have changed since."""
    config = merged(FIRST_DEFAULTS | {"backbone": None}, record["config"])
    changed = {"loss": {"seed": config["loss"]["seed"]}, "edit": {"ddim_steps": config["edit"]["ddim_steps"]}}
    return record | {"config": config, "chosen": merged(FIRST_DEFAULTS, changed)}


def _denoiser_steps(folder: Path) -> dict[str, int]:
    """Beside a retoucher, a denoiser had a twentieth of the run's length. It keeps the steps that it took."""
    saved = sorted(folder.glob("checkpoints/denoiser-*.safetensors"))
    return {"denoiser": int(saved[-1].stem.removeprefix("denoiser-"))} if saved else {}


def _networks(record: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    """Before format 3, a model's further networks were known by their folders."""
    serves = set(METHODS)
    others = []
    with suppress(KeyError, TypeError):
        if record["config"]["retoucher"]["enabled"]:
            others.append({"backbone": "retoucher", "serves": ["twin"]})
            serves -= {"twin"}
    if (folder / "sampler" / RECORD).exists():
        others.append({"backbone": "pocket", "serves": ["replay", "ddim", "offset"], "folder": "sampler"})
        serves &= {"twin"}
    return [{"backbone": record["backbone"], "serves": sorted(serves)}, *others]
