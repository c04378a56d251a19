"""Two processes train as one does with the doubled batch."""

import json
import os
import socket
from functools import partial

import pytest

from mvalign.contrasts.simulation import Simulator
from tests.support import slides
from tests.support.ddpm import write_ddpm
from tests.support.miniature import miniature_checkpoint
from tests.support.training import distance, fork, forks, logged, run, stable, status_of, weights

pytestmark = forks


def run_in_two_ranks(words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "ACCELERATE_USE_CPU": "true"}
    ranks = [fork(words, partial(os.environ.update, shared, RANK=rank, LOCAL_RANK=rank)) for rank in "01"]
    assert [status_of(rank) for rank in ranks] == [0, 0]


def assert_alike(one, two, base, keys):
    assert json.loads((two / "run.json").read_text())["processes"] == 2
    for key in keys:
        assert logged(two, key) == pytest.approx(logged(one, key), rel=1e-3)
    start = weights(base)
    first, second = ({key: found[key] for key in start} for found in map(weights, (one, two)))
    assert distance(first, second) < 1e-3 * distance(first, start)


def test_stable_diffusion_and_its_reader(tmp_path):
    """One rank alone inverts a pair, inside two levels of checkpointing, and the other makes fewer passes."""
    terms = "loss={seed: 1, seed_steps: 2, subspace: 0.1, structure_noisiest: 1}"
    words = "--steps", 4, "accumulation=2", "stable.checkpointing=true", terms, "log.review_every=2"
    words += "edit.replay_steps=1", "reader={steps: 2, batch: 2}"
    run(stable(tmp_path / "one", *words, "batch=2"))
    run_in_two_ranks(stable(tmp_path / "two", *words, "batch=1", "reader.batch=1"))
    keys = "denoiser/loss", "denoiser/seed", "reader/loss"
    assert_alike(tmp_path / "one", tmp_path / "two", miniature_checkpoint(), keys)


def test_clips_and_their_motion(tmp_path):
    Simulator(slides.render).generate(tmp_path / "data", 12)
    words = "train", "--data", tmp_path / "data", "--steps", 3, "wandb=off", "precision=fp32", "reader.steps=0"
    run([*words, "--out", tmp_path / "one", "batch=2", "log.every=1"])
    run_in_two_ranks([*words, "--out", tmp_path / "two", "batch=1", "log.every=1"])
    one, two = (logged(tmp_path / name, "denoiser/loss") for name in ("one", "two"))
    assert two == pytest.approx(one, rel=1e-3)
    assert list(logged(tmp_path / "two", "motion/loss")) == [1, 2, 3]


def test_a_pixel_space_checkpoint_whose_unet_one_rank_skips(tmp_path):
    base = write_ddpm(tmp_path / "base", {"block_out_channels": [16, 16]})
    words = "--base", base, "--steps", 4, "draw.twin=0.5"
    run(stable(tmp_path / "one", *words, "batch=2"))
    run_in_two_ranks(stable(tmp_path / "two", *words, "batch=1"))
    assert_alike(tmp_path / "one", tmp_path / "two", base, ["denoiser/loss"])
