from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from mvalign import Editor
from mvalign.config import OptimizerConfig, ReaderArchitecture, ReaderConfig
from mvalign.contrasts.contrast import World
from mvalign.evaluation import Testbed, judge
from mvalign.evaluation.scoring import CYCLES
from mvalign.training.config_file import load_config
from mvalign.training.run import train
from tests.support import duel


@pytest.fixture(autouse=True)
def no_pretrained_weights(monkeypatch, tmp_path):
    """Nothing is downloaded, and nothing depends on what the machine has cached."""
    for name in "MVALIGN_CLIP", "MVALIGN_DINO":
        monkeypatch.setenv(name, str(tmp_path / "missing"))


@pytest.fixture(scope="package", autouse=True)
def no_gpu_chores():
    """Each seeding of an absent GPU records a stack trace, and each training ends by collecting all garbage."""
    with mock.patch.object(torch, "manual_seed", torch.default_generator.manual_seed), mock.patch("gc.collect"):
        yield


@pytest.fixture
def no_plots(monkeypatch):
    """They take most of a page's time, and the tests in a browser draw them."""
    monkeypatch.setattr("mvalign.reporting.plots.svg", lambda *_: "")


@pytest.fixture
def two_cycles(monkeypatch):
    """Ten of them would be most of a small model's edits."""
    monkeypatch.setitem(CYCLES, "ten_times", 2)


@pytest.fixture(scope="package", autouse=True)
def small_judge():
    """These pictures are tiny and plain."""
    optimizer = OptimizerConfig(matrix_lr=0.02, warmup=2)
    config = ReaderConfig(architecture=ReaderArchitecture(2, (16, 16), (1, 1)), degraded=0.1, optimizer=optimizer)
    with mock.patch.object(judge, "CONFIG", config):
        yield


@pytest.fixture(scope="package")
def testbed(tmp_path_factory):
    """Every test shares its judge. As in the game, its data breaks the rules."""
    judge_data, random = duel.Duels(range(2000, 2040)), np.random.default_rng(0)
    for index, contrast in enumerate(judge_data):
        states = map(duel.DUEL.decode, random.integers(2, size=(2, len(duel.DUEL.names))))
        judge_data[index] = replace(
            contrast, worlds=[World(duel.paint(contrast.worlds[0].picture, s), s) for s in states]
        )
    trained = tmp_path_factory.mktemp("judge")
    judge.judge_for(judge_data, 30, torch.device("cpu")).reader.save(trained, half=False)
    return Testbed(duel.Duels(range(1000, 1040)), "duels", judge_data=judge_data, trained_judge=trained)


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """Forty contrasts, with no split column."""
    return duel.write(tmp_path_factory.mktemp("duels"), duel.Duels(range(40)))


@pytest.fixture(scope="package")
def model(folder, tmp_path_factory):
    """A pocket model of `folder`, trained just enough to change pixels."""
    values = {
        "data.folder": str(folder),
        "steps": 40,
        "batch": 4,
        "precision": "fp32",
        "pocket.architecture": {"patch": 4, "channels": [16, 16], "blocks": [1, 1, 1], "context": 16, "detail": 2},
        "pocket.palette": 0,
        "draw.twin": 0.6,
        "optimizer": {"warmup": 2, "lr": 0.02},
        "reader": {"steps": 4, "batch": 4, "architecture": {"patch": 4, "channels": [8, 8], "blocks": [1, 1]}},
        "edit": {"ddim_steps": 3, "replay_steps": 2, "offset_steps": 2},
        "log": {"wandb": "off", "review_every": 0},
    }
    return train(load_config(None, (), values), tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="package")
def editor(model):
    return Editor.load(model)
