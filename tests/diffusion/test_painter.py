"""The pocket backbone's choice of colours."""

import numpy as np
import pytest
import torch

from mvalign.networks.pixels import to_tensor
from mvalign.networks.pocket.config import PainterRules
from mvalign.networks.pocket.painter import colour_chances, pooled_odds
from mvalign.networks.pocket.pointer import Pointer
from mvalign.networks.pocket.proofreader import Choice, Proofreader

PALETTE = torch.tensor([[0, 0, 0], [0, 0, 1], [30, 200, 90], [255, 255, 255]], dtype=torch.uint8)
PLACES = np.random.default_rng(0).integers(4, size=(2, 5, 7))


def pointed(pictures, down, across):
    """The shares at every pixel, from a pointer that always looks at one offset."""
    pointer = Pointer(PALETTE, 8, (3, 2))
    pointer.head.bias.data = 100.0 * (torch.arange(35) == 7 * (down + 2) + across + 3)
    probes = torch.arange(35).expand(2, -1)
    with torch.no_grad():
        return pointer(torch.zeros(2, 35, 8), pointer.colours(to_tensor(pictures)), probes).unflatten(1, (5, 7)).numpy()


@pytest.mark.parametrize(("down", "across"), [(0, 0), (2, -3), (-1, 2)])
def test_pointing_at_one_offset_shifts_the_picture_and_finds_nothing_outside(down, across):
    shifted = np.pad(np.eye(4)[PLACES], ((0, 0), (2, 2), (3, 3), (0, 0)))[:, 2 + down :, 3 + across :][:, :5, :7]
    assert np.allclose(pointed(PALETTE.numpy()[PLACES], down, across), shifted, atol=1e-6)


def test_a_colour_off_the_palette_counts_as_a_near_one():
    assert (pointed(np.full((2, 5, 7, 3), (36, 190, 95), np.uint8), 0, 0).argmax(-1) == 2).all()


def test_a_sure_painter_overrules_a_doubtful_mask_either_way():
    logits = torch.tensor([[9.0, 0, 0], [0, 9, 0], [0, 9, 0]])
    own = torch.zeros(3, 1, dtype=torch.long)
    verdict = pooled_odds(torch.tensor([1.0, -1, 9]), logits, own, PainterRules())
    chances = colour_chances(verdict, logits, own)
    assert (verdict > 0).tolist() == [False, True, True]
    assert chances.argmax(1).tolist() == [0, 1, 1]
    assert torch.allclose(chances.sum(1), torch.ones(3))


@torch.no_grad()
def test_a_proofreader_starts_with_no_say_and_sees_the_choices_of_every_part():
    rest, chosen = torch.from_numpy(PLACES), torch.from_numpy((PLACES + 1) % 4).flatten(1)
    parts = torch.arange(14).expand(2, -1).split(5, 1)
    logits = [9.0 * torch.nn.functional.one_hot(chosen.gather(1, probes), 4) for probes in parts]
    choices = [Choice(*part, torch.zeros(*part[0].shape, 8)) for part in zip(parts, logits, strict=True)]
    proofreader = Proofreader(4, 8)
    assert torch.equal(proofreader(rest, rest, choices)[1].logits, logits[1])

    proofreader.head.bias[4 + 3 * 5 + 2] = 100  # Copy the pixel below.
    found = torch.cat([choice.logits.argmax(2) for choice in proofreader(rest, rest, choices)], 1)
    assert torch.equal(found, torch.cat([chosen[:, 7:14], rest[:, 2]], 1))
