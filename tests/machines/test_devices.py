"""Other people's machines, each pretended by the one call in which it differs."""

import errno
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch

from mvalign import Editor, InputError, devices
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.game import GameContrasts
from mvalign.networks.pocket.network import PocketNetwork
from mvalign.storage import model_folder
from mvalign.terminal import command_line
from tests.support.miniature import miniature_checkpoint
from tests.support.training import pocket

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
COMMANDS = {
    "edit": ("edit", "--image", "x.png", "--set", "shield=1", "--out", "out/x.png"),
    "sample": ("sample", "--steps", 1, "--out", "out/x.png"),
    "eval": ("eval", "--limit", 1, "--sample", 0, "--judge-steps", 0, "--out", "out"),
    "train": ("train", "--steps", 1, "data.contrasts=2", "--out", "out"),
    "describe": ("describe",),
    "demo": ("demo", "--out", "out"),
    "serve": ("serve",),
}


@pytest.fixture(autouse=True)
def a_new_process_with_a_frame(monkeypatch, tmp_path):
    devices._note.cache_clear()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.chdir(tmp_path)
    save_picture(GameContrasts(1)[0].worlds[0].picture, "x.png")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_gpu_without_kernels_is_passed_over_with_a_note_unless_it_was_asked_for(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raising(RuntimeError(f"{NO_KERNEL}\nCompile with TORCH_USE_CUDA_DSA")))
    assert devices.choose_device(None).type == devices.training_device().type == "cpu"
    assert caplog.text.count(NO_KERNEL) == 1
    with pytest.raises(InputError, match=f"{NO_KERNEL}. --device cpu"):
        devices.choose_device("cuda")


@pytest.mark.parametrize(("driver", "told"), [("nvidia-smi", True), (None, False)])
def test_a_card_beside_the_cpu_build_of_torch_is_named(driver, told, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda _: driver)
    assert devices.training_device().type == "cpu"
    assert ("this torch is the CPU build" in caplog.text) == told


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("words", "message"),
    [(("--device", "gpu"), "Unknown device"), (("--device", "mps"), "no Apple GPU"), (("--precision", "16"), "fp16")],
)
def test_every_command_checks_its_device_and_precision(cli, command, words, message):
    run = cli(*COMMANDS[command], *words)
    assert run.code == 2 and message in run.err


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("edit", torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")),
        ("sample", RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)")),
        ("eval", RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")),
    ],
)
def test_a_small_card_gets_advice(cli, command, error, monkeypatch):
    monkeypatch.setattr(PocketNetwork, "forward", raising(error))
    run = cli(*COMMANDS[command])
    assert run.code == 2 and "ran out of memory" in run.err and "--device cpu" in run.err


def test_another_error_is_not_taken_for_want_of_memory(monkeypatch):
    monkeypatch.setattr(PocketNetwork, "forward", raising(RuntimeError("shapes cannot be multiplied")))
    with pytest.raises(RuntimeError, match="shapes"):
        Editor.load().edit("x.png", {"shield": 1}, raw=True)


def test_a_model_that_does_not_fit_the_card_runs_on_the_processor(monkeypatch, caplog):
    def load(name, device, precision, load=model_folder.load):
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return load(name, device, precision)

    monkeypatch.setattr(model_folder, "load", load)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_trouble_with", lambda _: None)
    assert Editor.load().backbone.device.type == "cpu" and "no room" in caplog.text
    with pytest.raises(torch.OutOfMemoryError, match="--device cpu"):
        Editor.load(device="cuda")


@pytest.mark.parametrize("backbone", ["pocket", "stable"])
def test_fp16_that_overflows_goes_on_in_fp32_and_draws_what_that_draws(backbone, caplog):
    def overflow(layer, inputs, output):
        return output * 2**20 / 2**20

    pictures = []
    for precision in "fp32", "fp16":
        editor = Editor.load(miniature_checkpoint() if backbone == "stable" else None, "cpu", precision)
        layers = editor.model.for_method("ddim").backbone.network.modules()
        next(layer for layer in layers if isinstance(layer, torch.nn.Conv2d)).register_forward_hook(overflow)
        pictures.append(editor.sample([Prompt()], steps=1))
        assert ("overflows in half precision" in caplog.text) == (precision == "fp16")
    assert np.array_equal(*pictures)


def test_half_precision_draws_nearly_the_same_edit():
    full, half = (Editor.load(None, "cpu", kind).edit("x.png", {"shield": 1}, raw=True) for kind in ("fp32", "bf16"))
    assert 0 < np.abs(np.asarray(full.image, float) - half.image).mean() < 1


def test_a_run_resumes_on_another_device_and_in_another_precision(cli):
    assert cli(*pocket("out", "--steps", 1, "reader.steps=0", "--device", "cpu")).code == 0
    run = cli(*pocket("out", "--steps", 2, "reader.steps=0", "precision=bf16"))
    assert run.code == 0 and "resuming from step 1" in run.err
    assert json.loads(Path("out/mvalign.json").read_bytes())["config"]["device"] == "auto"


@pytest.mark.parametrize("command", ["edit", "sample", "eval", "train", "demo"])
def test_an_unwritable_out_is_refused_before_any_work(cli, command, monkeypatch):
    monkeypatch.setattr(Path, "mkdir", raising(PermissionError(errno.EACCES, "Permission denied")))
    monkeypatch.setattr(Editor, "load", raising(AssertionError("Too late.")))
    run = cli(*COMMANDS[command])
    assert run.code == 2 and "Permission denied. Give an --out" in run.err


def test_a_printed_command_is_quoted_for_its_shell():
    words = ["mvalign", r"runs\default", r"C:\My Models\a&b", "age=[0, 18)"]
    assert shlex.split(command_line(words, windows=False)) == words
    assert command_line(words, windows=True) == r'mvalign runs\default "C:\My Models\a&b" "age=[0, 18)"'
    assert command_line(["$(date)", 'a"b', "%HOME%"], windows=True) == '"..." "..." "..."'
