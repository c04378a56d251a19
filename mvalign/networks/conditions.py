"""What our networks make of the tensor of a state."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

HARMONICS = (1, 2, 4)
"""Of a number's features, in half turns over its range."""
LINEAR_FEATURES = 2
"""The first of a number's features, which are all that carry over to values that training never combined."""
NUMBER_FEATURES = LINEAR_FEATURES + 2 * len(HARMONICS)


def state_features(condition: Tensor, counts: Sequence[int], features: int = NUMBER_FEATURES) -> tuple[Tensor, Tensor]:
    """The categories one-hot, and the numbers' first `features`, each (batch, feature)."""
    one_hot = [condition[:, :0]]
    for codes, count in zip(condition.T, counts, strict=False):
        one_hot.append(codes[:, None] == torch.arange(count, device=codes.device))
    return torch.cat(one_hot, 1), number_features(condition[:, len(counts) :])[..., :features].flatten(1)


def number_features(numbers: Tensor) -> Tensor:
    """(batch, numbers, features), all smooth. They are 0 for a withheld number."""
    known, x = ~numbers.isnan(), numbers.nan_to_num()
    features = [torch.ones_like(x), 2 * x]
    for harmonic in HARMONICS:
        angle = x * (harmonic * math.pi / 2)
        features += [angle.sin() / harmonic, angle.cos() / harmonic]
    return torch.stack(features, -1) * known[..., None]
