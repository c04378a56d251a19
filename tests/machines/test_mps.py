"""What the networks compute has a kernel on Apple's GPUs, and needs no float64 there."""

import pytest
import torch

from mvalign import Editor
from mvalign.backbones import builder_for
from mvalign.backbones.retoucher.builder import RetoucherBuilder
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.simulation import Simulator
from mvalign.contrasts.training_data import TrainingData
from mvalign.evaluation import evaluate
from mvalign.game import GameContrasts
from mvalign.training.config_file import load_config
from mvalign.training.editor_task import EditorTask
from mvalign.training.loop import Loop
from mvalign.training.runtime.monitor import Monitor
from mvalign.training.runtime.one_process import OneProcess
from tests.support import duel, mps
from tests.support.lamps import lamps
from tests.support.miniature import miniature_checkpoint


@pytest.fixture
def trace(monkeypatch):
    return mps.Trace(monkeypatch)


def test_the_trace_finds_planted_faults(trace):
    layer = torch.nn.Linear(2, 2)
    with trace:
        layer(torch.ones(2)).cpu().double()
        assert trace.faults() == set()
        layer(torch.ones(2)).double()
        torch.logspace(0, 1, 2)
    assert trace.faults() == {"float64 from _to_copy", "no kernel for logspace"}


def test_reading_every_method_and_table_4(trace):
    editor = Editor.load(device="cpu")
    editor.model.for_method("ddim")  # Networks are built on the processor, and this one only when it is first needed.
    with trace:
        options = {"methods": "all", "steps": 1, "sample": 1, "judge_steps": 0, "clip": "off", "dino": "off"}
        evaluate(editor, GameContrasts(1), **options)
    assert len(trace.operations) > 40 and trace.faults() == set()


def test_stable_diffusion(trace):
    editor = Editor.load(miniature_checkpoint(), "cpu")
    with trace:
        pictures = editor.sample([Prompt(caption="a box")], steps=1)
        editor.draw(pictures, [Prompt(caption="a box")], [Prompt(caption="a ball")], editor.settings(steps=1))
    assert len(trace.operations) > 20 and trace.faults() == set()


def test_a_training_step(trace):
    tiny = "pocket.architecture={patch: 4, channels: [8, 8], blocks: [1, 1, 1], context: 8, detail: 2}"
    config, device = load_config(None, [tiny, "draw.twin=0.5", "loss={seed: 1, seed_steps: 1}"]), torch.device("cpu")
    task = EditorTask(builder_for(config), TrainingData(duel.Duels(range(8)), duel.Duels([])), device)
    with trace:
        Loop(task, OneProcess(device), Monitor(1)).run()
    assert "convolution_backward" in trace.operations and trace.faults() == set()


def test_a_retoucher_trains_and_edits(trace):
    tiny = "retoucher.architecture={glance: 32, channels: [8, 8, 8], context: 8, shapes: 8, width: 8}"
    config, device = load_config(None, [tiny, "retoucher.batch=2"]), torch.device("cpu")
    task = EditorTask(RetoucherBuilder(config, config.retoucher), TrainingData.from_simulator(Simulator(lamps)), device)
    with trace:
        Loop(task, OneProcess(device), Monitor(1)).run()
        task.review()
    assert "convolution_backward" in trace.operations and trace.faults() == set()
