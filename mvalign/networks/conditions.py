"""States as tensors, for the networks of our own."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mvalign.causal import CausalModel
from mvalign.contrasts.prompt import Prompt

HARMONICS = (1, 2, 4)
"""Of a number's features, in half turns over its range."""
LINEAR_FEATURES = 2
"""The first of a number's features, which are all that carry over to values that training never combined."""
NUMBER_FEATURES = LINEAR_FEATURES + 2 * len(HARMONICS)


def condition_of(causal: CausalModel, prompts: Sequence[Prompt]) -> Tensor:
    """(batch, variables): the categories' codes, and then the numbers with their range as -1 to 1.

    A withheld category is -1, and a withheld number NaN.
    """
    codes = np.stack([causal.encode(prompt.state) for prompt in prompts])
    if not causal.numbers:
        return torch.from_numpy(codes)
    columns = [codes[:, causal.columns[name]] for name in causal.categories]
    columns += [number.scaled(codes[:, causal.columns[name]]) for name, number in causal.numbers.items()]
    return torch.from_numpy(np.stack(columns, 1)).float()


def number_features(numbers: Tensor) -> Tensor:
    """(batch, numbers, features), all smooth. They are 0 for a withheld number."""
    known, x = ~numbers.isnan(), numbers.nan_to_num()
    features = [torch.ones_like(x), 2 * x]
    for harmonic in HARMONICS:
        angle = x * (harmonic * math.pi / 2)
        features += [angle.sin() / harmonic, angle.cos() / harmonic]
    return torch.stack(features, -1) * known[..., None]
