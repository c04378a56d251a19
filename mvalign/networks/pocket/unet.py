"""The small UNet inside the pocket denoiser and the painter of clips. It works on cells of a few pixels."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.layers import AttentionPool, Positions, blocks, depth_to_space, normalise


class CellUNet(nn.Module):
    """A subclass calls `build` between its own first and last layers. The names are those in stored weights."""

    def build(self, channels: Sequence[int], depths: Sequence[int], context: int, rows: int, columns: int) -> None:
        """`rows` and `columns` are those of the coarse cells."""
        fine, coarse = channels
        self.descend = nn.Sequential(nn.Conv2d(fine, coarse, 2, 2), Positions(coarse, rows, columns))
        self.glance = nn.Sequential(AttentionPool(coarse, 12, 12), nn.Flatten(), nn.Linear(12 * 12, context))
        self.ascend = nn.Conv2d(coarse, 4 * fine, 1)
        self.down = blocks(depths[0], fine, context)
        self.middle = blocks(depths[1], coarse, context)
        self.up = blocks(depths[2], fine, context)

    def cells(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The last cells, and the context vector."""
        context = F.silu(state)
        for block in self.down:
            x = block(x, context)
        skip, x = x, self.descend(x)
        for index, block in enumerate(self.middle):
            x = block(x, context)
            if index == 0:  # From here on, every cell also knows the picture as a whole.
                context = F.silu(state + 2 * self.glance(x))
        x = skip + 2 * depth_to_space(self.ascend(normalise(x)), 2)
        for block in self.up:
            x = block(x, context)
        return normalise(x), context
