"""diffusers' `UNet2DModel` as a `Network`. A small adapter after it moves its clean picture into the given state.

As a twin, the adapter moves the factual picture instead. It costs a small part of the UNet, so it can learn from many
more pairs than the UNet does: those that drop the UNet's features.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn

from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import leading
from mvalign.networks.adapter import Adapter
from mvalign.networks.conditions import LINEAR_FEATURES, state_features
from mvalign.networks.layers import in_fp32, zeroed
from mvalign.networks.protocol import Output, Reference

TWIN_NOISE = 1.0
"""A twin shows the UNet the factual picture, without noise, at the timestep that has this much to the signal."""


class PixelUNet(nn.Module):
    def __init__(self, unet: Any, schedule: Schedule, counts: Sequence[int], numbers: int, *, twin: bool) -> None:
        """`counts` has the number of values of each category."""
        super().__init__()
        self.unet = unet
        self.schedule = schedule
        self.counts = counts
        self.twin = twin
        self.twin_timestep = schedule.timestep_at(TWIN_NOISE)
        state = 4 * (sum(counts) + LINEAR_FEATURES * numbers) + 1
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
        state = self._state(condition, reference)

        value, features = self._unet(seen, seen_t, state, wanted)
        picture = reference.latent.where(shown, schedule.split(value, seen, seen_t)[0])
        if not self.training:  # Much noise magnifies the UNet's errors, far past any colour.
            picture = picture.clamp(-1, 1).where(leading(seen_t > self.twin_timestep, picture), picture)
        moved, mask = self.added["adapter"](picture, features, state)
        if self.twin:  # Only a twin's pairs teach the mask.
            moved = moved.where(shown, torch.lerp(picture, moved, mask.sigmoid()))
        return Output(schedule.output_for(moved, noisy, t), mask)

    def drop_idle_gradients(self) -> None:
        """Where no pair of a step reached the UNet, DDP leaves zeros, on which Adam's momentum would move it."""
        gradient = self.added["state"].get_parameter("bias").grad
        if gradient is not None and not gradient.any():
            self.unet.zero_grad()
            self.added["state"].zero_grad()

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


@torch.no_grad()
def _take_embeddings(unet: Any) -> None:
    """Have the UNet add its `class_labels` to the time embedding as they are. Classes that it had become their mean."""
    if unet.class_embedding is not None:
        unet.time_embedding.linear_2.bias += unet.class_embedding.weight.mean(0)
    unet.class_embedding = nn.Identity()
