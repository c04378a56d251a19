"""`mvalign edit` and `mvalign describe`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mvalign.editing.bulk import destinations
from mvalign.networks.weights import WEIGHTS
from mvalign.storage.model_folder import SHIPPED


def test_an_edit_tells_what_it_read_what_changed_and_why(cli, frame):
    run = cli("edit", "--image", frame, "--set", "shield=1")
    assert run.code == 0
    for words in "battle (shipped)", "Read:", "opponent_has_shield: 0 -> 1", "(set)", "Probability", "x.edited.png":
        assert words in run.out
    assert not np.array_equal(Image.open(frame), Image.open(frame.with_name("x.edited.png")))


def test_json_is_one_object(cli, frame, shieldless):
    found = json.loads(cli("edit", "--image", frame, "--set", "shield=1", "--json").out)
    assert found["output"] == str(frame.with_name("x.edited.png"))
    assert found["factual"] == shieldless.state
    assert found["counterfactual"]["opponent_has_shield"] == "1"
    assert 0 < found["probability"] <= 1


def test_it_says_when_nothing_had_to_change(cli, frame):
    assert "Nothing had to change" in cli("edit", "--image", frame, "--set", "shield=0").out
    assert np.array_equal(Image.open(frame), Image.open(frame.with_name("x.edited.png")))


@pytest.mark.parametrize("name", ["x.png", "folder/../x.png", "link.png"])
def test_the_input_is_never_overwritten(cli, frame, name):
    before = frame.read_bytes()
    (frame.parent / "folder").mkdir()
    (frame.parent / "link.png").hardlink_to(frame)
    run = cli("edit", "--image", frame, "--set", "shield=1", "--out", frame.parent / name)
    assert run.code == 2
    assert "never overwritten" in run.err
    assert frame.read_bytes() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "sheild=1"], "shield"),
        (["--set", "opponent_class=wizzard"], "wizard"),
        (["--set", "shield"], "KEY=VALUE"),
        (["--set", "shield=1", "background=desert"], "--set background=desert"),
        (["--set", "shield=1", "--out", "edit.xyz"], ".png"),
        (["--set", "shield=1", "--model", "nowhere"], "nowhere"),
        (["--prompt", "a shield", "--source-prompt", "none"], "not prompts"),
        ([], "--set shield=1"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(cli, frame, words, message):
    run = cli("edit", "--image", frame, *words)
    assert run.code == 2
    assert message in run.err
    assert list(frame.parent.iterdir()) == [frame]


@pytest.mark.parametrize("keep", [0, 20, 400])
def test_a_broken_picture_is_named(cli, frame, keep):
    frame.write_bytes(frame.read_bytes()[:keep])
    run = cli("edit", "--image", frame, "--set", "shield=1")
    assert run.code == 2
    assert str(frame) in run.err


FILES = [
    "mvalign.json",
    "causal.json",
    "unet/config.json",
    f"unet/{WEIGHTS}",
    "reader/config.json",
    f"reader/{WEIGHTS}",
]
DAMAGE = {
    "missing": lambda path: path.unlink(),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:60]),
    "emptied": lambda path: path.write_text("{}"),
    "a list": lambda path: path.write_text("[1]"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", FILES)
def test_a_broken_model_folder_is_named(cli, frame, file, damage):
    model = shutil.copytree(SHIPPED, frame.parent / "broken")
    DAMAGE[damage](model / file)
    run = cli("edit", "--image", frame, "--set", "shield=1", "--model", model)
    assert run.code == 2
    assert str(model) in run.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "99"),
        ({"format": 2, "backbone": "other"}, "other"),
        ({"networks": [{"backbone": "other", "serves": ["twin"]}]}, "other"),
        ({"config": {"edit": 3}}, "damaged"),
        ({"values": {"opponent_has_shield": 1}}, "damaged"),
        ({"familiarity": {"mean": [0], "whitening": [[1, 2]], "reach": 1}}, "damaged"),
        ({"values": {"opponent_has_shield": ["0"]}}, "never trained on opponent_has_shield=1"),
    ],
)
def test_the_record_is_heeded(cli, frame, change, message):
    record = shutil.copytree(SHIPPED, frame.parent / "model") / "mvalign.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    run = cli("edit", "--image", frame, "--set", "shield=1", "--model", record.parent)
    assert run.code == 2
    assert message in run.err


def test_a_model_loads_from_a_hub_id(frame, tmp_path, editor):
    repository = tmp_path / "hub" / "models--owner--battle"
    shutil.copytree(SHIPPED, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    setup = f"import os; os.environ.update(HF_HUB_CACHE={str(tmp_path / 'hub')!r}, HF_HUB_OFFLINE='1')"
    program = f"{setup}; from mvalign.cli.main import main; main()"
    words = "edit", "--image", frame, "--set", "shield=1", "--model", "owner/battle"
    subprocess.run([sys.executable, "-c", program, *words], check=True)
    assert np.array_equal(Image.open(tmp_path / "x.edited.png"), editor.edit(frame, set={"shield": 1}).image)


def test_a_folder_is_edited_in_bulk_past_a_broken_picture(cli, frame, tmp_path):
    Image.open(frame).save(tmp_path / "x.bmp")
    (tmp_path / "bad.png").write_text("no picture")
    (tmp_path / "notes.txt").write_text("passed over")
    run = cli("edit", "--image", tmp_path, "--set", "shield=1", "--out", tmp_path / "out", "--json")
    assert run.code == 2
    assert [entry["input"] for entry in json.loads(run.out)["failed"]] == [str(tmp_path / "bad.png")]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["x.bmp.edited.png", "x.png.edited.png"]


def test_pictures_in_a_format_that_is_not_read_are_mentioned(cli, frame, tmp_path):
    (tmp_path / "IMG_1.JXL").write_bytes(b"\xff\x0a")
    for pattern, code in (tmp_path, 0), (tmp_path / "IMG*", 2):
        run = cli("edit", "--image", pattern, "--set", "shield=0")
        assert run.code == code
        assert "Passed over 1 file" in run.err and "IMG_1.JXL" in run.err


def test_each_picture_of_a_folder_gets_the_notes_that_it_gets_alone(cli, frame, tmp_path):
    words = "--set", "opponent_does_block=1"
    alone = [line for line in cli("edit", "--image", frame, *words).out.splitlines() if line.startswith("Note: ")]
    together = cli("edit", "--image", tmp_path, *words).out
    assert alone
    assert all(f"Note on {frame}: {line.removeprefix('Note: ')}" in together for line in alone)


@pytest.mark.parametrize(("mode", "name"), [("F", "deep.edited.tif"), ("L", "deep.edited.png")])
def test_an_edit_goes_to_a_format_that_holds_its_depth(mode, name, frame, tmp_path):
    Image.open(frame).convert(mode).save(tmp_path / "deep.tif")
    assert list(destinations([str(tmp_path / "deep.tif")]).values()) == [tmp_path / name]


def test_an_animation_that_is_no_turn_is_refused_and_nothing_is_written(cli, frame, tmp_path):
    first = Image.open(frame)
    first.save(tmp_path / "clip.gif", save_all=True, append_images=[first.rotate(180)])
    run = cli("edit", "--image", tmp_path / "clip.gif", "--set", "shield=1")
    assert run.code == 2
    assert "clip.gif" in run.err and "200 frames in 4 seconds" in run.err
    assert not list(tmp_path.glob("*.edited.*"))


def test_a_pattern_passes_earlier_edits_over(cli, frame, tmp_path):
    shutil.copy(frame, tmp_path / "y.png")
    for _ in range(2):
        assert "Wrote 2 edits" in cli("edit", "--image", tmp_path / "*.png", "--set", "shield=1").out
    assert len(list(tmp_path.iterdir())) == 4


def test_describe_lists_variables_or_reads_a_picture(cli, frame, shieldless):
    assert "opponent_has_shield" in cli("describe").out
    shield = json.loads(cli("describe", "--json").out)["variables"]["opponent_has_shield"]
    assert shield["values"] == ["0", "1"]
    assert "shield" in shield["aliases"]
    assert json.loads(cli("describe", "--image", frame, "--json").out)["state"] == shieldless.state


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"torch", "numpy"}),
        (["edit", "--image", "x.png", "--set", "shield=1"], {"pygame", "diffusers", "wandb", "torch._dynamo"}),
    ],
)
def test_commands_import_only_what_they_use(frame, words, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "mvalign", *words]
    run = subprocess.run(command, cwd=frame.parent, capture_output=True, text=True, check=True)
    assert not unwanted & {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
