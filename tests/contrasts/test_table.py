import json
import re

import pytest

from mvalign import InputError
from mvalign.contrasts.checking.check import check
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.tables import parsing


def lines(change):
    return lambda text: "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def shield(yes, no):
    return lambda text: re.sub(",0\n", f",{no}\n", re.sub(",1\n", f",{yes}\n", text))


def header(new):
    return lambda text: f"{new}\n{text.split(chr(10), 1)[1]}"


SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "CR CR LF": lambda text: text.replace("\n", "\r\r\n"),
    "UTF-16": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 unmarked": lambda text: text.encode("utf-16-be"),
    "semicolons": lambda text: text.replace(",", ";"),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "title": lambda text: 'My "sprites", v2,,,\n,,,,\n' + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,\n \n"),
    "header case": header(" File Name ,CONTRAST,Intervened,Hat , Shield"),
    "header camel": header("fileName,contrast,intervened,hat,shield"),
    "header again": lambda text: text.replace("images/5_0", text.split()[0] + "\nimages/5_0"),
    "pandas index": lines(lambda number, line: f"{number - 1 if number else ''},{line}"),
    "pandas index twice": lines(lambda n, line: f"{n},{n},{line}" if n else f",Unnamed: 0,{line}"),
    "pandas nan": lambda text: text.replace(",,", ",nan,"),
    "empty last columns": lines(lambda _, line: f"{line},,"),
    "quoted": lines(lambda _, line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "padded": lambda text: text.replace(",", " , "),
    "guarded": lambda text: text.replace(",007,", ',="007",'),
    "TRUE": shield("TRUE", "FALSE"),
    "yes": shield("Yes", "no"),
    "1.0": shield("1.0", "0.0"),
    "decimal comma": lambda text: shield('"1,0"', '"0,0"')(text),
    "backslashes": lambda text: text.replace("images/", ".\\images\\"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(toy, name):
    path = toy.path / "metadata.csv"
    expected = ContrastFolder.open(toy.path)
    saved = SAVED[name](path.read_text())
    path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert check(toy.path).problems == []
    folder = ContrastFolder.open(toy.path)
    assert folder.fingerprint == expected.fingerprint
    assert folder.values_seen == {"hat": ("007", "none", "red"), "shield": ("0", "1")}
    assert folder.id(1) == "001"


def test_json_lines_with_types_read_as_the_csv_does(toy):
    expected = ContrastFolder.open(toy.path).fingerprint
    (toy.path / "metadata.csv").unlink()
    rows = []
    for index, row in enumerate(toy.rows):
        typed = {"shield": (bool, int, float)[index % 3](int(row["shield"])), "_notes": {"any": [1]}}
        rows.append(row | typed | {"intervened": [row["intervened"]] if row["intervened"] else None})
    del rows[0]["intervened"]
    (toy.path / "metadata.jsonl").write_text("\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-16", newline="")
    folder = ContrastFolder.open(toy.path)
    assert folder.fingerprint == expected
    assert folder.rows(1) == (5, 7)


def test_every_bad_json_line_is_named(toy):
    (toy.path / "metadata.csv").unlink()
    text = [json.dumps(row) for row in toy.rows]
    text[1], text[3], text[5] = text[1][:-1], text[3].replace("}", ', "Hat": "red"}'), text[5].replace('"0"', "[0]")
    (toy.path / "metadata.jsonl").write_text("\n".join([*text, "7"]))
    found = {problem.row: problem.message for problem in check(toy.path).problems.errors}
    assert found.keys() == {2, 4, 6, 25}
    assert "not valid JSON" in found[2]
    assert "hat twice" in found[4]


def test_rows_are_lines_of_the_file(toy):
    toy.add("_note", lambda _, index: "two\nlines" if index == 0 else "")
    path = toy.path / "metadata.csv"
    path.write_text("Title\n\n" + path.read_text())
    assert ContrastFolder.open(toy.path).rows(0) == (4, 6)


def test_a_table_that_is_not_unicode_is_refused_at_its_first_such_row(toy):
    path = toy.path / "metadata.csv"
    path.write_bytes(path.read_text().replace("red", "doré").encode("cp1252"))
    with pytest.raises(InputError, match=r"row 4: the text is not UTF-8\. Save it as UTF-8"):
        ContrastFolder.open(toy.path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: "", "it is empty"),
        (lambda text: text.split()[0], "no usable rows"),
        (lambda text: text.replace("file_name", "picture"), "no header with a file_name"),
        (header("file_name,contrast,intervened,Shield,shield"), "two columns that read as shield"),
        (header("file_name,contrast,intervened,,shield"), "Column 4 has cells but no name"),
        (lambda text: text.replace("images/5_0", '"images/5_0'), "row 12: a quotation mark"),
        (lambda text: text.replace(",red,", ",red,dark,", 1), "Row 4: There are more cells"),
        (lambda _: "PK\x03\x04", "workbook"),
        (lambda text: text.replace(",1\n", ",nan\n", 1), r"Row 3: shield is missing \(nan\)"),
        (lambda text: text.replace(",red,", ",#N/A,", 1), "Row 4: hat is missing"),
    ],
)
def test_what_cannot_be_read_names_its_cause(toy, change, cause):
    path = toy.path / "metadata.csv"
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=cause):
        ContrastFolder.open(toy.path)


def test_two_tables_or_none(toy):
    with pytest.raises(InputError, match=r"Did you mean .*toy"):
        check(toy.path.parent)
    (toy.path / "metadata.jsonl").touch()
    with pytest.raises(InputError, match="Keep one"):
        check(toy.path)


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 100), ("MAX_ROWS", 10), ("MAX_COLUMNS", 4)])
def test_a_table_past_a_limit_is_refused_before_any_picture_is_read(toy, monkeypatch, limit, value):
    monkeypatch.setattr(parsing, limit, value)
    report = check(toy.path)
    assert "over the limit" in report.problems.errors[0].message
    assert report.facts == []


def test_the_row_limit_is_the_stated_one(toy):
    (toy.path / "metadata.csv").write_text("file_name,hat\n" + "a,b\n" * (parsing.MAX_ROWS + 1))
    assert "1,000,000 rows" in check(toy.path).problems[0].message
