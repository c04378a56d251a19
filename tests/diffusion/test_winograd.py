import copy

import pytest
import torch
from torch import nn

from mvalign.networks.winograd import WinogradConv2d, use_winograd


@pytest.mark.parametrize("shape", [(2, 16, 16), (1, 8, 40), (3, 18, 16), (1, 4, 4)])
@pytest.mark.parametrize("trains", [True, False])
def test_it_computes_what_torch_does_with_the_same_gradients(shape, trains):
    torch.manual_seed(0)
    direct = nn.Conv2d(64, 72, 3, padding=1)
    direct.weight.requires_grad_(trains)
    use_winograd(fast := copy.deepcopy(direct))
    x = torch.randn(shape[0], 64, *shape[1:], requires_grad=True)
    weights = torch.randn(shape[0], 72, *shape[1:])

    def results(layer):
        y = layer(x)
        return y, *torch.autograd.grad(y, [x, *(p for p in layer.parameters() if p.requires_grad)], weights)

    assert type(fast) is WinogradConv2d and fast.state_dict().keys() == direct.state_dict().keys()
    for found, expected in zip(results(fast), results(direct), strict=True):
        assert (found - expected).norm() < 2e-5 * expected.norm()


@pytest.mark.parametrize("options", [{"stride": 2}, {"padding": 0}, {"groups": 2}, {"padding_mode": "reflect"}])
def test_other_convolutions_are_left_alone(options):
    use_winograd(layer := nn.Conv2d(64, 64, 3, **{"padding": 1} | options))
    assert type(layer) is nn.Conv2d
