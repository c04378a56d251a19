"""Which of a world model's mistakes cost the return?

`Hybrid` rolls a policy out with the model driving some steps and the real environment the others. `attribute` shares
the gap between the two returns among the steps, by Shapley value. `report` shows the answer.
"""

from mvalign.diagnostics.blame.attribution import METHODS, Attribution, attribute
from mvalign.diagnostics.blame.dynamics import Transition
from mvalign.diagnostics.blame.hybrid import Hybrid
from mvalign.diagnostics.blame.presentation import report

__all__ = ["METHODS", "Attribution", "Hybrid", "Transition", "attribute", "report"]
