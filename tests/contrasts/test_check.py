import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageFont

from mvalign import InputError
from mvalign.causal import CausalModel, Variable
from mvalign.causal.spelling import numbers
from mvalign.contrasts.checking.check import check
from mvalign.contrasts.montage import FONT_SIZE, wrapped
from mvalign.contrasts.tables import columns
from mvalign.contrasts.tables.bins import parse_bins


def found(toy, bins=None):
    return {(problem.severity, problem.kind, problem.row) for problem in check(toy.path, bins).problems}


def test_a_sound_folder(toy, cli, tmp_path):
    before = sorted(toy.path.rglob("*"))
    result = cli("check", toy.path, "--json", "--sheet", tmp_path / "sheet.png")
    answer = json.loads(result.out)
    assert (result.code, answer["contrasts"], answer["images"], answer["problems"]) == (0, 12, 24, [])
    assert answer["variables"] == {"hat": ["007", "none", "red"], "shield": ["0", "1"]}
    assert answer["counts"]["hat"] == {"007": 8, "none": 8, "red": 8}
    with Image.open(answer["sheet"]) as sheet:
        colours = {colour for _, colour in sheet.getcolors(10**6)}
    assert all(tuple(toy.picture(number, 0)[0, 0]) in colours for number in range(12))
    assert sorted(toy.path.rglob("*")) == before
    assert "No problems" in cli("check", toy.path).out


def test_every_problem_at_once_each_with_its_row(toy, cli):
    toy.add("split", lambda _, index: "test" if index >= 20 else "train")
    (toy.path / "images/0_1.png").unlink()
    (toy.path / "images/1_0.png").write_text("broken")
    Image.new("RGB", (9, 9)).save(toy.path / "images/2_0.png")
    toy.change(9, split="test").change(11, hat="none").change(12, hat="").change(15, intervened="sheild")
    toy.change(17, contrast="alone").change(19, split="tset")
    shutil.copy(toy.path / "images/9_0.png", toy.path / "images/11_0.png")
    shutil.copy(toy.path / "images/9_1.png", toy.path / "images/11_1.png")
    shutil.copy(toy.path / "images/9_1.png", toy.path / "spare.png")
    errors = {"missing file": 3, "broken file": 4, "mixed sizes": 6, "two splits": 9, "no cause": 11}
    errors |= {"empty cell": 12, "intervened": 15, "split": 19}
    warnings = [("lone world", 16), ("lone world", 17), ("duplicate contrast", 24), ("unlisted file", None)]
    assert found(toy) == {("error", *item) for item in errors.items()} | {("warning", *item) for item in warnings}
    result = cli("check", toy.path)
    assert result.code == 2
    assert all(f"Row {row}:" in result.out for row in errors.values())
    assert "Did you mean shield?" in result.out
    assert "only one of them is held out" in result.out
    result = cli("check", toy.path, "--json")
    assert (result.code, len(json.loads(result.out)["problems"])) == (2, 12)


def _plant(toy, second):
    """Larger pictures, of which each pair's `second` is a function of its first."""
    for number, (factual, other) in enumerate(zip(toy.rows[::2], toy.rows[1::2], strict=True)):
        random = np.random.default_rng(number)
        first = np.asarray(Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).resize((64, 64)))
        Image.fromarray(first).save(toy.path / factual["file_name"])
        Image.fromarray(second(first.copy(), random)).save(toy.path / other["file_name"])
    return toy


def _with_a_speck(picture, _):
    picture[9, 9] ^= 128
    return picture


@pytest.mark.parametrize(
    ("plant", "said", "unsaid"),
    [
        (lambda toy: _plant(toy, lambda picture, _: picture), "In every graded pair the pictures are alike", "No prob"),
        (
            lambda toy: _plant(toy, lambda picture, random: random.integers(0, 256, picture.shape, np.uint8)),
            "Every graded pair changes all over",
            "No prob",
        ),
        (lambda toy: _plant(toy, _with_a_speck), "under 0.1% to under 0.1%, median under 0.1%. Contact", "0.0%"),
        (lambda toy: toy.add("split", lambda *_: "test"), "Ready to score, but not to train", "Ready to train"),
        (lambda toy: toy.rows.__delitem__(slice(2, None)) or toy.save(), "1 contrast, 2 pictures", "1 contrasts"),
        (lambda toy: toy.add("contrast", lambda _, index: index), "24 contrasts", "graded"),
    ],
    ids=["nothing changes", "unrelated pictures", "a speck changes", "all held out", "one pair", "no pairs"],
)
def test_the_verdict_is_true_of_a_planted_folder(toy, cli, plant, said, unsaid):
    plant(toy)
    words = " ".join(cli("check", toy.path).out.split())
    assert said in words
    assert unsaid not in words


def test_warnings_alone_exit_with_0(toy, cli):
    toy.rows.append(dict(toy.rows[0]))
    toy.add("split", lambda *_: "train")
    shutil.copy(toy.path / "images/0_0.png", toy.path / "images/1_0.png")
    kinds = {"duplicate row": 26, "duplicate picture": 4, "empty split": None}
    assert found(toy) == {("warning", *item) for item in kinds.items()}
    assert len(check(toy.path).members[0]) == 2
    assert cli("check", toy.path).code == 0


def test_one_file_in_two_states_is_reported(toy):
    toy.change(4, file_name="images/0_0.png")
    assert ("warning", "contradiction", 4) in found(toy)


def test_a_picture_that_breaks_after_a_clean_check_is_found(toy):
    assert not found(toy)
    path = toy.path / "images/3_0.png"
    path.write_bytes(bytes(path.stat().st_size))
    assert found(toy) == {("error", "broken file", 8)}


@pytest.mark.parametrize(
    "name", ["../out.png", "images/../../out.png", "..\\out.png", "C:\\x.png", "{}", "link.png", "up/out.png"]
)
def test_a_file_name_that_leaves_the_folder_is_refused(toy, name):
    outside = shutil.copy(toy.path / "images/0_0.png", toy.path.parent / "out.png")
    (toy.path / "link.png").symlink_to(outside)
    (toy.path / "up").symlink_to(toy.path.parent)
    toy.change(2, file_name=name.format(outside))
    report = check(toy.path)
    assert [(problem.kind, problem.row) for problem in report.problems.errors] == [("outside", 2)]
    assert report.facts[0] is None


@pytest.mark.parametrize("name", ["Images/0_0.PNG", "0_0.png", "images/0_0"])
def test_a_missing_file_names_the_one_that_was_meant(toy, name):
    assert "Did you mean 'images/0_0.png'" in check(toy.change(2, file_name=name).path).problems[0].message


def test_a_column_of_ever_new_values_says_what_to_do(make_toy, monkeypatch):
    toy = make_toy(count=30).add("note", lambda _, index: f"n{index}").add("age", lambda _, index: index // 2)
    note, age = (problem.message for problem in check(toy.path).problems)
    assert "nearly every row" in note
    assert "_note" in note
    assert "--bins age=4" in age
    monkeypatch.setattr(columns, "MAX_VALUES", 2)
    assert "hat has 3 values, over the limit" in check(toy.path).problems[0].message


def test_words_in_another_case_are_one_value_but_letters_are_not(toy):
    toy.add("letter", lambda _, index: "aA"[index // 2 % 2]).change(4, hat="RED")
    assert found(toy) == {("warning", "spelling", 4)}
    assert (
        check(toy.path).to_json()["variables"].items() >= {"hat": ["007", "none", "red"], "letter": ["A", "a"]}.items()
    )


def test_the_suggested_graph_has_the_direct_edges_and_mends_the_folder(toy, cli):
    toy.with_wounds().add("sad", lambda row, _: row["hurt"])
    toy.change(5, intervened="hurt", hat="red", hurt="0", sad="0")
    report = check(toy.path)
    assert report.suggested_edges == [("hurt", "sad"), ("shield", "hurt")]
    assert {(problem.severity, problem.kind) for problem in report.problems} == {("warning", "no cause")}
    printed = next(line for line in cli("check", toy.path).out.splitlines() if '"links"' in line)
    (toy.path / "graph.json").write_text(printed)
    assert not found(toy)


def test_with_a_graph_what_it_cannot_explain_is_an_error(toy):
    report = check(toy.with_wounds().graph(("hat", "hurt")).path)
    assert {problem.row for problem in report.problems.errors} == {3, 7, 11, 15, 19, 23}
    assert report.suggested_edges == [("shield", "hurt")]


def test_worlds_that_differ_with_nothing_set_are_an_error(toy):
    assert found(toy.with_wounds().change(3, intervened="")) >= {("error", "no cause", 3)}


@pytest.mark.parametrize(
    ("edges", "cause"),
    [([("shield", "hurt"), ("hurt", "shield")], "cycle"), ([("sheild", "hurt")], "Did you mean shield")],
)
def test_a_bad_graph_is_refused(toy, edges, cause):
    (error,) = check(toy.with_wounds().graph(*edges).path).problems.errors
    assert "graph.json" in error.message
    assert cause in error.message


def test_causal_json_gives_the_values_and_their_order(toy):
    hat = Variable("Hat", ("red", "none", "007", "unused"), (), np.full(4, 0.25))
    CausalModel([Variable("shield", ("no", "yes"), (), np.full(2, 0.5)), hat]).save(toy.path / "causal.json")
    report = check(toy.add("shield", lambda row, _: ("No", "Yes")[int(row["shield"])]).path)
    assert report.problems == []
    assert (report.state(1), report.intervened[3]) == ({"shield": "yes", "Hat": "none"}, ("Hat",))
    assert found(toy.change(4, hat="rde").add("extra", lambda *_: "1")) == {
        ("error", "value", 4),
        ("warning", "graph", None),
    }
    (toy.path / "causal.json").write_text("{")
    assert "causal.json is not valid JSON" in check(toy.path).problems[0].message


def test_bins_by_count_are_equally_full_and_map_numbers_later(make_toy):
    toy = make_toy(count=40).add("Age", lambda _, index: f"{20.3 + index // 2:.1f}".replace(".", ","))
    report = check(toy.path, {"age": 4})
    assert report.counts()["age"] == {"under_30": 20, "30_to_40": 20, "40_to_50": 20, "50_and_over": 20}
    assert [report.causal["age"].resolve(age) for age in (29.9, 30, "37", 99)] == [
        "under_30",
        "30_to_40",
        "30_to_40",
        "50_and_over",
    ]
    assert check(toy.path, {"age": report.causal["age"].edges}).counts() == report.counts()
    assert check(toy.path, {"age": [20.3, 25.3]}).counts()["age"] == {"20.3_to_25.3": 10, "25.3_and_over": 70}


def test_bins_with_ties_and_with_what_is_no_number(toy):
    assert found(toy.add("town", lambda *_: "Rome"), {"town": 2}) == {("error", "bins", None)}
    toy.add("age", lambda _, index: 1000 * (index >= 22))
    assert check(toy.path, {"age": 4}).counts()["age"] == {"under_1000": 22, "1000_and_over": 2}
    assert found(toy.change(24, age="1,000").change(2, age="old"), {"age": 2}) == {
        ("error", "value", 24),
        ("error", "value", 2),
    }
    assert "Did you mean age" in check(toy.path, {"agee": 2}).problems[0].message


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,000.5", "1,250", "3"], [1000.5, 1250, 3]),
        (["1.000,5", "1.250", "3"], [1000.5, 1250, 3]),
        (["1\xa0000,5", "0,250", "-1,5e2"], [1000.5, 0.25, -150]),
        (["1.250", ".5", "inf", "1_0"], [1.25, 0.5, None, None]),
        (["1,250", "3"], [None, 3]),
    ],
)
def test_numbers_are_read_by_what_their_column_shows(cells, expected):
    assert list(map(numbers(cells).get, cells)) == expected


def test_a_value_seen_once_beside_a_like_one_is_doubted(toy):
    (problem,) = check(toy.change(4, hat="red.").path).problems
    assert (problem.severity, problem.row, "Did you mean 'red'" in problem.message) == ("warning", 4, True)


def test_the_words_of_bins():
    assert parse_bins(["age=4", "mass = 1.5,20", "x=18,"]) == {"age": 4, "mass": [1.5, 20], "x": [18]}
    for wrong in "age", "age=", "=4", "age=1", "age=1000", "age=5,2", "age=1,nan", "age=few":
        with pytest.raises(InputError):
            parse_bins([wrong])


def test_the_sheet_never_replaces_the_data(toy, cli):
    picture = toy.path / "images/0_0.png"
    before = picture.read_bytes()
    assert cli("check", toy.path, "--sheet", picture).code == 2
    assert picture.read_bytes() == before


@pytest.mark.parametrize("text", ["paste a thing in, with its faint shadow on the ground " * 6, "W" * 90, "do(a_b)"])
def test_the_sheets_words_are_wrapped_and_none_is_lost(text):
    lines = wrapped(text, 144)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert max(map(ImageFont.load_default(FONT_SIZE).getlength, lines)) <= 144


def test_users_text_stays_text(toy, cli):
    toy.add("mood", lambda *_: "[red]\x1b[2Jcalm")
    out = cli("check", toy.path).out
    assert "[red]" in out
    assert "\x1b" not in out


def test_a_graph_that_causal_json_overrules_is_pointed_out(toy):
    check(toy.path).causal.save(toy.path / "causal.json")
    assert found(toy.graph(("hat", "shield"))) == {("warning", "graph", None)}


@pytest.mark.parametrize("name", ["", "graph.json"])
def test_the_graphs_of_a_folder_with_edges_alone_are_drawn(cli, toy, tmp_path, name):
    toy.with_wounds().graph(("shield", "hurt"))
    assert cli("graphs", "--causal", toy.path / name, "--set", "shield=1", "--out", tmp_path / "out").code == 0
    nodes = json.loads((tmp_path / "out/counterfactual.json").read_text())["nodes"]
    assert {node.get("variable") for node in nodes} == {None, "shield", "hurt"}


def stated(toy, change):
    """The toy's own model as causal.json, in which a shield prevents the wound, after `change` has edited it."""
    data = check(toy.with_wounds().graph(("shield", "hurt")).path).causal.to_json()
    (toy.path / "graph.json").unlink()
    data["statements"] = [{"name": "s", "mechanic": "m", "do": {"shield": 1}, "then": {"hurt": 0}, "claim": "always"}]
    change(data)
    (toy.path / "causal.json").write_text(json.dumps(data))
    return toy


def test_rows_that_causal_json_rules_out_are_reported_unless_they_were_set(toy):
    stated(toy, lambda data: None).change(3, intervened="hurt", shield="0", hurt="0")
    assert not found(toy)
    (problem,) = check(toy.change(4, hurt="0").change(5, hurt="0").path).problems
    assert (problem.severity, problem.kind, problem.row) == ("warning", "impossible", 4)
    assert "hurt=0 probability 0 where shield=0, yet 2 rows" in problem.message


@pytest.mark.parametrize(
    ("change", "meant"),
    [
        (lambda data: data["statements"][0].update(gven={"hurt": 1}), "given"),
        (lambda data: data["variables"][0].update(Alias={"bare": "none"}), "aliases"),
        (lambda data: data["variables"][0].update(tabel=data["variables"][0].pop("table")), "table"),
        (lambda data: data.update(statments=data.pop("statements")), "statements"),
    ],
)
def test_a_misspelt_key_of_causal_json_is_refused(toy, change, meant):
    (error,) = check(stated(toy, change).path).problems
    assert (error.severity, f"Did you mean {meant}?" in error.message) == ("error", True)
    with pytest.raises(InputError, match=f"Did you mean {meant}"):
        CausalModel.load(toy.path / "causal.json")


def test_any_other_key_of_causal_json_is_ignored_with_a_warning(toy):
    (problem,) = check(stated(toy, lambda data: data["statements"][0].update(when={}, _note="")).path).problems
    assert (problem.severity, "'when' in statement 1" in problem.message) == ("warning", True)


@pytest.mark.parametrize(("count", "edges", "limit"), [(40_000, [], "1,000"), (101, list(range(100)), "100")])
def test_the_limits_hold_for_causal_json(toy, count, edges, limit):
    wide = {"name": "x", "values": list(range(count)), "table": [count - 1], "edges": edges}
    stated(toy, lambda data: data["variables"].append(wide)).add("x", lambda *_: count - 1)
    (error,) = check(toy.path).problems.errors
    assert f"over the limit of {limit}." in error.message


def test_ranges_that_do_not_divide_the_rows_are_reported(toy):
    toy.add("metres", lambda _, index: 1.5 + index // 2 / 100)
    (problem,) = check(toy.path, {"metres": [150, 180]}).problems
    assert "under_150: its numbers run from 1.5 to 1.61" in problem.message
    tall = Variable("metres", ("short", "tall"), (), np.full(2, 0.5), edges=(170.0,))
    CausalModel([tall]).save(toy.path / "causal.json")
    assert ("warning", "one range", None) in found(toy)


@pytest.mark.parametrize("header", ["Level 0", "level_0"])
@pytest.mark.parametrize("cells", [("0", "1"), ("grass", "lava")])
def test_a_column_called_level_0_is_a_variable(toy, header, cells):
    toy.add(header, lambda _, index: cells[index // 2 % 2])
    assert check(toy.path).counts()["level_0"] == dict.fromkeys(cells, 12)


def test_a_column_called_level_0_is_never_dropped_in_silence(toy):
    (error,) = check(toy.add("Level 0", lambda _, index: index).path).problems.errors
    assert "The column level_0" in error.message


def test_what_pandas_calls_level_0_is_an_index(toy):
    assert list(check(toy.add("level_0", lambda _, index: index).path).columns) == ["hat", "shield"]
    toy.add("level_0", lambda _, index: index % 12).add("index", lambda _, index: index)
    assert list(check(toy.add("Unnamed: 0.1", lambda _, index: index).path).columns) == ["hat", "shield"]


def test_escape_characters_in_an_error_stay_text(toy, cli):
    hat = Variable("hat", ("\x1b]0;title\x07", "\x9b2J"), (), np.full(2, 0.5))
    CausalModel([hat]).save(toy.path / "causal.json")
    for words in (), ("--json",):
        result = cli("check", toy.path, *words)
        assert result.code == 2
        assert "\\x1b]0;title" in result.out + result.err
        assert not {"\x1b", "\x07", "\x9b"} & set(result.out + result.err)


def test_a_check_needs_no_cache(toy, cli, monkeypatch):
    monkeypatch.setenv("MVALIGN_CACHE", str(toy.path / "metadata.csv" / "cache"))
    result = cli("check", toy.path)
    assert (result.code, "No problems" in result.out, "MVALIGN_CACHE" in result.err) == (0, True, True)
