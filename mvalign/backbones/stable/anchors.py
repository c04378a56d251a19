"""Numbers for a text encoder, which reads digits and knows no order: a blend of captions with round values."""

import math
from dataclasses import replace

from mvalign.causal import CausalModel
from mvalign.contrasts.prompt import Prompt

FEWEST_GAPS = 5


def spacing(span: float) -> float:
    """1, 2 or 5 times a power of ten, so that a range has 5 to 12 gaps. Trained models depend on it."""
    power = 10.0 ** math.floor(math.log10(span / FEWEST_GAPS))
    return max((factor * power for factor in (2, 5) if factor * power <= span / FEWEST_GAPS), default=power)


def blend(causal: CausalModel, prompt: Prompt) -> list[tuple[Prompt, float]]:
    """Prompts whose numbers are multiples of their spacing, with the weights that average them to this one's.

    They are the corners of the simplex that holds it (Kuhn's), so n numbers need n + 1 captions and not 2 ** n.
    """
    below, above, shares = {}, {}, {}
    for name, number in causal.numbers.items():
        if name in prompt.state:
            gap = spacing(number.span)
            place, shares[name] = divmod(round(prompt.state[name] / gap, 9), 1)
            below[name], above[name] = round(place * gap, 12) + 0.0, round((place + 1) * gap, 12) + 0.0
    corners, state, left = [], {**prompt.state, **below}, 1.0
    for name in sorted(shares, key=shares.__getitem__, reverse=True):
        corners.append((replace(prompt, state=state), left - shares[name]))
        state, left = state | {name: above[name]}, shares[name]
    corners.append((replace(prompt, state=state), left))
    return [(corner, weight) for corner, weight in corners if weight > 0]
