"""The voting reader, and the augmentation that it trains on."""

import numpy as np
import pytest
import torch

from mvalign.config import ReaderArchitecture, ReaderConfig
from mvalign.contrasts.augmentation import shifted
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.simulation import Simulator
from mvalign.contrasts.training_data import TrainingData
from mvalign.networks.pixels import to_tensor
from mvalign.networks.readers import VotingNetwork
from mvalign.reading.reader import Reader
from mvalign.training.calibration import calibrate
from mvalign.training.loop import Loop
from mvalign.training.reader_examples import on_new_backdrop
from mvalign.training.reader_objective import ReaderTask
from mvalign.training.runtime.monitor import Monitor
from mvalign.training.runtime.one_process import OneProcess

CPU = torch.device("cpu")
CONFIG = ReaderConfig(voting=True, architecture=ReaderArchitecture(2, (16, 16), (1, 1)), batch=8, degraded=0)


def disc(seed, intervention):
    """Its radius shows where it lies, and its height by where it lies."""
    random = np.random.default_rng(seed)
    state = {"radius": random.uniform(3, 6), "height": random.uniform(10, 22)} | intervention
    y, x = np.mgrid[:32, :48] + 0.5
    cover = (state["radius"] + 0.5 - np.hypot(x - 10 - 6 * random.random(), y - state["height"])).clip(0, 1)
    wall = random.uniform(40, 80, (32, 48, 3))
    return (wall + cover[..., None] * (220 - wall)).astype(np.uint8), state


@pytest.fixture(scope="module")
def data():
    return TrainingData.from_simulator(Simulator(disc), repeats=4)


@pytest.fixture(scope="module")
def reader(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    torch.manual_seed(0)
    task = ReaderTask(data, CONFIG, 0, CPU)
    Loop(task, OneProcess(CPU), Monitor(250)).run()
    task.reader.save(folder, half=False)
    return Reader.load(folder, data.train.causal, CPU)


def test_it_reads_a_size_and_a_place_despite_the_shifts(reader):
    pictures, states = zip(*(disc(seed, {}) for seed in range(30)), strict=True)
    found = reader.look(np.stack(pictures)).numbers
    errors = {name: np.abs(found[name].values - [state[name] for state in states]).mean() for name in found}
    assert errors["height"] < 0.7  # The shifts alone would leave 1.2, and a guess 3.
    assert errors["radius"] < 0.2  # A guess leaves 0.75.


def test_votes_move_with_the_picture_if_they_are_told_the_shift():
    torch.manual_seed(0)
    network = VotingNetwork(CONFIG.architecture, 1, [2, 3])
    picture, shift = disc(0, {})[0][None], np.array([8, -4])
    votes = network(to_tensor(picture)).votes.view(8, 12, 5)
    moved = to_tensor(shifted(picture, shift, 1))
    told = network(moved, torch.tensor(shift[None]).float()).votes.view(8, 12, 5)
    untold = network(moved).votes.view(8, 12, 5)
    assert torch.allclose(told[1:6, 3:11], votes[2:7, 1:9], atol=1e-5)
    assert not torch.allclose(untold[1:6, 3:11], votes[2:7, 1:9], atol=1e-3)


def test_new_backdrops_keep_the_worlds_parallel_and_hide_no_change(data):
    task = ReaderTask(data, CONFIG, 0, CPU, new_backdrops=True)
    for step in range(40):
        pair = task.pairs(step, 0)
        pictures, changed, shift = task.examples(pair)
        before = shifted(np.stack([world.picture for world in pair.worlds]), shift, 1).astype(int)
        assert np.array_equal(changed, (before[0] != before[1]).any(-1))
        assert np.array_equal(*pictures[:, ~changed])
        differs_or_burnt_out = ((pictures[0] != pictures[1]) | (pictures[0] == 255)).any(-1)
        assert differs_or_burnt_out[np.abs(before[0] - before[1]).max(-1) > 50].all()
        assert not np.array_equal(pictures, before)


def test_a_reader_that_is_calibrated_on_new_backdrops_knows_them(data, reader):
    random = np.random.default_rng(1)
    pairs = [np.stack([disc(seed, {"radius": radius})[0] for radius in (4, 5)]) for seed in range(40)]
    seen = reader.look(np.stack([on_new_backdrop(pair, changed_pixels(pair, 0), data, random)[0] for pair in pairs]))
    assert calibrate(reader, data, new_backdrops=True).knows(seen).mean() >= 0.95
    assert calibrate(reader, data).knows(seen).mean() < 0.7
