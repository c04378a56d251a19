"""Which of a world model's mistakes cost the return?

`Hybrid` rolls a policy out with the model driving some steps and the real environment the others. `attribute` shares
the gap between the two returns among the steps, by Shapley value. `pool` adds blame up over episodes, by region of
state and action. `report` shows either answer.
"""

from mvalign.diagnostics.blame.attribution import METHODS, attribute
from mvalign.diagnostics.blame.dynamics import Transition
from mvalign.diagnostics.blame.game import Attribution
from mvalign.diagnostics.blame.hybrid import Hybrid
from mvalign.diagnostics.blame.pooling import Pooled, pool
from mvalign.diagnostics.blame.presentation import report
from mvalign.diagnostics.blame.regions import Region

__all__ = ["METHODS", "Attribution", "Hybrid", "Pooled", "Region", "Transition", "attribute", "pool", "report"]
