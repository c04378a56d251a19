"""Scoring editors against the true counterfactual. `mvalign.evaluation.truth` needs only NumPy; the rest, torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mvalign.evaluation.cases import Testbed
    from mvalign.evaluation.result import Evaluation
    from mvalign.evaluation.run import evaluate

__all__ = ["Evaluation", "Testbed", "evaluate"]
_HOMES = {"Evaluation": "result", "Testbed": "cases", "evaluate": "run"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
