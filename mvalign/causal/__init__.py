"""Discrete structural causal models, as data."""

from mvalign.causal.counterfactual import Counterfactual, counterfactuals
from mvalign.causal.inference import distribution, probability
from mvalign.causal.model import CausalModel
from mvalign.causal.statements import Statement
from mvalign.causal.variable import State, Variable

__all__ = [
    "CausalModel",
    "Counterfactual",
    "State",
    "Statement",
    "Variable",
    "counterfactuals",
    "distribution",
    "probability",
]
