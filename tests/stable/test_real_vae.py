"""Encoding, masks and compositing with a real VAE. benchmarks/vae_ceiling.py measures the same at full size."""

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image, ImageDraw

from mvalign.evaluation.truth import psnr, score
from tests.support.oracle import VAE, oracle_edits, real_codec
from tests.support.system import lacks


@pytest.fixture(scope="module")
def codec():
    try:
        return real_codec()
    except OSError as error:
        lacks(f"the model {VAE}: {error}")


@pytest.fixture(scope="module")
def pictures():
    factual = Image.fromarray(skimage.data.chelsea()[80:240, 120:360]).resize((72, 48))
    truth = factual.copy()
    ImageDraw.Draw(truth).ellipse((4, 4, 21, 21), "blue")
    return np.stack([factual, truth])


def test_latents_have_about_unit_power_as_the_unet_expects(codec, pictures):
    latent = codec.encode(pictures[:1], torch.device("cpu"))
    assert latent.shape[1:] == codec.latent_shape((72, 48)) == (4, 6, 9)
    assert 0.6 < latent.square().mean().sqrt() < 1.4


def test_masks_keep_the_pixels_that_the_round_trip_spoils(codec, pictures):
    factual, truth = pictures
    edits = oracle_edits(codec, pictures)
    raw = edits.pop("round trip").pictures[0]
    assert psnr(raw, truth) > psnr(factual, truth) and score(factual, raw, truth).kept < 0.05
    for (edit,), (mask,) in edits.values():
        found = score(factual, edit, truth)
        assert found.landed and found.psnr > psnr(raw, truth)
        assert np.array_equal(edit[~mask], factual[~mask])
    # The twin's mask is the three by three cells that the disc touches. In so small a picture the decoder spreads a
    # change widely, and replay's mask follows that.
    assert edits["twin"].masks[0, :24, :24].sum() == edits["twin"].masks.sum() > 0.99 * 24 * 24
    assert score(factual, edits["replay"].pictures[0], truth).kept > 0.4
