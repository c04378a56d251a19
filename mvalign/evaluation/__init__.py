"""Scoring editors against the true counterfactual. `mvalign.evaluation.truth` needs only NumPy; the rest, torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mvalign.evaluation.cases import Testbed
    from mvalign.evaluation.result import Evaluation
    from mvalign.evaluation.run import evaluate

__all__ = ["Evaluation", "Testbed", "evaluate"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.run"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
