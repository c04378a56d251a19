"""The loop of diffusers' text-to-image examples, to time ours against."""

import time
from collections.abc import Iterator
from typing import Any

import torch
from diffusers import DDPMScheduler
from peft import LoraConfig

from mvalign.contrasts.contrast import Pixels
from mvalign.devices import DTYPES, autocast
from mvalign.networks.pixels import to_tensor
from mvalign.pretrained import lora


def plain_steps(pipeline: Any, pictures: Pixels, captions: list[str], rank: int, precision: str) -> Iterator[float]:
    """Seconds of each step on one batch, without end. The frozen parts are cast, and run at every step."""
    device, dtype = pipeline.device, DTYPES[precision]
    unet, scheduler = pipeline.unet.train(), DDPMScheduler.from_config(pipeline.scheduler.config)
    vae, encoder = (part.requires_grad_(False).to(dtype) for part in (pipeline.vae, pipeline.text_encoder))
    if rank:
        unet.requires_grad_(False).to(dtype)
        unet.add_adapter(LoraConfig(r=rank, lora_alpha=rank, target_modules=list(lora.ATTENTION)))
    trained = [parameter for parameter in unet.parameters() if parameter.requires_grad]
    for parameter in trained:
        parameter.data = parameter.data.float()
    optimizer, scaler = torch.optim.AdamW(trained, 1e-5), torch.amp.GradScaler(device.type, enabled=precision == "fp16")
    pixels = to_tensor(pictures, device).to(dtype)
    tokens = pipeline.tokenizer(captions, padding="max_length", truncation=True, return_tensors="pt").input_ids
    while True:
        start = time.monotonic()
        latents = vae.encode(pixels).latent_dist.sample() * vae.config.scaling_factor
        noise, t = torch.randn_like(latents), torch.randint(1000, [len(latents)], device=device)
        with autocast(device, precision):
            predicted = unet(scheduler.add_noise(latents, noise, t), t, encoder(tokens.to(device))[0]).sample
        loss = torch.nn.functional.mse_loss(predicted.float(), noise.float())
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        loss.item()
        yield time.monotonic() - start
