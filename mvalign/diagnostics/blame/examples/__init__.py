"""The paper's experiments, rebuilt. In each, a clean simulator is the model and a disturbed one is reality."""

from typing import NamedTuple

from mvalign.diagnostics.blame.hybrid import Hybrid


class Example(NamedTuple):
    hybrid: Hybrid
    about: str
    """What the world is, and what its model gets wrong."""
