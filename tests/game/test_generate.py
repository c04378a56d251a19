import csv
import json
import multiprocessing
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from PIL import Image

from mvalign import InputError
from mvalign.causal import CausalModel, graphs
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.writer import save_contrast
from mvalign.game import BATTLE, GameContrasts, render
from mvalign.game import generate as generating
from mvalign.game.benchmark import BENCHMARKS, Benchmark, checksum, write_benchmark
from mvalign.game.generate import generate
from tests.support import system


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def table(folder):
    with (folder / "metadata.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("level", "intervened"), [(1, [False]), (2, [True]), (3, [False, True])])
def test_the_command_writes_a_contrast_folder(cli, tmp_path, level, intervened):
    assert cli("generate", "--out", tmp_path, "--count", 3, "--level", level).code == 0
    rows = table(tmp_path)
    assert [bool(row["intervened"]) for row in rows] == intervened * 3
    assert len(ContrastFolder.open(tmp_path)) == 3
    assert CausalModel.load(tmp_path / "causal.json").to_json() == BATTLE.to_json()
    for row in rows:
        frame = render({name: row[name] for name in BATTLE.names}, int(row["_scene_seed"]))
        assert (np.array(Image.open(tmp_path / row["file_name"])) == frame.repeat(8, 0).repeat(8, 1)).all()
        assert row["background"] in row["caption"]


def test_the_bytes_do_not_depend_on_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(generating, "_WORTH_A_WORKER", 1)
    for workers in 1, 2:
        generate(GameContrasts(257, 5), tmp_path / str(workers), workers=workers)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_the_same_command_again_is_done_and_any_other_is_refused(cli, tmp_path):
    words = ["generate", "--out", tmp_path, "--count", 2, "--size", 64]
    assert cli(*words).code == 0
    before = contents(tmp_path)
    again = cli(*words)
    assert (again.code, "already holds" in again.err) == (0, True)
    for other in ("--seed", 1), ("--count", 3), ("--count", 1), ("--size", 128), ("--impact", "equilibrium"):
        options = dict([("--count", 2), ("--size", 64), other])
        refused = cli("generate", "--out", tmp_path, *(f"{flag}={value}" for flag, value in options.items()))
        assert (refused.code, "not empty" in refused.err) == (2, True)
    assert contents(tmp_path) == before


def test_a_folder_with_something_else_is_left_alone(cli, tmp_path):
    (tmp_path / "metadata.csv").write_bytes(b"\xff\x00 mine")
    assert cli("generate", "--out", tmp_path, "--count", 1).code == 2
    assert contents(tmp_path) == {"metadata.csv": b"\xff\x00 mine"}


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("blow", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_leaves_nothing_broken_and_the_same_command_finishes(cli, tmp_path, blow):
    out = tmp_path / "set"
    words = ["generate", "--out", str(out), "--count", "48", "--workers", "2"]
    start = (
        "import signal; signal.signal(2, signal.default_int_handler);"
        "from mvalign.game import generate; generate._WORTH_A_WORKER = 1; from mvalign.cli.main import main; main()"
    )
    with subprocess.Popen([sys.executable, "-c", start, *words], stderr=subprocess.PIPE, text=True) as run:
        while not list(out.glob("images/0*.png")):
            assert run.poll() is None
            time.sleep(0.02)
        workers = psutil.Process(run.pid).children()
        run.send_signal(getattr(signal, blow))
        assert "Traceback" not in run.communicate(timeout=120)[1]  # The pipe closes when the workers have gone too.
    assert len(workers) >= 2
    assert not (out / "metadata.csv").exists()
    for path in out.rglob("*.png"):
        Image.open(path).load()
    assert "unfinished" in cli("check", out).err
    assert cli(*words[:-1], 1).code == 0
    assert len(table(out)) == 96 == len(contents(out)) - 2


@pytest.mark.parametrize("clips", [False, True])
def test_an_interrupted_run_is_continued_by_the_same_call_alone(tmp_path, monkeypatch, clips):
    if clips:
        pytest.importorskip("av")
    source, out, drawn = GameContrasts(3, level=2 if clips else 3), tmp_path / "set", []

    def save(folder, index, contrast):
        drawn.append(index)
        if drawn == [0, 1, 2]:
            raise KeyboardInterrupt
        save_contrast(folder, index, contrast)

    generate(source, tmp_path / "whole", clips=clips)
    monkeypatch.setattr(generating, "save_contrast", save)
    with pytest.raises(KeyboardInterrupt):
        generate(source, out, clips=clips)
    (out / ("clips/battle_000001-0.json" if clips else "images/000001_1.png")).write_bytes(b"")
    left = contents(out)
    with pytest.raises(InputError, match="another command"):
        generate(GameContrasts(3, seed=1), out, clips=clips)
    assert contents(out) == left
    generate(source, out, clips=clips)
    assert drawn[3:] == [1, 2]
    assert contents(out) == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--count", 0], "at least 1"),
        (["--set", "sheild=1"], "shield"),
        (["--clips", "--size", 65], "even"),
        (["--benchmark", "v2"], "v1"),
        (["--benchmark", "v1", "--seed", 0, "--clips"], "--seed, --clips"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, words, message):
    result = cli("generate", "--out", tmp_path / "set", *words)
    assert (result.code, message in result.err) == (2, True)
    assert not (tmp_path / "set").exists()


def test_benchmark_v1_is_as_published(cli, tmp_path):
    result = cli("generate", "--benchmark", "v1", "--out", tmp_path, "--workers", 1)
    assert result.code == 0, result.err
    assert BENCHMARKS["v1"].checksum in result.out
    rows = table(tmp_path)
    assert (len(rows), {row["split"] for row in rows}) == (2000, {"test"})


def test_a_benchmark_with_one_pixel_changed_is_refused(tmp_path, monkeypatch):
    source = GameContrasts(2, stream="benchmark")
    generate(source, tmp_path, split="test")
    monkeypatch.setitem(BENCHMARKS, "v1", Benchmark(source, checksum(tmp_path)))
    write_benchmark("v1", tmp_path)
    rows = table(tmp_path)
    with Image.open(tmp_path / rows[-1]["file_name"]) as picture:
        picture.putpixel((0, 0), (1, 2, 3))
        picture.save(tmp_path / rows[-1]["file_name"])
    with pytest.raises(InputError, match="not benchmark v1"):
        write_benchmark("v1", tmp_path)


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    pytest.importorskip("av")
    out = tmp_path_factory.mktemp("clips")
    generate(GameContrasts(1, 7, size=512, mechanic="weapon_range"), out, clips=True)
    return out


def test_ffprobe_confirms_the_format_of_clips(filmed):
    words = [system.program("ffprobe"), "-v", "error", "-of", "json", "-show_streams", "-show_format"]
    found = json.loads(subprocess.check_output([*words, filmed / "clips/battle_000001-7.mp4"]))
    (stream,) = found["streams"]
    wanted = {"codec_name": "h264", "pix_fmt": "yuv420p", "width": 512, "height": 512, "avg_frame_rate": "50/1"}
    assert stream.items() >= (wanted | {"nb_frames": "200", "duration": "4.000000"}).items()
    assert "mp4" in found["format"]["format_name"]


def test_the_picture_is_the_clips_frame_at_the_recorded_index(filmed):
    import av

    for row in table(filmed):
        index = json.loads((filmed / row["_clip"]).with_suffix(".json").read_text())["impact_frame"]
        picture = np.array(Image.open(filmed / row["file_name"])).astype(int)
        with av.open(filmed / row["_clip"]) as clip:
            near = [frame for tick, frame in enumerate(clip.decode(video=0)) if abs(tick - index) <= 1]
        before, at, after = (np.abs(frame.to_ndarray(format="rgb24") - picture).mean() for frame in near)
        assert at < 2
        assert at < min(before, after)


def test_a_clips_record_has_what_appendix_g_lists(filmed):
    factual, other = (json.loads((filmed / f"clips/battle_00000{world}-7.json").read_text()) for world in (0, 1))
    assert (factual["intervention"], other["intervention"]) == ({}, {"player_weapon": "bow"})
    assert (factual["parallel_clips"], factual["scene_seed"]) == ([other["clip"]], other["scene_seed"])
    assert other["variables"].items() < table(filmed)[1].items()
    assert other["controller_inputs"][0]["player"] == other["variables"]["player_action"]
    assert other["graphs"]["marginal"] == graphs.node_link(graphs.mechanic_graph(BATTLE, "weapon_range"))
    assert other["statement"] in other["graphs"]["parallel_worlds"].keys() & other["graphs"]["counterfactual"].keys()


def test_clips_without_a_mechanic_carry_their_own_graphs_and_repeat_exactly(tmp_path):
    pytest.importorskip("av")
    for name in "ab":
        generate(GameContrasts(1, do={"shield": 1}), tmp_path / name, clips=True)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    record = json.loads((tmp_path / "a/clips/battle_000000-0.json").read_text())
    nodes = {node["id"] for node in record["graphs"]["counterfactual"]["intervention"]["nodes"]}
    assert "opponent_is_hurt_{opponent_has_shield=1}" in nodes
    assert "opponent_class_{opponent_has_shield=1}" not in nodes


def test_a_killed_worker_is_named_and_the_same_command_finishes(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(generating, "_WORTH_A_WORKER", 1)
    out, before = tmp_path / "set", set(multiprocessing.active_children())

    def kill_a_worker():
        while not list(out.glob("images/0*.png")):
            time.sleep(0.01)
        (set(multiprocessing.active_children()) - before).pop().kill()

    threading.Thread(target=kill_a_worker, daemon=True).start()
    result = cli("generate", "--out", out, "--count", 48, "--workers", 2)
    assert (result.code, "worker process was killed" in result.err, "--workers" in result.err) == (2, True, True)
    assert cli("generate", "--out", out, "--count", 48, "--workers", 1).code == 0
    assert len(table(out)) == 96 == len(contents(out)) - 2
