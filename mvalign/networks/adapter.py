"""A small network that moves a picture into a given state, and says which pixels that changes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.layers import blocks, depth_to_space, in_fp32, normalise, pad_to, zeroed

WIDTH = 32
CONTEXT = 64
LANDMARKS = 2
EXTENT = 4
"""A picture's longer side, in the units of a place."""
FILL_DECAY = 8
"""How quickly, by distance, a pixel's say falls in what is filled in."""
NEIGHBOURS = [(row, column) for row in range(3) for column in range(3) if (row, column) != (1, 1)]


class Adapter(nn.Module):
    """A two-level UNet. For each pixel it mixes a shifted colour, its neighbours, the backdrop, and paint."""

    def __init__(self, features: int, channels: int, state: int) -> None:
        super().__init__()
        self.split = [channels, len(NEIGHBOURS), channels, 1, 1, 1]
        outputs = sum(self.split)
        self.context = nn.Linear(state, CONTEXT)
        self.gather = nn.Conv2d(channels + 2, WIDTH, 3, padding=1)
        self.descend = nn.Conv2d(WIDTH, WIDTH, 2, 2)
        self.middle = blocks(2, WIDTH, CONTEXT + state)
        self.overview = nn.Linear(WIDTH, CONTEXT)
        self.mix = nn.Linear(CONTEXT, CONTEXT)
        self.ascend = nn.Conv2d(WIDTH, 4 * WIDTH, 1)
        self.geometry = nn.Conv2d(3 * LANDMARKS, WIDTH, 1)
        self.up = blocks(1, WIDTH, CONTEXT + state)
        # Muon leaves these to AdamW.
        self.head = nn.ModuleDict(
            {
                "features": zeroed(nn.Conv2d(features, WIDTH, 1, bias=False)),
                "landmarks": nn.Conv2d(WIDTH, LANDMARKS, 1),
                "sources": zeroed(nn.Conv2d(WIDTH, 1, 1)),
                "fixed": zeroed(nn.Conv2d(WIDTH, outputs, 3, padding=1)),
                "by_state": zeroed(nn.Linear(CONTEXT + state, outputs * (WIDTH + 1))),
            }
        )

    def forward(self, picture: Tensor, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The picture in the given state, and the logits of the mask. `features` are a pretrained network's."""
        places = torch.stack(torch.broadcast_tensors(*_places(picture))) / EXTENT - 0.5
        seen = torch.cat([picture.clamp(-1, 1), places.expand(len(picture), -1, -1, -1)], 1)
        x, context = self._cells(2 * self.gather(seen) + 0.3 * self.head["features"](features), state)
        x = x[..., : picture.shape[-2], : picture.shape[-1]]
        # The state also chooses a last layer, which learns a colour or a threshold in a few steps.
        bias, weight = self.head["by_state"](context).unflatten(1, (-1, WIDTH + 1)).tensor_split([1], 2)
        outputs = self.head["fixed"](x) + 0.3 * torch.einsum("boc,bcyx->boyx", weight, x) + bias[..., None]
        shift, kernel, paint, fill, cover, mask = outputs.float().split(self.split, 1)
        around = _filled_in(picture, 3 * self.head["sources"](x).float())
        moved = torch.lerp(_filtered(picture, 0.1 * kernel) + 0.2 * shift, around, (2 * fill - 2).sigmoid())
        return torch.lerp(moved, 0.5 * paint, (2 * cover - 2).sigmoid()), 2 * mask - 2

    def _cells(self, skip: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        skip = pad_to(skip, 2)
        vector = self.context(state)
        first, second = self.middle
        x = first(self.descend(skip), torch.cat([F.silu(vector), state], 1))
        # From here on, every cell also knows the picture as a whole, such as how large a thing is.
        vector = vector + 4 * self.overview(normalise(x).mean((2, 3)))
        context = torch.cat([F.silu(vector + self.mix(F.silu(vector))), state], 1)
        x = normalise(second(x, context))
        geometry = self.geometry(_distances(2 * self.head["landmarks"](x).float()))
        x = skip + depth_to_space(self.ascend(x), 2) + geometry
        for block in self.up:
            x = block(x, context)
        return normalise(x), context


def _places(image: Tensor, scale: int = 1) -> tuple[Tensor, Tensor]:
    """The centres of its rows and of its columns, were it `scale` times as fine."""
    step = EXTENT / (scale * max(image.shape[-2:]))
    down, across = ((torch.arange(scale * side, device=image.device) + 0.5) * step for side in image.shape[-2:])
    return down[:, None], across


def _distances(logits: Tensor) -> Tensor:
    """From each landmark, straight and along both axes, at twice the resolution of the logits that place it."""
    attention = logits.flatten(2).softmax(2).view_as(logits)
    offsets = []
    for coarse, fine in zip(_places(logits), _places(logits, 2), strict=True):
        offsets.append((fine - (attention * coarse).sum((2, 3), keepdim=True)).abs())
    down, across = torch.broadcast_tensors(*offsets)
    straight = (down**2 + across**2 + 1e-3).sqrt()
    return torch.cat([3 * (straight.clamp(max=2) - 0.8), across, down], 1)


def _filtered(picture: Tensor, kernel: Tensor) -> Tensor:
    """Each pixel moves towards its neighbours by weights of its own, which shifts an edge by a fraction of a pixel."""
    height, width = picture.shape[-2:]
    padded = F.pad(picture, (1, 1, 1, 1), mode="replicate")
    neighbours = torch.stack([padded[..., y : y + height, x : x + width] for y, x in NEIGHBOURS], 2)
    return picture + (kernel[:, None] * (neighbours - picture[:, :, None])).sum(2)


def _filled_in(picture: Tensor, logits: Tensor) -> Tensor:
    """The local mean of the pixels that the logits choose: what a thing uncovers looks like its surroundings."""
    down, across = _places(picture)
    rows, columns = ((-FILL_DECAY * (side - side[:, None]).abs()).exp() for side in (down[:, 0], across))
    weight = logits.clamp(-10, 10).exp()
    with in_fp32(picture):
        sums = rows @ torch.cat([weight * picture, weight], 1) @ columns
    return sums[:, :-1] / sums[:, -1:]
