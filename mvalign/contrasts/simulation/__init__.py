"""Any simulator as data: `function(seed, intervention)` returns a picture and its state. See docs/simulators.md."""

from mvalign.contrasts.simulation.calling import names_a_function
from mvalign.contrasts.simulation.simulator import Simulator
