"""A contrast folder as a data set for another trainer of editors.

All of them read the same folders, `before`, `after` and `masks`, and differ only in their config.
"""

import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml

from mvalign import files, terminal
from mvalign.contrasts.captions import instruction
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.pictures import open_picture, save_picture
from mvalign.contrasts.restoring import register
from mvalign.errors import InputError, unknown


def _ai_toolkit(train: Path, side: int) -> str:
    """A mask alone would leave out of the loss just what must stay as it is, so the rest keeps half its weight."""
    folders = {"folder_path": "after", "control_path": "before", "mask_path": "masks"}
    dataset = {key: str(train / name) for key, name in folders.items()}
    options = {"mask_min_value": 0.5, "caption_ext": "txt", "resolution": [side]}
    return yaml.safe_dump({"datasets": [dataset | options]}, sort_keys=False, allow_unicode=True)


def _musubi_tuner(train: Path, side: int) -> str:
    folders = {"image_directory": "after", "control_directory": "before", "cache_directory": "cache"}
    dataset = {key: str(train / name) for key, name in folders.items()}
    options = {"resolution": [side, side], "caption_extension": ".txt", "batch_size": 1, "enable_bucket": True}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in (dataset | options).items()]
    return "[[datasets]]\n" + "".join(lines)  # TOML spells these values as JSON does.


def _simpletuner(train: Path, side: int) -> str:
    def pictures(name: str) -> dict:
        folders = {"instance_data_dir": str(train / name), "cache_dir_vae": str(train / "cache" / name)}
        return {"id": name, "type": "local", **folders, "resolution": side, "resolution_type": "pixel_area"}

    backends = [
        pictures("after") | {"dataset_type": "image", "caption_strategy": "textfile", "conditioning_data": ["before"]},
        pictures("before") | {"dataset_type": "conditioning", "conditioning_type": "reference_strict"},
        {"id": "text", "type": "local", "dataset_type": "text_embeds", "default": True},
    ]
    backends[-1]["cache_dir"] = str(train / "cache" / "text")
    return json.dumps(backends, indent=2) + "\n"


def _instruct_pix2pix(train: Path, side: int) -> str:
    return terminal.command_line(["--train_data_dir", str(train), "--resolution", str(side)]) + "\n"


TRAINERS: dict[str, tuple[str, Callable[[Path, int], str]]] = {
    "ai-toolkit": ("datasets.yaml", _ai_toolkit),
    "musubi-tuner": ("dataset.toml", _musubi_tuner),
    "simpletuner": ("multidatabackend.json", _simpletuner),
    "instruct-pix2pix": ("arguments.txt", _instruct_pix2pix),
}
"""The name of each one's config, and its text for a folder of pairs and a resolution."""


def export_data(data: Path, out: Path, trainer: str) -> Path:
    """Write the test split to `out/test` and the rest to `out/train`, whole or not at all. Returns the config."""
    if trainer.lower() not in TRAINERS:
        raise unknown("format for --data", trainer, TRAINERS)
    out = out.resolve()
    if out.is_relative_to(data.resolve()) or (out.exists() and any(out.iterdir())):
        raise InputError(f"--out needs a new or empty folder outside {data}, and {out} is none.")
    folder = ContrastFolder.open(data)
    if not folder.paired:
        raise InputError(f"{data} has no pairs: every picture stands alone.")
    if folder.timing:
        raise InputError(f"{data} holds clips, and these trainers take pairs of pictures.")
    name, config = TRAINERS[trainer.lower()]
    side = min(1024, 64 * math.ceil(math.sqrt(math.prod(folder.size)) / 64))
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=files.PARTIAL, dir=out.parent) as scratch:
        _write_pairs(folder, Path(scratch, "set"))
        files.write_text(Path(scratch, "set", name), config(out / "train", side))
        out.mkdir(exist_ok=True)
        for path in Path(scratch, "set").iterdir():
            path.rename(out / path.name)
    return out / name


def _write_pairs(folder: ContrastFolder, out: Path) -> None:
    """Only a pair that has moved is restored. Where a cause changes the light, a tint is part of the edit."""
    held_out = set(folder.split("test").indices)
    tables: dict[Path, list[str]] = {}
    with terminal.progress() as bar:
        for index in bar.track(range(len(folder)), description="Exporting"):
            place = out / ("test" if index in held_out else "train")
            factual, *others = folder[index].worlds
            for world in others:
                rows = tables.setdefault(place, [])
                name, words = f"{len(rows):06}.png", instruction(world, folder.causal)
                found = register(open_picture(factual.picture), open_picture(world.picture))
                restored = found.drifted and found.drift.moved
                mask = found.mask | bool(found.drift and not restored)
                save_picture(factual.picture, place / "before" / name)
                save_picture(found.restored if restored else world.picture, place / "after" / name)
                save_picture(mask * np.uint8(255), place / "masks" / name)
                files.write_text((place / "after" / name).with_suffix(".txt"), words)
                row = {"input_image_file_name": f"before/{name}", "edited_image_file_name": f"after/{name}"}
                rows.append(json.dumps(row | {"mask_file_name": f"masks/{name}", "edit_prompt": words}) + "\n")
    for place, rows in tables.items():
        files.write_text(place / "metadata.jsonl", "".join(rows))
