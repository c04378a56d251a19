"""The Stable Diffusion path around a real VAE, with a network that knows the answer."""

from dataclasses import replace

import torch
from torch import nn
from torch.nn import functional as F

from mvalign import Prompt, Settings
from mvalign.backbones.backbone import Backbone
from mvalign.backbones.codecs import Autoencoder
from mvalign.backbones.conditioners import Conditioner
from mvalign.backbones.heads.plain import Head
from mvalign.config import EditConfig
from mvalign.contrasts.pictures.scaling import size_of
from mvalign.diffusion import Schedule
from mvalign.editing.methods import draw
from mvalign.networks.protocol import Output
from tests.support.gaussian import SD

VAE = "stabilityai/sd-vae-ft-mse"


def real_codec():
    from diffusers import AutoencoderKL

    return Autoencoder(AutoencoderKL.from_pretrained(VAE, use_safetensors=True))


class Worlds(Conditioner):
    def __call__(self, prompts):
        return torch.tensor([prompt.state["world"] for prompt in prompts])


class Oracle(nn.Module):
    """It predicts the clean latent of the world that it is asked for, and the cells whose pixels differ."""

    def __init__(self, latents, changed):
        super().__init__()
        self.latents = nn.Parameter(latents)
        self.mask = 20 * changed - 10

    def forward(self, noisy, t, world, reference=None):
        return Output(self.latents[world], self.mask)


class Known(Backbone):
    def save(self, folder):
        raise NotImplementedError


def oracle_edits(codec, pictures):
    """Of a pair's first picture into its second: unmasked, which is the truth's round trip, and by two methods."""
    changed = torch.from_numpy((pictures[0] != pictures[1]).any(-1))[None, None].float()
    network = Oracle(codec.encode(pictures, torch.device("cpu")), F.max_pool2d(changed, codec.factor))

    def edit(method, head, raw=False):
        backbone = Known(codec, Worlds(), network, head, Schedule.of(SD.float(), "clean"), size_of(pictures))
        settings = replace(Settings.of(EditConfig(), method), raw=raw)
        return draw(backbone, pictures[:1], [Prompt({"world": 0})], [Prompt({"world": 1})], settings)

    return {"round trip": edit("twin", Head(), True), "replay": edit("replay", None), "twin": edit("twin", Head())}
