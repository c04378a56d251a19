"""A small stand-in for OpenJourney: the real layout, vocabulary and noise schedule, taught on unpaired game frames."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKL
from torch import Tensor
from transformers import CLIPTextModel, CLIPTokenizer

from benchmarks.random_checkpoint import write_random
from mvalign.causal import CausalModel
from mvalign.contrasts.captions import caption
from mvalign.contrasts.contrast import Contrast
from mvalign.contrasts.training_data import TrainingData
from mvalign.devices import autocast, precision_on, training_device
from mvalign.game import GameContrasts
from mvalign.networks.pixels import to_tensor
from mvalign.pretrained.architectures import SD1
from mvalign.training.config_file import load_config
from mvalign.training.run import train

SIDE, WIDTH = 32, 96
SMALL = replace(
    SD1,
    parts={
        "unet": SD1.parts["unet"]
        | {
            "sample_size": SIDE // 2,
            "block_out_channels": [48, 96],
            "layers_per_block": 1,
            "norm_num_groups": 8,
            "attention_head_dim": 2,
            "cross_attention_dim": WIDTH,
            "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D"],
            "up_block_types": ["CrossAttnUpBlock2D", "UpBlock2D"],
        },
        "vae": SD1.parts["vae"]
        | {
            "sample_size": SIDE,
            "block_out_channels": [16, 32],
            "layers_per_block": 1,
            "norm_num_groups": 4,
            "mid_block_add_attention": False,
            "down_block_types": ["DownEncoderBlock2D"] * 2,
            "up_block_types": ["UpDecoderBlock2D"] * 2,
        },
        "text_encoder": SD1.parts["text_encoder"]
        | {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4},
    },
)
STYLES = ("terse", "key_value")
POSTERIOR_NOISE = 0.03
"""Of the latents' deviation. The decoder learns to bear it, as that of a VAE does."""


@cache
def corner() -> tuple[int, int]:
    """The top and left of the crop that holds most of what the shield's contrasts change."""
    source = GameContrasts(100, mechanic="shield", stream="training")
    pairs = (source[index].worlds for index in range(len(source)))
    changes = sum((first.picture != second.picture).any(-1).astype(int) for first, second in pairs)
    inside = np.lib.stride_tricks.sliding_window_view(changes, (SIDE, SIDE)).sum((2, 3))
    top, left = np.unravel_index(inside.argmax(), inside.shape)
    return int(top), int(left)


@dataclass(frozen=True)
class Cropped:
    """The game's contrasts around the fighter who defends, with captions."""

    source: GameContrasts
    size: tuple[int, int] = (SIDE, SIDE)

    @property
    def causal(self) -> CausalModel:
        return self.source.causal

    @property
    def fingerprint(self) -> str:
        return f"{self.source.fingerprint}-{corner()}"

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Contrast:
        contrast, (top, left), worlds = self.source[index], corner(), []
        for world in contrast.worlds:
            picture = np.ascontiguousarray(world.picture[top : top + SIDE, left : left + SIDE])
            worlds.append(replace(world, picture=picture, caption=caption(world.state, causal=self.causal)))
        return replace(contrast, worlds=tuple(worlds))


def frames(count: int, stream: str = "training") -> Cropped:
    """Each alone, and with one or two variables set at random, so that rare gear occurs."""
    return Cropped(GameContrasts(count, seed=1, level=2, stream=stream))


def frozen_parts(folder: Path, vae_steps: int, text_steps: int) -> Path:
    """A checkpoint whose VAE and text encoder know the game. It appears whole or not at all."""
    if not folder.exists():
        scratch = folder.with_suffix(".partial")
        shutil.rmtree(scratch, ignore_errors=True)
        write_random(SMALL, scratch, torch.device("cpu"), torch.float32)
        _teach_vae(scratch / "vae", vae_steps)
        _teach_text_encoder(scratch, text_steps)
        scratch.rename(folder)
    return folder


def pretrained(frozen: Path, out: Path, steps: int, count: int) -> Path:
    """Its UNet learns to predict noise by the ordinary loss alone, as Stable Diffusion's did."""
    if not (out / "mvalign.json").exists():
        words = ["batch=8", "lr=1e-3", "optimizer.warmup=100", "optimizer.ema=0.995", "loss.structure=0"]
        words += ["loss.cross_world=0"]
        words += [f"data.contrasts={count}", "reader.steps=0", "log.checkpoint_every=200", "log.review_every=2000"]
        config = load_config(None, [*words, "wandb=off"], {"base": str(frozen), "steps": steps})
        train(config, out, TrainingData(frames(count), frames(min(count, 64), "validation"), paired=False))
    return out


def _minimise(loss: Callable[[], Tensor], parameters: Iterable[Tensor], steps: int, lr: float) -> None:
    parameters = list(parameters)
    optimizer = torch.optim.AdamW(parameters, lr, (0.9, 0.99), weight_decay=0, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * min((step + 1) / 50, 1 - step / steps)
        optimizer.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()


def _teach_vae(folder: Path, steps: int, batch: int = 8) -> None:
    """To reproduce frames through latents, which are then scaled to unit power."""
    device, source = training_device(), frames(min(batch * steps, 8000))
    vae = AutoencoderKL.from_pretrained(folder).train().to(device, memory_format=torch.channels_last)
    pictures = to_tensor(np.stack([source[index].worlds[0].picture for index in range(len(source))]), device)

    def loss() -> Tensor:
        chosen = pictures[torch.randint(len(pictures), [batch])]
        with autocast(device, precision_on(device, "auto")):
            latents = vae.encode(chosen).latent_dist.mode().float()
            again = vae.decode(latents + POSTERIOR_NOISE * latents.std() * torch.randn_like(latents)).sample
        standard = latents.mean((0, 2, 3)).square() + (latents.std((0, 2, 3)) - 1).square()
        return ((again - chosen).square().mean() + 1e-4).sqrt() + 0.01 * standard.mean()

    _minimise(loss, vae.parameters(), steps, 4e-3)
    with torch.no_grad():
        power = vae.encode(pictures[:256]).latent_dist.mode().square().mean().item()
    vae.register_to_config(scaling_factor=power**-0.5)
    vae.to("cpu", memory_format=torch.contiguous_format).save_pretrained(folder)


def _teach_text_encoder(folder: Path, steps: int, batch: int = 16) -> None:
    """To sum a caption up, in either style: its tokens average to a sum of one random vector for each fact."""
    device, source = training_device(), frames(min(batch * steps, 4000)).source
    encoder, causal = CLIPTextModel.from_pretrained(folder / "text_encoder").to(device), source.causal
    states = [source.settings(index)[0].state for index in range(len(source))]
    texts = [caption(state, style, causal) for style in STYLES for state in states]
    tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    tokens = tokenizer(texts, padding="max_length", truncation=True, return_tensors="pt").input_ids.to(device)
    pairs = [(name, value) for name, values in causal.values.items() for value in values]
    facts = torch.tensor([[state[name] == value for name, value in pairs] for state in states]).float()
    wanted = (facts - facts.mean(0)) @ torch.nn.init.orthogonal_(torch.empty(len(pairs), WIDTH))
    wanted = (0.7 * wanted / wanted.std()).repeat(len(STYLES), 1).to(device)

    def loss() -> Tensor:
        chosen = torch.randint(len(tokens), [batch])
        with autocast(device, precision_on(device, "auto")):
            return (encoder(tokens[chosen])[0].float().mean(1) - wanted[chosen]).square().mean()

    _minimise(loss, encoder.parameters(), steps, 3e-3)
    encoder.cpu().save_pretrained(folder / "text_encoder")
