from decimal import Decimal

import numpy as np
import pytest

from mvalign.reporting import console
from mvalign.reporting.page import Page, Table, Text, shown
from tests.support import browser


def test_a_page_keeps_text_as_text_fits_a_phone_and_fetches_nothing(page, awkward, tmp_path):
    with browser.visit(page.write(tmp_path / "report.html"), viewport=browser.PHONE, dark=True) as tab:
        assert tab.title() == tab.inner_text("h1") == tab.inner_text("h2") == awkward
        assert tab.locator("#bold").count() == 0
        assert {awkward, "1000"} <= set(tab.locator(".narrow text").all_text_contents())
        assert tab.locator("img").count() == 4
        assert not (browser.overflows(tab) or browser.broken_pictures(tab) or tab.outside or tab.problems)
        ink = tab.evaluate("getComputedStyle(document.querySelector('.narrow text')).fill")
        assert ink == tab.evaluate("getComputedStyle(document.body).color") == "rgb(230, 232, 236)"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1234567, "1,234,567"),
        (12345.6, "12,346"),
        (np.float32(0.25), "0.25"),
        (31.41592, "31.42"),
        (-0.0, "0"),
        (float("nan"), "nan"),
        (True, "True"),
        ("007", "007"),
    ],
)
def test_values_are_shown_for_people(value, text):
    assert shown(value) == text


def test_a_ragged_table_is_refused():
    with pytest.raises(ValueError, match="needs 2 cells"):
        Table("Scores", ["a", "b"], [[1]])


def test_an_undecodable_file_name_does_not_stop_a_report(tmp_path):
    assert "caf?.png" in Page("", [Text("caf\udce9.png")]).write(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "tex"),
    [
        (r"\input{/etc/x}", r"\textbackslash{}input\{/etc/x\}"),
        ("50% & $1 #a_b", r"50\% \& \$1 \#a\_b"),
        ("~^<>|", r"\textasciitilde{}\textasciicircum{}\textless{}\textgreater{}\textbar{}"),
        ("[1] *\n\n--raw", "{[}1] {*}  -{}-{}raw"),
    ],
)
def test_latex_keeps_text_as_text(text, tex):
    table = Table(text, [text, "Score"], [[text, Decimal("1.50")]])
    lines = Page(text, [table], origin=f"{text}\n\\stop").latex().splitlines()
    assert all(line.startswith("% ") for line in lines[: lines.index("")])
    assert {rf"\caption{{{tex}}}", rf"{tex} & Score \\", rf"{tex} & 1.50 \\"} <= set(lines)
    assert any(line.endswith(r"{\begin{tabular}{lr}") for line in lines)


def test_the_terminal_shows_as_many_rows_as_a_table_asks_and_says_how_many_more_there_are(capsys):
    rows = [["a", 1], ["long", 1234], ["c", 3]]
    console.show([Table("Some", ["Name", "N"], rows, printed=2), Table("None", ["Name", "N"], rows, printed=0)])
    assert capsys.readouterr().out == "\nSome\nName      N\na         1\nlong  1,234\nThe report has 1 more.\n"
