"""3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3), after Lavin and Gray (2016).

It needs a quarter of the products. On a processor torch convolves directly, so wide layers gain much.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FEWEST_CHANNELS = 64
FEWEST_PIXELS = 256
"""Of a whole batch. With fewer, transforming the kernel costs more than it saves."""


def _both_axes(rows: list[list[int]], divisor: float = 1.0) -> Tensor:
    matrix = torch.tensor(rows) / divisor
    return torch.kron(matrix, matrix)


INPUT = _both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
KERNEL = _both_axes([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], 24)
OUTPUT = _both_axes([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


class _Winograd(torch.autograd.Function):
    """Tiles of 6 x 6 pixels, 4 apart, become 36 matrices of (tile, channel)."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        tiles = F.pad(x.movedim(1, -1), (0, 0, 1, 1, 1, 1)).unfold(1, 6, 4).unfold(2, 6, 4)
        tiles = (INPUT @ tiles.movedim((4, 5), (0, 1)).reshape(36, -1)).view(36, -1, channels)
        kernel = (KERNEL @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, -1, channels)
        context.save_for_backward(tiles, kernel)
        y = (OUTPUT @ (tiles @ kernel.mT).flatten(1)).view(4, 4, batch, height // 4, width // 4, -1)
        return y.movedim((0, 1), (2, 4)).reshape(batch, height, width, -1).movedim(-1, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        tiles, kernel = context.saved_tensors
        batch, channels, height, width = gradient.shape
        rows, columns = height // 4, width // 4
        products = gradient.movedim(1, -1).reshape(batch, rows, 4, columns, 4, channels).movedim((2, 4), (0, 1))
        products = (OUTPUT.T @ products.reshape(16, -1)).view(36, -1, channels)

        of_weight = None
        if context.needs_input_grad[1]:
            of_weight = (KERNEL.T @ (products.mT @ tiles).flatten(1)).view(3, 3, channels, -1).permute(2, 3, 0, 1)

        of_tiles = (INPUT.T @ (products @ kernel).flatten(1)).view(6, 6, batch, rows, columns, -1)
        of_tiles = of_tiles.movedim((0, 1), (2, 4))
        # A tile's last two rows and columns are also the first of its neighbours.
        of_x = gradient.new_zeros(batch, rows + 1, 4, columns + 1, 4, tiles.shape[-1])
        of_x[:, :-1, :, :-1] = of_tiles[:, :, :4, :, :4]
        of_x[:, 1:, :2, :-1] += of_tiles[:, :, 4:, :, :4]
        of_x[:, :-1, :, 1:, :2] += of_tiles[:, :, :4, :, 4:]
        of_x[:, 1:, :2, 1:, :2] += of_tiles[:, :, 4:, :, 4:]
        return of_x.view(batch, height + 4, width + 4, -1)[:, 1 : height + 1, 1 : width + 1].movedim(-1, 1), of_weight


class WinogradConv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        in_fp32 = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not in_fp32 or x.shape[-2] % 4 or x.shape[-1] % 4 or x[:, 0].numel() < FEWEST_PIXELS:
            return super().forward(x)
        y = _Winograd.apply(x, self.weight)
        return y if self.bias is None else y + self.bias[:, None, None]


def use_winograd(network: nn.Module) -> None:
    """In each layer that gains by it. Weights and their names stay as they are."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and min(layer.in_channels, layer.out_channels) >= FEWEST_CHANNELS:
            shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode
            if shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros"):
                layer.__class__ = WinogradConv2d
