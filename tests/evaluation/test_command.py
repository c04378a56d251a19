"""`mvalign eval`, and the files that it leaves."""

import csv
import errno
import html
import json
import runpy
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from pytest import approx

import mvalign
from mvalign import Editor, InputError, outputs
from mvalign.evaluation import evaluate, judge
from mvalign.examples.battle_eval import battle
from mvalign.reporting.page import Page, Pictures, Plot, Table
from tests.support import browser, duel, wandb_log

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("no_plots")
QUICK = "--sample", 0, "--judge-steps", 0, "--wandb", "off"
MARKUP = '<b id="bold">"x" & {{ 7 * 7 }}</b>'
FORMULA = "=1+2"
FILES = "metrics.json", "edits.csv", "tables.tex", "report.html"


@pytest.fixture(scope="module")
def result(testbed):
    source = duel.Duels(range(20))
    source[:] = [duel.contrast(number, FORMULA if number % 5 == 4 else MARKUP) for number in range(20)]
    editors = {"noisy": duel.noisy, MARKUP: duel.ignores_effects}
    return evaluate(editors, replace(testbed, source=source), sample=3, clip="off", dino="off")


@pytest.fixture(scope="module")
def out(result, tmp_path_factory):
    return result.write(tmp_path_factory.mktemp("eval"), paper=True, wandb="offline").parent


def test_the_wandb_run_holds_the_figures_tables_and_pictures_of_the_report(result, out):
    run, blocks = wandb_log.read_run(out), result.page(paper=True).blocks
    assert (run.job, run.exit_code, run.config["data"]["edits"]) == ("eval", 0, 20)
    for name in "noisy", "copy":
        assert {key: run.summary[f"{name}/{key}"] for key in result.scores[name]} == result.scores[name]
    (row,) = run.history
    kinds = [value["_type"] for value in row.values() if isinstance(value, dict)]
    for kind, block in ("table-file", Table), ("image-file", Plot), ("images/separated", Pictures):
        assert kinds.count(kind) == sum(isinstance(found, block) for found in blocks) > 0
    assert run.table("told_both_states")["data"][0][:4] == ["noisy", 34.15, approx(34.15, abs=0.1), 100]
    assert run.table("table_4")["data"][0][-2:] == ["not computed", 20.77]
    logged = [np.asarray(Image.open(run.file({"path": name}))) for name in row["worst_1_noisy"]["filenames"]]
    shown = [picture for _, picture in result.examples["noisy"]["Worst"][0].pictures]
    assert all(np.array_equal(*pair) for pair in zip(logged, shown, strict=True))


def test_the_report_shows_markup_as_text_and_needs_no_other_file(out):
    with browser.visit(out / "report.html", viewport=browser.PHONE) as tab:
        assert tab.locator("#bold").count() == 0
        assert f"truth\n{MARKUP}" in tab.locator("figcaption").all_inner_texts()
        assert {"Best 1: noisy", "Typical 1: noisy", f"Worst 1: {MARKUP}"} <= set(tab.locator("h3").all_inner_texts())
        assert tab.locator("svg:visible").count() == 2
        assert tab.locator("main > p").first.inner_text().startswith("Told both states, on 16 edits, noisy draws")
        first_screen = tab.locator("main > dl").bounding_box()
        assert first_screen["y"] + first_screen["height"] < browser.PHONE["height"]
        assert not tab.evaluate("[...document.querySelectorAll('.scroll')].some(e => e.scrollWidth > e.clientWidth)")
        tab.get_by_role("link").first.click()
        assert tab.inner_text(":target h3") == "Worst 1: noisy"
        assert not (browser.overflows(tab) or browser.broken_pictures(tab) or tab.outside or tab.problems)


def test_the_gallery_holds_the_extremes(result):
    psnrs = [row["psnr"] for row in result.rows[MARKUP] if row["psnr"]]
    first = {kind: examples[0].psnr for kind, examples in result.examples[MARKUP].items()}
    assert (first["Best"], first["Worst"]) == (max(psnrs), min(psnrs))


def test_the_median_stands_beside_the_mean(result):
    psnrs = [row["psnr"] for row in result.rows[MARKUP] if row["psnr"]]
    table = next(block for block in result.page().blocks if isinstance(block, Table))
    assert table.columns[1:3] == ["PSNR, dB", "Median PSNR, dB"]
    assert list(map(str, table.rows[1][:3])) == [MARKUP, f"{np.mean(psnrs):.2f}", f"{np.median(psnrs):.2f}"]


def test_the_page_the_json_the_latex_and_the_wandb_run_say_where_the_figures_came_from(result, out):
    origin = json.loads((out / "metrics.json").read_text(encoding="utf-8"))["provenance"]
    assert origin["version"] == mvalign.__version__ == yaml.safe_load((ROOT / "CITATION.cff").read_bytes())["version"]
    assert origin["command"] == "evaluate(..., sample=3, clip='off', dino='off')"
    assert wandb_log.read_run(out).config["provenance"] == origin
    digests = origin["data"], *(seeds[0]["digest"] for seeds in origin["editors"].values())
    assert len(set(digests)) == 3
    for name in "report.html", "tables.tex":
        text = html.unescape((out / name).read_text(encoding="utf-8"))
        assert all(part in text for part in (f"mvalign {origin['version']}: {origin['command']}", *digests))
    assert r"noisy & 34.15 & 34.15 & 100.0 &" in text


def test_the_recorded_command_gives_the_same_figures_and_holds_no_secret(cli, model, folder, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setattr(sys, "argv", ["script.py", "--token", "hf_secret"])
    words = (
        "--model",
        f"my model={model}",
        "--data",
        folder,
        "--raw",
        "--seeds",
        2,
        "--limit",
        2,
        "--out",
        tmp_path,
        "--json",
        *QUICK,
    )
    first = cli("eval", *words).out
    program, *recorded = shlex.split(json.loads(first)["provenance"]["command"])
    assert (program, cli(*recorded).out) == ("mvalign", first)
    assert not any(b"hf_secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_models_digest_follows_its_weights_and_not_its_place(model, tmp_path):
    moved, changed = (Editor.load(place) for place in (shutil.copytree(model, tmp_path / "moved"), model))
    next(changed.model.reader.network.parameters()).data.mul_(1.001)
    metrics = evaluate([Editor.load(model), moved, changed], duel.Duels([1000]), sample=0, judge_steps=0).metrics
    first, second, third = (seeds[0]["digest"] for seeds in metrics["provenance"]["editors"].values())
    assert first == second != third


def test_the_scores_are_shown_before_the_judge_trains_or_weights_are_fetched(cli, monkeypatch, tmp_path):
    def slow(*_):
        raise InputError("Not yet.")

    monkeypatch.setattr("mvalign.evaluation.judging.judge_for", slow)
    monkeypatch.setattr("mvalign.evaluation.run.Table4", slow)
    run = cli("eval", "--editor", "tests.support.duel:copies", "--limit", 3, "--out", tmp_path)
    assert "Not yet." in run.err
    assert "doing nothing" in run.out and "Median PSNR" in run.out


def test_the_judge_of_endless_data_is_bounded_and_a_full_one_can_be_asked_for(monkeypatch):
    def refuse(training_set, steps, device):
        raise LookupError(steps)

    monkeypatch.setattr(judge, "_trained", refuse)
    for asked, steps in (None, judge.STEPS), (judge.FULL_STEPS, 1500):
        with pytest.raises(LookupError, match=f"^{steps}$"):
            judge.judge_for(battle(1).judge_data, asked, "cpu")


def test_the_games_shipped_judge_reads_todays_frames():
    testbed = battle(16)
    worlds = [testbed.source[index].worlds[1] for index in range(16)]
    shipped = judge.judge_for(testbed.judge_data, None, "cpu", testbed.trained_judge)
    seen = shipped.read([world.picture for world in worlds])
    right = [state[name] == world.state[name] for state, world in zip(seen, worlds, strict=True) for name in state]
    assert np.mean(right) > 0.9


@pytest.mark.parametrize("name", FILES)
def test_a_full_disk_leaves_the_earlier_evaluation_whole(name, monkeypatch, tmp_path):
    def write_bytes(path, content, write=Path.write_bytes):
        write(path, content[:9] if name in path.name else content)
        if name in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    earlier = dict.fromkeys(FILES, "earlier")
    for file, text in earlier.items():
        (tmp_path / file).write_text(text)
        outputs.record([tmp_path / file])
    result = evaluate(duel.copies, duel.Duels(range(2)), sample=0, judge_steps=0)
    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    monkeypatch.setattr(Page, "html", lambda page: page.title)
    with pytest.raises(InputError, match=r"No space left on device\. Make room"):
        result.write(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == earlier


def test_the_csv_has_a_row_an_edit_that_add_up_to_the_json_and_a_formula_stays_text(out):
    scores = json.loads((out / "metrics.json").read_text(encoding="utf-8"))["scores"]
    with (out / "edits.csv").open(encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table))
    assert {row["caption"] for row in rows} == {MARKUP, f"'{FORMULA}"}
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
    assert len(rows) == 20 * len(scores)
    for name, key in ((name, key) for name in scores for key in ("psnr", "landed", "kept")):
        cells = [float(row[key]) for row in rows if row["editor"] == name and row[key]]
        assert np.mean(cells) == approx(scores[name][key])


def test_the_terminal_shows_the_paper_beside_ours_and_how_to_get_missing_weights(cli, model, folder, tmp_path):
    run = cli("eval", "--model", model, "--data", folder, "--out", tmp_path, "--paper", "--sample", 1, *QUICK[2:])
    rows = {line.split("  ")[0]: line for line in run.out.splitlines()}
    assert run.code == 0
    assert "Paper, on other art" in rows["Metric"]
    assert rows["CF transfer CLIP score"].split()[-3:] == ["not", "computed", "20.77"]
    assert "not computed" not in rows["Reconstruction PSNR"]
    assert "put its path in MVALIGN_CLIP" in run.out
    assert "put their folder in MVALIGN_DINO" in run.out
    assert list(json.loads((tmp_path / "metrics.json").read_text())["scores"]) == ["twin", "copy"]


def test_with_no_data_the_script_scores_on_the_game(monkeypatch, capsys, tmp_path):
    words = "--editor", "tests.support.duel:copies", "--limit", 3, "--out", tmp_path, "--json", *QUICK
    monkeypatch.setattr(sys, "argv", ["evaluate.py", *map(str, words)])
    with pytest.raises(SystemExit):
        runpy.run_path(str(ROOT / "eval" / "evaluate.py"), run_name="__main__")
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["data"]["name"], metrics["data"]["contrasts"]) == ("the battle game", 3)
    assert metrics["scores"]["copies"] == metrics["scores"]["copy"]


@pytest.fixture
def edits(tmp_path):
    """The true counterfactuals of the first three contrasts, each named in another of the ways that are allowed."""
    (edits := tmp_path / "edits").mkdir()
    for number, name in enumerate(["000000_1.png", "c1.png", "000002_0.edited.png"]):
        Image.fromarray(duel.contrast(number).worlds[1].picture).save(edits / name)
    return edits


def test_any_tools_finished_edits_are_scored(cli, folder, edits, tmp_path):
    Image.open(edits / "c1.png").resize((64, 64), Image.Resampling.NEAREST).save(edits / "c1.png")
    run = cli("eval", "--edits", edits, "--data", folder, "--limit", 3, "--out", tmp_path / "out", "--json", *QUICK)
    metrics = json.loads(run.out)
    assert [metrics["scores"]["edits"][key] for key in ("psnr", "landed", "kept", "reversibility")] == [60, 1, 1, None]
    assert "Composition and reversibility of edits" in metrics["not_computed"]
    assert "were scaled" in run.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--edits {edits}", "--edits needs --data"),
        ("--edits {edits} --data {data}", "no edit for the contrast c3"),
        ("--edits {edits} --data {data} --method ddim", "are for a model"),
        ("--edits {edits} --data {edits}/nothing", "--data needs a folder"),
        ("--edits {edits} --data {data} --out {data}/out", "only read"),
        ("--model {model} --out {edits}/c1.png", "is a file"),
        ("--model {model}", "needs variables that the battle game lacks"),
        ("--model {model} --data {data} --method dim", "Did you mean ddim"),
        ("--model {model} --data {data} --seeds 0", "--seeds takes a number from 1"),
        ("--model {model} --data {data} --limit 0", "--limit takes a number from 1"),
        ("--model {model} --data {data} --variable sheild", "Did you mean shield"),
        ("--model {model} --data {data} --sample 1 --clip {edits}", "is not a .safetensors file"),
        ("--editor builtins:print --data {data}", "must return a PIL image"),
        ("--editor tests.support.duel:paint --data {data}", "paint raised TypeError"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, model, folder, edits, tmp_path, words, message):
    words = [word.format(edits=edits, data=folder, model=model) for word in words.split()]
    for flag, value in zip(("--out", *QUICK[::2]), (tmp_path / "out", *QUICK[1::2]), strict=True):
        if flag not in words:
            words += [flag, value]
    run = cli("eval", *words)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert not ((tmp_path / "out").exists() or (folder / "out").exists())


def test_the_manuals_python_runs(monkeypatch, tmp_path):
    manual, names = (ROOT / "docs" / "evaluation.md").read_text(encoding="utf-8"), {}
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python\n")[1].split("```")[0], names)
    assert names["result"].scores["mirror"]["psnr"] < names["result"].scores["copy"]["psnr"]
