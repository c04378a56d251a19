"""diffusers' `UNet2DModel` as a `Network`. A small adapter after it moves its clean picture into the given state.

As a twin, the adapter moves the factual picture instead. It costs a fiftieth of the UNet, so it can learn from many
more pairs than the UNet does: those that drop the UNet's features.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F

from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import leading
from mvalign.networks.conditions import LINEAR_FEATURES, state_features
from mvalign.networks.layers import blocks, depth_to_space, in_fp32, normalise, pad_to, zeroed
from mvalign.networks.protocol import Output, Reference

TWIN_NOISE = 1.0
"""A twin shows the UNet the factual picture, without noise, at the timestep that has this much to the signal."""
WIDTH = 32
CONTEXT = 64


class PixelUNet(nn.Module):
    def __init__(self, unet: Any, schedule: Schedule, counts: Sequence[int], numbers: int) -> None:
        """`counts` has the number of values of each category."""
        super().__init__()
        self.unet = unet
        self.schedule = schedule
        self.counts = counts
        self.twin_timestep = schedule.timestep_at(TWIN_NOISE)
        state = 4 * (sum(counts) + LINEAR_FEATURES * numbers) + 3
        embed = zeroed(nn.Linear(state, unet.time_embedding.linear_2.out_features))
        adapter = Adapter(unet.conv_out.in_channels, unet.config.in_channels, state)
        self.added = nn.ModuleDict({"state": embed, "adapter": adapter})
        _take_embeddings(unet)

    def forward(self, noisy: Tensor, t: Tensor, condition: Tensor, reference: Reference | None = None) -> Output:
        if reference is None:
            reference = Reference(noisy, condition, torch.zeros_like(t, dtype=torch.bool))
        schedule = self.schedule
        shown = leading(reference.shown, noisy)
        wanted = torch.ones_like(reference.shown) if reference.dropped is None else ~reference.dropped
        seen = schedule.mix(reference.latent, torch.zeros_like(noisy), self.twin_timestep).where(shown, noisy)
        seen_t = t.masked_fill(reference.shown, self.twin_timestep)
        _, sigma = schedule.scales(t, t)
        state = torch.cat([self._state(condition, reference), wanted[:, None], (sigma * ~reference.shown)[:, None]], 1)

        value, features = self._unet(seen, seen_t, state, wanted)
        picture = reference.latent.where(shown, schedule.split(value, seen, seen_t)[0])
        moved, mask = self.added["adapter"](picture, features, state)
        clean = moved.where(shown, torch.lerp(picture, moved, mask.sigmoid()))
        return Output(schedule.output_for(clean, noisy, t), mask)

    def _state(self, condition: Tensor, reference: Reference) -> Tensor:
        """What holds; and if the factual state is told, that and the change, of which a small one must be heard."""
        now, before = map(self._features, (condition, reference.condition))
        told = (reference.shown & before.any(1))[:, None]
        change = torch.cat([before, now - before, (8 * (now - before)).tanh()], 1) * told
        return torch.cat([now, change, told], 1)

    def _features(self, condition: Tensor) -> Tensor:
        categories, numbers = state_features(condition, self.counts, LINEAR_FEATURES)
        return torch.cat([2 * categories, numbers], 1)

    def _unet(self, noisy: Tensor, t: Tensor, state: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Its output and its last features, which are 0 in the rows that are not `wanted`."""
        value = torch.zeros_like(noisy)
        features = noisy.new_zeros(len(noisy), self.unet.conv_out.in_channels, *noisy.shape[2:])
        if not (wanted.any() or (distributed.is_available() and distributed.is_initialized())):
            return value, features
        rows = wanted.nonzero()[:, 0] if wanted.any() else torch.zeros_like(t[:1])  # DDP needs every gradient.
        with in_fp32(state):
            embedding = self.added["state"](state[rows])
        found: list[Tensor] = []
        with self.unet.conv_out.register_forward_pre_hook(lambda _, inputs: found.extend(inputs)):
            output = self.unet(noisy[rows], t[rows], class_labels=embedding).sample
        # A UNet that also predicts its variance has that in further channels.
        value = value.index_copy(0, rows, output[:, : noisy.shape[1]].float())
        return value, features.index_copy(0, rows, found[0].float() * leading(wanted[rows], found[0]))


class Adapter(nn.Module):
    """A two-level UNet, which shifts a picture's colours or paints over them, and says where they change."""

    def __init__(self, features: int, channels: int, state: int) -> None:
        super().__init__()
        self.split = [channels, channels, 1, 1]
        outputs = sum(self.split)
        self.context = nn.Linear(state, CONTEXT)
        self.gather = nn.Conv2d(channels, WIDTH, 3, padding=1)
        self.features = nn.Conv2d(features, WIDTH, 1, bias=False)
        self.descend = nn.Conv2d(WIDTH, WIDTH, 2, 2)
        self.middle = blocks(2, WIDTH, CONTEXT + state)
        self.ascend = nn.Conv2d(WIDTH, 4 * WIDTH, 1)
        self.up = blocks(1, WIDTH, CONTEXT + state)
        self.head = nn.ModuleDict(
            {
                "fixed": zeroed(nn.Conv2d(WIDTH, outputs, 3, padding=1)),
                "by_state": zeroed(nn.Linear(CONTEXT + state, outputs * (WIDTH + 1))),
            }
        )

    def forward(self, picture: Tensor, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The picture in the given state, and the logits of the mask."""
        context = torch.cat([F.silu(self.context(state)), state], 1)
        skip = pad_to(2 * (self.gather(picture.clamp(-1, 1)) + self.features(features)), 2)
        x = self.descend(skip)
        for block in self.middle:
            x = block(x, context)
        x = skip + depth_to_space(self.ascend(normalise(x)), 2)
        for block in self.up:
            x = block(x, context)
        x = normalise(x)[..., : picture.shape[-2], : picture.shape[-1]]
        # The state also chooses a last layer, which learns a colour or a threshold in a few steps.
        bias, weight = self.head["by_state"](context).unflatten(1, (-1, WIDTH + 1)).tensor_split([1], 2)
        outputs = self.head["fixed"](x) + 0.3 * torch.einsum("boc,bcyx->boyx", weight, x) + bias[..., None]
        shift, paint, cover, mask = outputs.float().split(self.split, 1)
        return torch.lerp(picture + 0.3 * shift, 0.5 * paint, (2 * cover - 2).sigmoid()), 2 * mask - 2


@torch.no_grad()
def _take_embeddings(unet: Any) -> None:
    """Have the UNet add its `class_labels` to the time embedding as they are. Classes that it had become their mean."""
    if unet.class_embedding is not None:
        unet.time_embedding.linear_2.bias += unet.class_embedding.weight.mean(0)
    unet.class_embedding = nn.Identity()
