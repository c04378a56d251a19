"""Structural causal models, as data."""

from mvalign.causal.counterfactual import Counterfactual, counterfactuals
from mvalign.causal.inference import distribution, probability
from mvalign.causal.model import CausalModel
from mvalign.causal.node import State
from mvalign.causal.number import Number
from mvalign.causal.statements import Statement
from mvalign.causal.variable import Variable

__all__ = [
    "CausalModel",
    "Counterfactual",
    "Number",
    "State",
    "Statement",
    "Variable",
    "counterfactuals",
    "distribution",
    "probability",
]
