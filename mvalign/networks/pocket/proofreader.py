"""A second look at each painted pixel, beside the colours that the painter chose around it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.layers import zeroed

SIDE = 5
COLOUR_WIDTH = 12


class Choice(NamedTuple):
    """Of the colours of some pixels. Each leads with (batch, probes)."""

    probes: Tensor
    """Flat indices of pixels."""
    logits: Tensor
    hidden: Tensor


class Proofreader(nn.Module):
    """The painter chooses each pixel alone. A lone mistake stands out only once its neighbours are chosen too."""

    offsets: Tensor

    def __init__(self, colours: int, width: int) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.cartesian_prod(*[torch.arange(SIDE)] * 2), persistent=False)
        self.colour_embedding = nn.Parameter(torch.randn(colours + 1, COLOUR_WIDTH))
        self.around = nn.Linear(SIDE**2 * (COLOUR_WIDTH + 1), 2 * width)
        self.own = nn.Linear(width, 2 * width)
        self.hidden = nn.Linear(2 * width, width)
        self.head = zeroed(nn.Linear(width, colours + SIDE**2))

    def forward(self, rest: Tensor, choices: Sequence[Choice]) -> list[Choice]:
        """`rest` has the (batch, y, x) colours that hold wherever nothing was chosen."""
        colours, doubts = rest.flatten(1), torch.zeros_like(rest, dtype=torch.float32).flatten(1)
        for choice in choices:
            chance, best = choice.logits.detach().softmax(-1).max(-1)
            colours = colours.scatter(1, choice.probes, best)
            doubts = doubts.scatter(1, choice.probes, 1 - chance)
        border = (SIDE // 2,) * 4
        draft = F.pad(colours.view_as(rest), border, value=-1), F.pad(doubts.view_as(rest), border)
        return [choice._replace(logits=self._logits(choice, *draft)) for choice in choices]

    def _logits(self, choice: Choice, colours: Tensor, doubts: Tensor) -> Tensor:
        """It may favour any colour, or that of any neighbour."""
        stride = colours.shape[-1]
        y, x = choice.probes // (stride - SIDE + 1), choice.probes % (stride - SIDE + 1)
        places = (y * stride + x)[..., None] + (self.offsets[:, 0] * stride + self.offsets[:, 1])
        colours, doubts = (part.flatten(1).gather(1, places.flatten(1)).view_as(places) for part in (colours, doubts))
        seen = F.embedding(colours + 1, self.colour_embedding) * (1 - doubts[..., None])
        around = self.around(torch.cat([seen.flatten(2), 3 * doubts.sqrt()], 2))
        own = self.own(F.layer_norm(choice.hidden, choice.hidden.shape[-1:]))
        hidden = F.silu(2 * self.hidden(F.silu(2 * around + own)))
        shifts, copies = self.head(hidden).float().tensor_split([-(SIDE**2)], 2)
        return (choice.logits + shifts).scatter_add(2, colours.relu(), copies * (colours >= 0))
