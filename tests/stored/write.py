"""Have a release write a tiny folder of each stored format, and pack them with what it made of them.

    mkdir /tmp/release && git archive COMMIT | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release python tests/stored/write.py tests/stored/COMMIT.tar.xz

The release edits, and goes on training, after `coarsen` has rounded its weights.
An archive is written once, and never again. A new format gets a new run here, and a new archive.
"""

import contextlib
import importlib.util
import json
import shutil
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from mvalign import Editor
from mvalign.cli.main import main
from mvalign.contrasts.captions import STYLES, caption
from mvalign.contrasts.folder import ContrastFolder
from mvalign.game import GameContrasts
from mvalign.game.play.record import load_games

ROOT = "{root}"
"""Stands for the archive's folder in its JSON files."""
STEPS = {"pocket": 150, "pocket-without-twin": 150, "photographs": 400}
"""Enough for edits that depend on the weights. The other runs take 16."""
PERIOD = 257
QUIET = ["wandb=off", "precision=fp32", "batch=2", "optimizer.warmup=2", "log.review_every=0", "log.keep=1"]
POCKET = "pocket.architecture={patch: 2, channels: [8, 8], blocks: [1, 1, 1], context: 8, detail: 2}"
READER = "reader={batch: 2, architecture: {patch: 2, channels: [8, 8], blocks: [1, 1]}}"
RETOUCHER = "retoucher.architecture={glance: 32, channels: [8, 8, 8], context: 8, landmarks: 1, shapes: 4, width: 8}"
BOXES, GAME = ["--data", "boxes"], ["data.contrasts=12"]
STABLE = ["--base", "base", "reader.steps=0", "lr=1e-2"]
RUNS = {
    "pocket": [*BOXES, POCKET, READER, "draw.twin=0.5", "optimizer.ema=0.5"],
    "pocket-without-twin": [*BOXES, POCKET, "reader.steps=0", "draw.twin=0", "loss={seed: 1, seed_steps: 2}"],
    "stable": [*BOXES, *STABLE],
    "lora": [*BOXES, *STABLE, "stable={lora_rank: 2, captions: key_value}"],
    "lora-preset": ["--config", "lora", *GAME, *STABLE, "stable.lora_rank=1"],
}
LATER_RUNS = {
    "stable-twin": [*BOXES, *STABLE, "draw.twin=0.5"],
    "photographs": ["--data", "lamps", POCKET, READER, RETOUCHER, "retoucher={enabled: true, batch: 4, pixels: 128}"],
    "unfinished-pocket": [*BOXES, POCKET, "reader.steps=0", "log.checkpoint_every=14"],
    "unfinished-lora": [*BOXES, *STABLE, "stable.lora_rank=2", "log.checkpoint_every=14"],
}
"""Those that the first release could not write."""


def factual_world(folder):
    """The first of a folder, or of the game's training contrasts, whose values the model has met."""
    source = ContrastFolder.open(folder) if folder else GameContrasts(12, stream="training")
    return source[0].worlds[0]


def edits(model, folder, change):
    """By each method, masked and raw: every third pixel with the mask as a fourth channel, and the target state."""
    editor = Editor.load(model, "cpu")
    world = factual_world(folder)
    has_reader = (Path(model) / "reader").exists()
    given = {name: value for name, value in world.state.items() if name in change or not has_reader}
    pictures, states = {}, {}
    for method in editor.methods:
        for raw in False, True:
            # The reader's weights were coarsened after it was calibrated, so it doubts its own pictures.
            edit = editor.edit(world.picture, change, given, method, 2, raw=raw, allow_unfamiliar=True)
            key = f"{method} raw" if raw else method
            pictures[key] = np.dstack([np.asarray(edit.image), 255 * edit.mask]).astype(np.uint8)[::3, ::3]
            states[key] = dict(edit.counterfactual)
    return pictures, states


def last_checkpoint(run, task):
    """Its step and its weights."""
    steps = {int(path.stem.split("-")[1]): path for path in Path(run).glob(f"checkpoints/{task}-*")}
    tensors = load_file(steps[max(steps)])
    return max(steps), {key: tensor.clone() for key, tensor in tensors.items() if key.startswith("weights/")}


def distance(first, second):
    return float(torch.cat([(first[key] - second[key]).flatten() for key in first]).norm())


def contents(path):
    folder = ContrastFolder.open(path)
    worlds = [world for index in range(len(folder)) for world in folder[index].worlds]
    return {
        "states": [world.state for world in worlds],
        "column": [world.caption for world in worlds],
        "captions": [{style: caption(world.state, style, folder.causal) for style in STYLES} for world in worlds],
        "digests": folder.digests(),
        "fingerprint": folder.fingerprint,
    }


def ending(path):
    (game,) = load_games(Path(path))
    last = game.battles()[-1]
    return {"health": list(last.health), "state": last.state}


def lamp(seed, intervention):
    """A simulator with a number as its cause: a beam on a wall."""
    random = np.random.default_rng(seed)
    state = {"aim": random.uniform(-1, 1), "shade": random.choice(["white", "amber"])} | intervention
    y, x = np.mgrid[:24, :48]
    wall = random.integers(40, 70, 3) + x[..., None]
    lit = np.hypot(x - 24 - 14 * state["aim"], y - 12) < 8
    wall[lit] *= (2, 2, 2) if state["shade"] == "white" else (2, 1, 1)
    return wall.astype(np.uint8), state


def run(*words):
    with contextlib.suppress(SystemExit):
        main([str(word) for word in words])


def write_base(folder):
    """The release's miniature of Stable Diffusion, smaller still, with weights so coarse that they compress."""
    from safetensors.torch import save_file

    from tests.support import miniature

    unet = miniature.UNET | {"block_out_channels": (4, 4), "cross_attention_dim": 8, "norm_num_groups": 2}
    vae = miniature.VAE | {"block_out_channels": (4, 4, 4)}
    merges = 1000
    size = 512 + merges + 2
    text = miniature.TEXT | {"hidden_size": 8, "intermediate_size": 8, "vocab_size": size}
    miniature.write_checkpoint(folder, unet, vae, text | {"bos_token_id": size - 2, "eos_token_id": size - 1})
    for path in folder.glob("*/*.safetensors"):
        save_file({key: (32 * value).round() / 32 for key, value in load_file(path).items()}, path, {"format": "pt"})
    vocabulary, pairs = folder / "tokenizer/vocab.json", folder / "tokenizer/merges.txt"
    tokens = list(json.loads(vocabulary.read_text()))
    vocabulary.write_text(json.dumps({token: code for code, token in enumerate(tokens[: size - 2] + tokens[-2:])}))
    pairs.write_text("\n".join(pairs.read_text().split("\n")[: 1 + merges]) + "\n")


def coarsen(path):
    """Change the numbers of a safetensors file, and no other byte, so that it compresses tenfold.

    Matrices keep their upper 16 bits. The large ones, whose width no config key sets, repeat their first values.
    """
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if entry.get("dtype") == "F32" and len(entry["shape"]) > 1 and "palette" not in name:
            bits = np.frombuffer(data, "<u4", np.prod(entry["shape"]), start + entry["data_offsets"][0])
            bits &= 0xFFFF0000
            if len(bits) > 4 * PERIOD:
                bits[:] = np.resize(bits[:PERIOD], len(bits))
    path.write_bytes(data)


def stop_at_first_checkpoint(out):
    while not any(out.glob("checkpoints/*.safetensors")):
        time.sleep(0.002)
    (out / "stop").touch()


def write_model(name, folder):
    """Store the edits of a model, and return what repeats them."""
    state = factual_world(folder).state
    if folder == "lamps":
        change = {"aim": 0.5 if float(state["aim"]) < 0 else -0.5}
    else:
        cause = "box" if folder == "boxes" else "background"
        change = {cause: next(value for value in Editor.load(name).values(cause) if value != state[cause])}
    pictures, states = edits(name, folder, change)
    np.savez(f"{name}.npz", **pictures)
    return {"folder": folder, "change": change, "states": states}


def write_run(name, words):
    """Train, and measure on a copy how far the release's weights move when the run goes on."""
    words = [*QUIET, *words]
    steps = STEPS.get(name, 16)
    if name.startswith("unfinished"):
        threading.Thread(target=stop_at_first_checkpoint, args=[Path(name)]).start()
    run("train", *words, "--out", name, "--steps", steps)
    for path in Path(name).rglob("*.safetensors"):
        coarsen(path)
    run("train", *words, "--out", shutil.copytree(name, "longer"), "--steps", steps + 1)
    task = "retoucher" if Path(name, "retoucher").exists() else "denoiser"
    moved = distance(last_checkpoint(name, task)[1], last_checkpoint("longer", task)[1])
    shutil.rmtree("longer")
    folder = words[words.index("--data") + 1] if "--data" in words else None
    return write_model(name, folder) | {"more": [*words, "--steps", steps + 1], "task": task, "moved": moved}


def write_all():
    from tests.support.miniature_world import write_contrasts

    later = importlib.util.find_spec("mvalign.contrasts.simulation")
    run("generate", "--out", "battle", "--count", 4, "--seed", 3, "--size", 64)
    write_contrasts(Path("boxes"), 12)
    if later:
        run("generate", "--data", f"{__file__}:lamp", "--out", "lamps", "--count", 24, "--workers", 1)
    folders = {table.parent.name: contents(table.parent) for table in Path().glob("*/metadata.csv")}
    write_base(Path("base"))
    models = {name: write_run(name, words) for name, words in (RUNS | LATER_RUNS if later else RUNS).items()}
    if later:
        no_run = shutil.ignore_patterns("checkpoints", "run.json", "log.jsonl")
        shutil.copytree("pocket", "with-sampler", ignore=no_run)
        shutil.copytree("pocket-without-twin", "with-sampler/sampler", ignore=no_run)
        models["with-sampler"] = write_model("with-sampler", "boxes")
    game = {"source": GameContrasts(4, seed=3).fingerprint, "ending": ending(Path(__file__).with_name("game.json"))}
    Path("expected.json").write_text(json.dumps({"folders": folders, "models": models, "game": game}))


def pack(root, archive):
    def anonymous(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    for path in root.rglob("*.json"):
        if str(root) in path.read_text():
            path.write_text(path.read_text().replace(str(root), ROOT))
    with tarfile.open(archive, "w:xz", preset=9) as files:
        files.add(root, ".", filter=anonymous)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as root, contextlib.chdir(root):
        write_all()
        pack(Path(root).resolve(), archive)
