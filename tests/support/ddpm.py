"""Pixel-space checkpoints of diffusers: miniatures with random weights, and a real one."""

import torch

from mvalign import InputError
from mvalign.pretrained.base import Base
from tests.support.system import lacks

UNET = {
    "sample_size": 16,
    "block_out_channels": [8, 8],
    "down_block_types": ["DownBlock2D"] * 2,
    "up_block_types": ["UpBlock2D"] * 2,
    "layers_per_block": 1,
    "norm_num_groups": 2,
}


def write_ddpm(folder, unet=None, scheduler=None, flat=False):
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    torch.manual_seed(0)
    DDPMPipeline(UNet2DModel(**UNET | (unet or {})), DDPMScheduler(**scheduler or {})).save_pretrained(folder)
    if flat:
        for path in list(folder.glob("*/*")):
            path.rename(folder / path.name)
    return folder


def real_ddpm(name="google/ddpm-cifar10-32"):
    try:
        Base.find(name)
    except InputError as error:
        lacks(f"the model {name}: {error}")
    return name
