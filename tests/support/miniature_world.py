"""A world so plain that the miniature learns it in seconds: a box of some colour, anywhere, under a lamp or none."""

from functools import cache

import numpy as np
import torch

from mvalign.contrasts.captions import caption
from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.writer import FolderWriter, save_contrast
from mvalign.files import cache_folder
from mvalign.networks.pixels import to_tensor
from tests.support.miniature import changed_checkpoint

COLOURS = {"red": (220, 50, 40), "blue": (40, 90, 230)}
OTHER = {"red": "blue", "blue": "red", "0": "1", "1": "0"}
RECIPE = ("steps=120", "batch=4", "lr=5e-3", "optimizer.warmup=10", "precision=fp32", "reader.steps=0", "wandb=off")
RECIPE += ("log.review_every=0",)


def contrast(number):
    random = np.random.default_rng(number)
    state = {"box": str(random.choice(list(COLOURS))), "lamp": str(random.integers(2))}
    (top, left), ground = 4 * random.integers((2, 0), (6, 6)), random.integers(40, 110) + random.integers(-15, 15, 3)

    def world(state, intervened):
        picture = np.full((32, 32, 3), ground, np.uint8)
        picture[top : top + 12, left : left + 12] = COLOURS[state["box"]]
        if state["lamp"] == "1":
            picture[:8, 8:24] = 240, 230, 150
        time = "day" if state["lamp"] == "1" else "night"
        return World(picture, state, intervened, f"a {state['box']} box by {time}")

    name = ("box", "lamp")[number % 2]
    return Contrast(str(number), (world(state, ()), world(state | {name: OTHER[state[name]]}, (name,))))


def unseen(count):
    """Of contrasts that no folder holds: the factual pictures, the true counterfactuals, and the prompts of each."""
    sides = list(zip(*(contrast(1000 + number).worlds for number in range(count)), strict=True))
    pictures = [np.stack([world.picture for world in side]) for side in sides]
    return *pictures, *([Prompt(world.state) for world in side] for side in sides)


def write_contrasts(folder, count, change=lambda row: row):
    """The first `count` contrasts; later numbers are unseen. `change` rewrites each row of the table."""
    with FolderWriter(folder) as writer:
        for number in range(count):
            writer.add(map(change, save_contrast(folder, number, contrast(number))))
    return folder


@cache
def taught_base():
    """`write_base`, once. Change only a copy of it."""
    return write_base(cache_folder("miniature") / "taught")


def write_base(folder, vae_steps=150):
    """The miniature with frozen parts that know this world, and a UNet that knows nothing.

    It predicts v: a UNet that starts from nothing learns the noisiest steps much sooner that way.
    """
    changed_checkpoint(folder, "scheduler/scheduler_config.json", prediction_type="v_prediction")
    _teach_vae(folder, vae_steps)
    _teach_text_encoder(folder)
    return folder


def _minimise(loss, parameters, steps):
    optimizer = torch.optim.Adam(parameters, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps, pct_start=0.15)
    for step in range(steps):
        optimizer.zero_grad()
        loss(step).backward()
        optimizer.step()
        schedule.step()


def _teach_vae(folder, steps):
    """To reproduce the pictures, through latents that are then scaled to unit variance."""
    from diffusers import AutoencoderKL

    vae = AutoencoderKL.from_pretrained(folder / "vae").train()
    pictures = to_tensor(np.stack([contrast(number).worlds[0].picture for number in range(256)]))

    def loss(step):
        batch = pictures[3 * step % 255 :][:3]
        latents = vae.encode(batch).latent_dist.mode()
        return (vae.decode(latents).sample - batch).square().mean() + 0.01 * latents.mean((0, 2, 3)).square().mean()

    _minimise(loss, vae.parameters(), steps)
    with torch.no_grad():
        vae.register_to_config(scaling_factor=1 / vae.encode(pictures[:64]).latent_dist.mode().std().item())
    vae.save_pretrained(folder / "vae")


def _teach_text_encoder(folder):
    """To sum a caption up in its padding, as CLIP does: a random vector for each fact."""
    from transformers import CLIPTextModel, CLIPTokenizer

    encoder = CLIPTextModel.from_pretrained(folder / "text_encoder", dtype=torch.float32)
    states = [{}, *({"box": box, "lamp": lamp} for box in COLOURS for lamp in "01")]
    tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    tokens = tokenizer([*map(caption, states)], padding="max_length", return_tensors="pt").input_ids
    facts = torch.tensor([[1, *(value in state.values() for value in OTHER)] for state in states]).float()
    wanted = facts @ torch.randn(5, 32, generator=torch.Generator().manual_seed(0)) / 3**0.5
    trained = encoder.requires_grad_(False).encoder.requires_grad_(True).parameters()
    _minimise(lambda _: (encoder(tokens)[0][:, 8:] - wanted[:, None]).square().mean(), trained, 100)
    encoder.half().save_pretrained(folder / "text_encoder")
