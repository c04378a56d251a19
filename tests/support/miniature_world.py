"""A world so plain that the miniature learns it in seconds: a box of some colour, anywhere, under a lamp or none."""

import shutil

import numpy as np
import torch

from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.writer import FolderWriter, save_contrast
from mvalign.diffusion.backbone import to_tensor
from tests.support.miniature import miniature_checkpoint

COLOURS = {"red": (220, 50, 40), "blue": (40, 90, 230)}
OTHER = {"red": "blue", "blue": "red", "0": "1", "1": "0"}


def contrast(number):
    random = np.random.default_rng(number)
    state = {"box": str(random.choice(list(COLOURS))), "lamp": str(random.integers(2))}
    (top, left), ground = 4 * random.integers((2, 0), (6, 6)), random.integers(40, 110) + random.integers(-15, 15, 3)

    def world(state, intervened):
        picture = np.full((32, 32, 3), ground, np.uint8)
        picture[top : top + 12, left : left + 12] = COLOURS[state["box"]]
        if state["lamp"] == "1":
            picture[:8, 8:24] = 240, 230, 150
        return World(picture, state, intervened, f"a {state['box']} box by {'day' if state['lamp'] == '1' else 'night'}")

    name = ("box", "lamp")[number % 2]
    return Contrast(str(number), (world(state, ()), world(state | {name: OTHER[state[name]]}, (name,))))


def write_contrasts(folder, count, change=lambda row: row):
    """The first `count` contrasts; later numbers are unseen. `change` rewrites each row of the table."""
    with FolderWriter(folder) as writer:
        for number in range(count):
            writer.add(map(change, save_contrast(folder, number, contrast(number))))
    return folder


def write_base(folder, steps=200):
    """The miniature with a VAE that has learnt this world, and whose latents are scaled to unit variance."""
    from diffusers import AutoencoderKL

    shutil.copytree(miniature_checkpoint(), folder)
    vae = AutoencoderKL.from_pretrained(folder / "vae").train()
    pictures = to_tensor(np.stack([contrast(number).worlds[0].picture for number in range(256)]))
    optimizer = torch.optim.Adam(vae.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps, pct_start=0.15)
    for step in range(steps):
        batch = pictures[4 * step % 256 :][:4]
        latents = vae.encode(batch).latent_dist.mode()
        optimizer.zero_grad()
        ((vae.decode(latents).sample - batch).square().mean() + 0.01 * latents.mean((0, 2, 3)).square().mean()).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        vae.register_to_config(scaling_factor=1 / vae.encode(pictures[:64]).latent_dist.mode().std().item())
    vae.save_pretrained(folder / "vae")
    return folder
