"""`mvalign eval`, and the files that it leaves."""

import csv
import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from mvalign.evaluation import evaluate
from mvalign.reporting.page import Pictures, Plot, Table
from tests.support import browser, duel, wandb_log

ROOT = Path(__file__).parents[2]
QUICK = "--sample", 0, "--judge-steps", 0, "--wandb", "off"
MARKUP = '<b id="bold">"x" & {{ 7 * 7 }}</b>'
FORMULA = "=1+2"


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
    assert run.table("against_the_truth")["data"][0][:3] == ["noisy", 34.15, 100]
    assert run.table("table_4")["data"][0][-2:] == ["not computed", 20.77]
    logged = [np.asarray(Image.open(run.file({"path": name}))) for name in row["worst_1_noisy"]["filenames"]]
    shown = result.examples["noisy"]["Worst"][0].pictures.values()
    assert all(np.array_equal(*pair) for pair in zip(logged, shown, strict=True))


def test_the_report_shows_markup_as_text_and_needs_no_other_file(out):
    with browser.visit(out / "report.html", viewport=browser.PHONE) as tab:
        assert tab.locator("#bold").count() == 0
        assert f"truth\n{MARKUP}" in tab.locator("figcaption").all_inner_texts()
        assert {"Best 1: noisy", "Typical 1: noisy", f"Worst 1: {MARKUP}"} <= set(tab.locator("h3").all_inner_texts())
        assert tab.locator("svg:visible").count() == 2
        assert not (browser.overflows(tab) or browser.broken_pictures(tab) or tab.outside or tab.problems)


def test_the_gallery_holds_the_extremes(result):
    psnrs = [row["psnr"] for row in result.rows[MARKUP] if row["psnr"]]
    first = {kind: examples[0].psnr for kind, examples in result.examples[MARKUP].items()}
    assert (first["Best"], first["Worst"]) == (max(psnrs), min(psnrs))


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
    run = cli("eval", "--model", model, "--data", folder, "--out", tmp_path, "--paper", *QUICK[2:])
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
        ("--model {model} --data {data} --limit 0", "--limit takes a number from 1"),
        ("--model {model} --data {data} --variable sheild", "Did you mean shield"),
        ("--model {model} --data {data} --sample 1 --clip {edits}", "is not a .safetensors file"),
        ("--editor builtins:print --data {data}", "must return a PIL image"),
        ("--editor tests.support.duel:paint --data {data}", "paint raised TypeError"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, model, folder, edits, tmp_path, words, message):
    words = [word.format(edits=edits, data=folder, model=model) for word in words.split()]
    run = cli("eval", "--out", tmp_path / "out", *QUICK, *words)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert not ((tmp_path / "out").exists() or (folder / "out").exists())


def test_the_manuals_python_runs(monkeypatch, tmp_path):
    manual, names = (ROOT / "docs" / "evaluation.md").read_text(encoding="utf-8"), {}
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python\n")[1].split("```")[0], names)
    assert names["result"].scores["mirror"]["psnr"] < names["result"].scores["copy"]["psnr"]
