"""Any function of a seed and an intervention as data, and the faults that simulators really have."""

import itertools
import json
import sys
from contextlib import closing

import numpy as np
import pytest

from mvalign import InputError
from mvalign.cli.main import main
from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.noise import noise_tolerance
from mvalign.contrasts.simulation import Simulator, fresh, names_a_function
from tests.support import system
from tests.support.lamps import lamps

LAMPS = "tests.support.lamps:lamps"


@pytest.fixture(autouse=True)
def small_surveys(monkeypatch):
    for name, count in {"OBSERVED": 24, "SURVEYED": 24, "VALIDATED": 4}.items():
        monkeypatch.setattr(f"mvalign.contrasts.simulation.simulator.{name}", count)


def test_generate_writes_a_folder_with_the_causes_that_interventions_show(cli, tmp_path):
    done = cli("generate", "--data", LAMPS, "--out", tmp_path / "data", "--count", 30, "--workers", 0)
    assert done.code == 0, done.err
    assert "ignores an intervention on Has moth" in done.err
    folder = ContrastFolder.open(tmp_path / "data")
    assert {name: one.parents for name, one in folder.causal.variables.items()} == {
        "aim": (),
        "shade": (),
        "has_moth": ("shade",),
    }
    for index in range(len(folder)):
        (_, other), seed = folder[index].worlds, int(folder.id(index).removeprefix("seed-"))
        assert np.array_equal(other.picture, lamps(seed, {name: other.state[name] for name in other.intervened})[0])
    assert "for the game" in cli("generate", "--data", LAMPS, "--out", tmp_path / "x", "--clips").err
    assert json.loads(cli("check", LAMPS, "--json").out)["problems"] == []


def test_workers_draw_what_this_process_draws_and_streams_share_no_seed():
    here, away = Simulator(lamps), Simulator(LAMPS, 1)
    survey = ContrastFolder.open(here.survey())
    ours, theirs = (one.contrasts(survey, "training", range(10**12), repeats=2) for one in (here, away))
    with closing(theirs):
        for index in (0, 1, 70, 200, 3, 10**9):
            assert ours[index].id == theirs[index].id
            assert np.array_equal(ours[index].worlds[1].picture, theirs[index].worlds[1].picture)
        assert away.runner.pool and not here.runner.pool
        assert len(theirs.worlds.held) < 300
    trained = [ours[index].id for index in range(256)]
    assert len(set(trained)) == 128
    others = [contrast.id for seed in (0, 1) for contrast in here.test_set(survey, 20, seed)]
    others += map(survey.id, range(len(survey)))
    assert len(set(others) - set(trained)) == len(others)


def unseeded(seed, do):
    picture, state = lamps(seed, do)
    return picture + np.random.default_rng().integers(2, size=picture.shape, dtype=np.uint8), state


CALLS = itertools.count()


def never_reset(seed, do):
    picture, state = lamps(seed, do)
    return picture + np.uint8(next(CALLS) > 10), state


def draws_only_what_is_not_set(seed, do):
    random = np.random.default_rng(seed)
    aim = do["aim"] if "aim" in do else random.uniform(-1, 1)
    return lamps(int(random.integers(1000)), {"aim": aim})[0], {"aim": aim}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (unseeded, "does not repeat: called twice with seed 0, .* pixels differ"),
        (never_reset, "Reset the engine"),
        (draws_only_what_is_not_set, "not parallel.*aim set to the value that it has"),
        (lambda seed, do: lamps(seed, {}), "no variable that varies with the seed and follows"),
        (lambda seed, do: lamps(seed, do)[0], "must return a picture and a dict of its variables, not ndarray"),
        (lambda seed, do: lamps(seed, do)[::-1], "not dict and ndarray"),
        (lambda seed, do: (lamps(seed, do)[0], {"place": np.ones(3)}), "one finite number"),
        (lambda seed, do: (lamps(seed, do)[0], {"Split": 1}), "called Split"),
        (lambda seed, do: (lamps(seed, do)[0][: 20 + seed], {"a": 1}), "Keep to one size"),
        (lambda seed: 0, "raised TypeError"),
    ],
)
def test_a_faulty_simulator_is_refused_by_its_fault(function, message):
    with pytest.raises(InputError, match=message):
        Simulator(function)


def test_a_worker_that_dies_is_named_and_leaves_no_folder(cli, tmp_path):
    code = "import multiprocessing, os\nfrom tests.support.lamps import lamps\ndef f(seed, do):\n"
    code += "    return os._exit(1) if multiprocessing.parent_process() else lamps(seed, do)\n"
    (tmp_path / "sim.py").write_text(code)
    done = cli("generate", "--data", f"{tmp_path / 'sim.py'}:f", "--out", tmp_path / "data", "--workers", 1)
    assert (done.code, "died" in done.err, (tmp_path / "data").exists()) == (2, True, False)


def simulator(folder, line):
    """The name of one that first runs this line."""
    imports = "import os, sys, time\nfrom tests.support.lamps import lamps\n"
    (folder / "sim.py").write_text(f"{imports}def f(seed, do):\n    {line}\n    return lamps(seed, do)\n")
    return f"{folder / 'sim.py'}:f"


def test_a_simulator_that_exits_is_a_failure(cli, tmp_path):
    done = cli("check", simulator(tmp_path, "sys.exit()"))
    assert done.code == 2
    assert "raised SystemExit" in done.err and "sim.py, line 4" in done.err


@pytest.fixture
def checked(tmp_path, capfd):
    """Like `cli`, but with what a worker writes to the file descriptors."""

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(["check", simulator(tmp_path, line), "--json"])
        return stop.value.code, *capfd.readouterr()

    return run


def test_a_simulator_that_prints_leaves_the_json_whole(checked):
    _, out, err = checked("print('in Python', flush=True), os.write(1, b'in C')")
    assert json.loads(out)["problems"] == []
    assert "in Python" in err and "in C" in err


def test_a_simulator_that_hangs_is_stopped_and_the_place_is_shown(checked, monkeypatch):
    monkeypatch.setenv("MVALIGN_SIMULATOR_TIMEOUT", "2")
    code, _, err = checked("time.sleep(100)")
    assert code == 2 and "hung there for 2 seconds" in err and 'sim.py", line 4' in err


def test_what_names_a_function(tmp_path):
    (tmp_path / "odd.py:name").mkdir()
    assert all(map(names_a_function, ["sim.py:f", r"C:\work\sim.py:f", "pkg.sim:f", "sim.py"]))
    assert not any(map(names_a_function, ["pictures", "C:data", r"C:\data", tmp_path / "odd.py:name"]))


def test_the_mujoco_example_trains_and_is_scored(tmp_path, cli, monkeypatch):
    if sys.platform == "linux":
        system.library("OSMesa", "libosmesa6")
        monkeypatch.setenv("MUJOCO_GL", "osmesa")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fresh, "LARGEST_BLOCK", 4)
    data = "--data", "mvalign.examples.mujoco_scene:render"
    train = "train", *data, "--out", "model", "--steps", "2", "reader.steps=0", "wandb=off", "log.review_every=0"
    train += "batch=1", "retoucher.batch=1"
    score = "eval", *data, "--model", "model", "--limit", "3", "--sample", "0", "--judge-steps", "0", "--wandb", "off"
    for words in train, score:
        done = cli(*words)
        assert done.code == 0, done.err
    metrics = json.loads((tmp_path / "runs/eval/metrics.json").read_text())
    assert (metrics["data"]["size"], metrics["data"]["edits"], metrics["data"]["invisible"]) == ([192, 192], 3, 0)
    assert (tmp_path / "model/retoucher/config.json").exists()


@pytest.mark.parametrize(("deviation", "gain", "least", "most"), [(0, 1, 0, 0), (3, 1, 15, 23), (0, 1.2, 0, 0)])
def test_the_noise_of_a_camera_is_measured_and_a_change_of_all_the_light_is_not_noise(deviation, gain, least, most):
    def shot(seed, aim, gain=1):
        picture = gain * lamps(seed, {"aim": aim})[0] + np.random.default_rng([seed, aim + 1]).normal(
            0, deviation, (48, 104, 3)
        )
        return World(picture.clip(0, 255).round().astype(np.uint8), {})

    assert least <= noise_tolerance([Contrast("", (shot(seed, -1), shot(seed, 1, gain))) for seed in range(5)]) <= most
