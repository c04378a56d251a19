import importlib
import sys

import numpy as np
import pytest


def test_crafters_worlds_are_parallel_and_an_action_changes_the_inventory(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)  # For a few frames, the terrain's noise is quicker without it.
    pytest.importorskip("crafter")
    render = importlib.import_module("mvalign.examples.crafter_game").render
    picture, idle = render(3, {"action": "noop", "ahead": "ground"})
    other, busy = render(3, {"action": "make_stone_sword", "ahead": "ground"})
    changes = {name: busy[name] - idle[name] for name in idle if name != "action" and busy[name] != idle[name]}
    assert changes == {"wood": -1, "stone": -1, "stone_sword": 1}
    assert np.array_equal(picture[:49], other[:49])
    assert not np.array_equal(picture[49:], other[49:])
    assert not np.array_equal(picture[:49], render(4, {})[0][:49])
    assert np.array_equal(picture, render(3, {"action": "noop", "ahead": "ground"})[0])
