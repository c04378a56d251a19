"""A second look at each painted pixel, beside the colours that the painter chose around it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.layers import zeroed
from mvalign.networks.pocket.pointer import windows

REACH = (2, 2)
WINDOW = (2 * REACH[0] + 1) * (2 * REACH[1] + 1)
COLOUR_WIDTH = 16


class Choice(NamedTuple):
    """Of the colours of some pixels. Each leads with (batch, probes)."""

    probes: Tensor
    """Flat indices of pixels."""
    logits: Tensor
    hidden: Tensor


class Proofreader(nn.Module):
    """The painter chooses each pixel alone. A lone mistake stands out only once its neighbours are chosen too."""

    def __init__(self, colours: int, width: int) -> None:
        super().__init__()
        self.colour_embedding = nn.Parameter(torch.randn(colours + 1, COLOUR_WIDTH))
        self.around = nn.Linear(WINDOW * (COLOUR_WIDTH + 3), 3 * width)
        self.own = nn.Linear(width, 3 * width)
        self.hidden = nn.Linear(3 * width, width)
        self.head = zeroed(nn.Linear(width, colours + WINDOW))

    def forward(self, factual: Tensor, rest: Tensor, choices: Sequence[Choice]) -> list[Choice]:
        """`factual` and `rest` are (batch, y, x) colours. `rest` holds wherever nothing was chosen."""
        colours, doubts = rest.flatten(1), torch.zeros_like(rest, dtype=torch.float32).flatten(1)
        for choice in choices:
            chance, best = choice.logits.detach().softmax(-1).max(-1)
            colours = colours.scatter(1, choice.probes, best)
            doubts = doubts.scatter(1, choice.probes, 1 - chance)
        draft = colours.view_as(rest), doubts.view_as(rest)
        return [choice._replace(logits=self._logits(choice, factual, *draft)) for choice in choices]

    def _logits(self, choice: Choice, factual: Tensor, colours: Tensor, doubts: Tensor) -> Tensor:
        """It may favour any colour, or that of any neighbour."""
        factual, colours = (windows(part, choice.probes, REACH, outside=-1) for part in (factual, colours))
        doubts = windows(doubts, choice.probes, REACH, outside=0)
        seen = F.embedding(colours + 1, self.colour_embedding) * (1 - doubts[..., None])
        changed = colours != factual
        was_alike = factual == factual[..., WINDOW // 2, None]
        around = self.around(torch.cat([seen.flatten(2), 3 * doubts.sqrt(), 2 * changed, 2 * was_alike], 2))
        own = self.own(F.layer_norm(choice.hidden, choice.hidden.shape[-1:]))
        hidden = F.silu(2 * self.hidden(F.silu(2 * around + own)))
        shifts, copies = self.head(hidden).float().tensor_split([-WINDOW], 2)
        return (choice.logits + shifts).scatter_add(2, colours.relu(), copies * (colours >= 0))
