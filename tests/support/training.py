"""Short training runs: in this process, in a copy of it that may be killed, and through `accelerate launch`."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mvalign.cli.main import main
from mvalign.files import cache_folder
from tests.support.miniature import miniature_checkpoint
from tests.support.miniature_world import write_contrasts

ROOT = Path(__file__).parents[2]
UNET = "unet/diffusion_pytorch_model.safetensors"
QUIET = ("wandb=off", "precision=fp32", "batch=2", "optimizer.warmup=2", "log.review_every=0", "log.every=1")
TWO_RANKS = ("--multi_gpu", "--num_processes", 2, "--main_process_ip", "127.0.0.1", "--main_process_port", 0)

linux = pytest.mark.skipif(sys.platform != "linux", reason="It forks, and sends signals to groups of processes.")
forks = pytest.mark.skipif(
    sys.platform != "linux" or torch.cuda.is_available(), reason="A process that has used a GPU cannot be forked."
)


@cache
def contrasts():
    """A folder of 24 contrasts, written once."""
    return write_contrasts(cache_folder("miniature", "contrasts"), 24)


def pocket(out, *words):
    """The words of a command that trains a tiny pocket backbone and its reader. Later words win."""
    denoiser = "pocket.architecture={patch: 4, channels: [8, 8], blocks: [1, 1, 1], context: 8, detail: 2}"
    reader = "reader={batch: 2, architecture: {patch: 4, channels: [8, 8], blocks: [1, 1]}}"
    return train_words({"--data": contrasts(), "--out": out}, [*QUIET, denoiser, reader, *words])


def stable(out, *words):
    """Likewise for the miniature of Stable Diffusion, with no reader."""
    settings = *QUIET, "reader.steps=0", "lr=1e-3"
    return train_words({"--base": miniature_checkpoint(), "--data": contrasts(), "--out": out}, [*settings, *words])


def train_words(options, words):
    """The command refuses an option or a key that is given twice, so only the last is passed on. Sections merge."""
    rest = []
    words = iter(words)
    for word in words:
        if word in ("--base", "--data", "--out", "--steps", "--seed"):
            options[word] = next(words)
        else:
            key, equals, value = str(word).partition("=")
            if equals and not value.startswith("{"):
                rest = [earlier for earlier in rest if not str(earlier).startswith(f"{key}=")]
            rest.append(word)
    return ["train", *itertools.chain(*options.items()), *rest]


def run(words):
    """For fixtures, which outlive `cli`."""
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    assert not stop.value.code


def forked(words, prepare=lambda: None):
    """Run a command in a copy of this process, which has paid for its imports. Minus the signal, if one ended it."""
    return status_of(fork(words, prepare))


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def fork(words, prepare):
    if child := os.fork():
        return child
    status = 1
    try:
        torch.set_num_threads(1)
        prepare()
        main([str(word) for word in words])
    except SystemExit as stop:
        status = stop.code or 0
    finally:
        os._exit(status)


def launch(words, cwd, options=(), script=ROOT / "train" / "finetune.py"):
    """Start the script on the processor, in a group of its own, and with none of the user's accelerate config."""
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, script, *words]
    settings = {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    environment = os.environ | settings | {"HF_HOME": str(cwd / "hf"), "HF_HUB_OFFLINE": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    # A shell starts background jobs with Ctrl-C ignored, which a child inherits unless we handle it.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(list(map(str, command)), cwd=cwd, env=environment, start_new_session=True, **pipes)
    finally:
        signal.signal(signal.SIGINT, handler)


def finished(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def wait_until(condition, patience=600):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def weights(out):
    """All of a model folder's trained weights."""
    files = [*out.glob("*.safetensors"), *out.glob("unet/*.safetensors"), *out.glob("reader/*.safetensors")]
    assert files
    return {f"{file.parent.relative_to(out)}/{k}": v for file in files for k, v in load_file(file).items()}


def distance(first, second):
    assert first.keys() == second.keys()
    return sum(float((first[key].double() - second[key].double()).square().sum()) for key in first) ** 0.5


def logged(out, key):
    """Step -> value, from `log.jsonl`."""
    rows = [json.loads(line) for line in (out / "log.jsonl").read_text(encoding="utf-8").splitlines()]
    found = [(row["step"], row[key]) for row in rows if key in row]
    assert len(dict(found)) == len(found)
    return dict(found)


def checkpoints(out, task="denoiser"):
    return sorted(int(path.stem.split("-")[1]) for path in out.glob(f"checkpoints/{task}-*"))
