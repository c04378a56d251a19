"""A table, `causal.json` and `--set` read names and values by one rule."""

import unicodedata

import numpy as np
import pytest

from mvalign import InputError
from mvalign.causal import CausalModel, Variable
from mvalign.contrasts.checking.check import check

DECOMPOSED = unicodedata.normalize("NFD", "café")


def variable(*values, name="x", **more):
    return Variable(name, values, (), np.full(len(values), 1 / len(values)), **more)


def stating(toy, *variables):
    hat, shield = variable("none", "red", "007", name="hat"), variable("0", "1", name="shield")
    CausalModel([hat, shield, *variables]).save(toy.path / "causal.json")
    return toy


def column(toy, name, *cells):
    """One cell for both worlds of each contrast, in turn."""
    return toy.add(name, lambda _, index: cells[index // 2 % len(cells)])


@pytest.mark.parametrize(
    ("values", "given", "meant"),
    [
        (("-45", "45"), "45.0", "45"),
        (("45", "-45"), "+45", "45"),
        (("-45", "45"), "\N{MINUS SIGN}45", "-45"),
        (("\N{MINUS SIGN}45", "45"), -45, "\N{MINUS SIGN}45"),
        (("A", "A-", "A+"), "a", "A"),
        (("A-", "A", "A+"), "a-", "A-"),
        (("a", "A"), " A", "A"),
        (("under_-5", "under_5"), "Under -5", "under_-5"),
        (("long_sword", "bow"), "Long-Sword", "long_sword"),
        (("t-shirt", "t shirt"), "T-Shirt", "t-shirt"),
        (("café", "cafe"), DECOMPOSED, "café"),
        ((DECOMPOSED, "cafe"), "CAFÉ", DECOMPOSED),
        (("0", "1"), "WAHR", "1"),
        (("0", "1"), "1,0", "1"),
        (("no", "yes"), True, "yes"),
        (("False", "True"), 0, "False"),
        (("0.5", "1.5"), "1,50", "1.5"),
    ],
)
def test_a_value_is_found_however_it_is_typed(values, given, meant):
    assert variable(*values).resolve(given) == meant


@pytest.mark.parametrize(
    ("values", "given"),
    [
        (("0", "1"), -1),
        (("0", "45"), "-45"),
        (("-45", "0"), "45"),
        (("A-", "B-"), "a"),
        (("A", "B"), "A-"),
        (("under_5", "5_and_over"), "under_-5"),
        (("10", "20"), "1_0"),
        (("103", "20"), "10³"),
        (("9007199254740992", "0"), "9007199254740993"),
        (("no", "maybe", "yes"), 1),
        (("1234", "1.234"), "1,234"),
    ],
)
def test_a_value_that_differs_is_not_taken_for_another(values, given):
    with pytest.raises(InputError, match="Unknown value of x"):
        variable(*values).resolve(given)


def test_a_spelling_that_fits_two_is_refused():
    with pytest.raises(InputError, match="could be AA or Aa"):
        variable("AA", "Aa").resolve("aa")
    model = CausalModel([variable("0", "1", name="Rh+"), variable("0", "1", name="Rh-")])
    assert model["rh-"].name == "Rh-"
    with pytest.raises(InputError, match=r"could be Rh\+ or Rh-"):
        model["rh"]
    with pytest.raises(InputError, match="Unknown variable"):
        CausalModel([model["Rh+"]])["Rh-"]


@pytest.mark.parametrize("header", ["hasCape", "Age (years)", DECOMPOSED, " Has-Cape? ", "CD4+"])
@pytest.mark.parametrize("cells", [("vrai", "FAUX"), ("1,0", "2,00"), ("-1", "1"), (DECOMPOSED, "Dark  Red")])
def test_whatever_the_table_accepts_set_accepts(toy, header, cells):
    report = check(column(toy, header, *cells).path)
    name = report.causal.names[-1]
    for row, cell in (0, cells[0]), (2, cells[1]):
        assert report.causal.resolve({header: cell}) == {name: report.state(row)[name]}
    assert report.state(0)[name] != report.state(2)[name]


def test_a_signed_column_is_not_read_as_a_boolean(toy):
    errors = check(stating(column(toy, "x", "-1", "1"), variable("0", "1")).path).problems.errors
    assert len(errors) == 12
    assert "Unknown value of x: '-1'" in errors[0].message


def test_a_minus_sign_and_a_hyphen_make_one_value(toy):
    assert check(column(toy, "x", "-5", "\N{MINUS SIGN}5", "-5", "5").path).counts()["x"] == {"-5": 18, "5": 6}


def test_letters_that_causal_json_makes_one_value_are_pointed_out(toy):
    (problem,) = check(stating(column(toy, "x", "A", "a", "B"), variable("A", "B")).path).problems
    assert (problem.severity, problem.row, problem.message) == ("warning", 4, "x is 'a', which is read as 'A'.")


@pytest.mark.parametrize("cells", [("1", "2", "15", "1500"), ("1,5", "2", "15,5", "1.500")])
def test_numbers_fall_into_the_ranges_of_causal_json_as_into_bins(toy, cells):
    ranges = variable("0", "1", "2", edges=(10.0, 20.0))
    assert check(stating(column(toy, "x", *cells), ranges).path).counts()["x"] == {"0": 12, "1": 6, "2": 6}
    assert ranges.resolve("15,5") == "1"


def test_two_variables_of_causal_json_never_share_a_column(toy):
    both = variable("0", "1", name="Rh+"), variable("0", "1", name="Rh-")
    (error,) = check(stating(column(toy, "rh", "0", "1"), *both).path).problems.errors
    assert "'Rh+' and 'Rh-'" in error.message


def test_a_column_is_not_taken_for_the_variable_with_the_other_sign(toy):
    (error,) = check(stating(column(toy, "Rh-", "0", "1"), variable("0", "1", name="Rh+")).path).problems.errors
    assert "'Rh+', and the table has 'Rh-'" in error.message


def test_a_header_that_loses_its_sign_is_pointed_out(toy):
    (problem,) = check(column(toy, "Tilt -45", "0", "1").path).problems
    assert (problem.severity, "'Tilt -45' is called tilt_45" in problem.message) == ("warning", True)
