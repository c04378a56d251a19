import pytest

from tests.support import system


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_what_the_system_lacks_is_named_in_a_skip_and_in_ci_in_a_failure(ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="the program absent-program"):
        system.program("absent-program")
    with pytest.raises(outcome, match=r"the library absent \(Debian's libabsent1\)"):
        system.library("absent", "libabsent1")
