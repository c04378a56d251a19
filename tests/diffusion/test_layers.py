"""The layers that the small networks share."""

import pytest
import torch
from torch.nn import functional as F

from mvalign.networks import layers


def test_silu_has_the_value_and_the_slope_of_torchs():
    x = torch.linspace(-200, 200, 4001, dtype=torch.float64, requires_grad=True)
    ours, theirs = layers.silu(x.clone()), F.silu(x)
    assert (ours - theirs).abs().max() < 5e-8
    assert torch.autograd.grad((ours - theirs).sum(), x)[0].abs().max() < 5e-8
    assert torch.equal(layers.silu(x.detach().clone()), theirs), "A stored model's edits must not move by a bit."


@pytest.mark.parametrize("planted", [False, True])
def test_a_block_whose_channels_are_far_below_zero_multiplies_no_subnormal_number(planted, monkeypatch):
    """On Intel's processors they make a trained network's backward pass five times as slow."""
    if planted:
        monkeypatch.setattr(layers, "silu", F.silu)
    torch.manual_seed(0)
    block = layers.Block(64)
    block.second.reset_parameters()
    block.first.bias.data = torch.linspace(-120, 0, 64)
    block(torch.randn(2, 64, 8, 8)).mean().backward()
    sizes = torch.cat([parameter.grad.abs().flatten() for parameter in block.parameters()])
    assert ((sizes > 0) & (sizes < torch.finfo().tiny)).any() == planted
