"""What holds for every command: no file of the user's is lost, and no option is dropped."""

import json
import shutil
from pathlib import Path

import pytest
import typer

from mvalign import InputError
from mvalign.cli import main
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.writer import FolderWriter, save_contrast
from mvalign.examples import demo
from mvalign.game import GameContrasts
from mvalign.game.generate import generate

LAMPS = "tests.support.lamps:lamps"
QUIZ = """
from mvalign.diagnostics.audit import Case
from tests.support.quiz import copycat, echo
def case():
    return Case(echo(), copycat, train_steps=100)
"""


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "CONTRASTS", 1)
    monkeypatch.setattr(demo, "FIGURE_4", {})
    generate(GameContrasts(2), "data")
    for name, world in zip(["before", "after"], GameContrasts(1)[0].worlds, strict=True):
        save_picture(world.picture, f"{name}/x.png")
    Path("quiz.py").write_text(QUIZ)
    Path("out").mkdir()


FILES = {
    "edit --image before/x.png --set shield=1 --out out/mine.png": "out/mine.png",
    "edit --image before --set shield=1": "before/x.edited.png",
    "restore --image before/x.png --edited after/x.png --out out/mine.png": "out/mine.png",
    "sample --set shield=1 --steps 1 --out out/mine.png": "out/mine.png",
    "check data --sheet out/mine.png": "out/mine.png",
    "eval --data data --limit 1 --method twin --sample 0 --judge-steps 0 --wandb off --out out": "out/edits.csv",
    "graphs --mechanic shield --out out": "out/dag.svg",
    "blame --example ring --steps 16 --wandb off --out out": "out/report.html",
    "audit quiz.py:case --wandb off --out out": "out/audit.json",
    "demo --out out": "out/x.png",
}


@pytest.mark.parametrize("command", FILES)
def test_a_command_replaces_its_own_file_and_the_users_only_by_force(command, cli, monkeypatch):
    monkeypatch.setattr("mvalign.examples.demo.CONTRASTS", 2)
    words = command.split()
    file = Path(FILES[command])

    def assert_refused():
        before = {path: path.read_bytes() for path in file.parent.glob("*.*")}
        refused = cli(*words)
        assert refused.code == 2
        assert f"{file} is in the way" in refused.err and "--force" in refused.err
        assert {path: path.read_bytes() for path in file.parent.glob("*.*")} == before

    file.write_text("mine")
    assert_refused()
    assert cli(*words, "--force").code == 0
    assert cli(*words).code == 0
    file.write_bytes(file.read_bytes() + b"\n")
    assert_refused()


def test_a_copy_of_an_edit_and_a_link_to_it_are_the_users(cli):
    edit = "edit", "--image", "before/x.png", "--set", "shield=1", "--out"
    assert cli(*edit, "edit.png").code == 0
    shutil.copy2("edit.png", "copy.png")
    Path("link.png").symlink_to("edit.png")
    assert [cli(*edit, name).code for name in ("copy.png", "link.png", "out/../edit.png")] == [2, 2, 0]
    assert "never overwritten" in cli(*edit, "before/x.png", "--force").err


FOLDERS = {
    "import --before before --after after --instruction shield --out out": "--limit 1",
    "sample --set shield=1 --steps 1 --out out": "--seed 1",
    f"generate --data {LAMPS} --count 2 --workers 0 --out out": "--seed 1",
}


@pytest.mark.parametrize("command", FOLDERS)
def test_a_folder_is_written_again_by_the_same_command_around_the_users_files(command, cli):
    words = command.split()
    added = [Path("out/notes.txt"), Path("out/images/mine.png"), Path("out/causal.json")]
    assert cli(*words).code == 0
    for path in added:
        path.write_text("mine")
    assert cli(*words).code == 0
    assert cli(*words, *FOLDERS[command].split()).code == 2
    added.append(Path("out/images/000000_0.png"))
    added[-1].write_text("mine")
    assert cli(*words).code == 2
    assert [path.read_text() for path in added] == ["mine"] * 4


def test_an_import_into_what_a_killed_one_left_keeps_the_users_files(cli):
    with FolderWriter(Path("out")) as writer:
        writer.add(save_contrast(Path("out"), 7, GameContrasts(1)[0]))
        shutil.copytree("out", "killed")
    added = [Path("killed/images/mine.png"), Path("killed/graph.json")]
    for path in added:
        path.write_text("mine")
    assert cli("import", "--before", "before", "--after", "after", "--instruction", "a", "--out", "killed").code == 0
    assert [path.read_text() for path in added] == ["mine"] * 2
    assert not Path("killed/images/000007_0.png").exists()


def test_a_causal_model_that_the_user_put_into_an_unfinished_folder_stays():
    with pytest.raises(InputError, match="in the way"), FolderWriter(Path("out"), ContrastFolder.open("data").causal):
        Path("out/causal.json").write_text("mine")
    assert Path("out/causal.json").read_text() == "mine"


def test_a_recording_is_never_replaced(cli):
    Path("game.json").write_text("mine")
    assert cli("play", "--record", "game.json").code == 2
    assert Path("game.json").read_text() == "mine"


@pytest.mark.parametrize("name", [name for names in main.PANELS.values() for name in names])
def test_each_option_that_takes_one_value_refuses_two(name, cli):
    options = typer.main.get_command(main._application(name)).commands[name].params
    single = [one for one in options if one.param_type_name == "option" and not (one.multiple or one.is_flag)]
    assert single
    for option in single:
        refused = cli(name, option.opts[0], "1", f"{option.opts[-1]}=2")
        assert (refused.code, refused.err) == (
            2,
            f"Error: {option.opts[0]} is given twice, and takes one value. Keep one.\n",
        )


def test_edit_takes_each_image_that_is_given(cli):
    done = cli("edit", "--image", "before/x.png", "--image", "after/x.png", "--set", "shield=1", "--json")
    assert len(json.loads(done.out)["edits"]) == 2


@pytest.mark.parametrize("command", ["blame", "audit", "eval --limit 1 --editor"])
def test_users_code_that_exits_is_a_failure(command, cli):
    Path("quits.py").write_text("import sys\ndef f(*_):\n    sys.exit()\n")
    done = cli(*command.split(), "quits.py:f")
    assert done.code == 2
    assert "raised SystemExit" in done.err


def test_a_closed_pipe_is_not_blamed_on_the_users_code():
    from mvalign.foreign import hosting

    with pytest.raises(SystemExit), hosting():
        try:
            raise BrokenPipeError
        except BrokenPipeError:
            raise SystemExit(1) from None
