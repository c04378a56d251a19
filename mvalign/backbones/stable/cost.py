"""Estimates of what fine-tuning costs, scaled from Stable Diffusion 1.5 at 512 x 512."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mvalign.backbones.stable.config import StableConfig
from mvalign.config import SharedConfig
from mvalign.errors import InputError
from mvalign.pretrained.architectures import SD1, SDXL
from mvalign.pretrained.base import Base
from mvalign.terminal import hours

if TYPE_CHECKING:
    import torch

GIB = 2**30
UNET, FROZEN = SD1.unet, SD1.frozen
KEPT, KEPT_CHECKPOINTED, RECOMPUTED = 1.74, 0.29, 0.3
"""GiB of a picture's activations in fp32: all, what checkpointing keeps, and the block that it is recomputing."""
DECODING, DECODING_KEPT, CLIP, RUNTIME = 3.0, 0.6, 0.6, 1.5
"""GiB for the text term; and for the CUDA context, a preview and fragmentation."""
UNET_TFLOP, DECODER_TFLOP = 0.8, 2.5
SUSTAINED = {"cuda": 0.25, "mps": 0.25, "cpu": 0.5}
"""The share of a bare matrix product's speed that we take a UNet to reach."""
REFERENCE_TFLOPS = 60


@dataclass(frozen=True)
class Cost:
    """Of one process. With no `base` the sizes are those of version 1.5, and without its weights, its family's."""

    config: SharedConfig
    options: StableConfig
    size: tuple[int, int] = (512, 512)
    half: bool = True
    processes: int = 1
    unet: int = UNET
    frozen: int = FROZEN
    factor: int = 8
    xl: bool = False

    @staticmethod
    def of(
        config: SharedConfig,
        options: StableConfig,
        base: Base | None,
        size: tuple[int, int],
        half: bool,
        processes: int = 1,
    ) -> "Cost":
        if not base:
            return Cost(config, options, size, half, processes)
        layout = base.layout
        try:
            unet, *frozen = map(base.parameters, layout.weighted)
        except InputError:
            family = SDXL if layout.xl else SD1
            return Cost(config, options, size, half, processes, family.unet, family.frozen, xl=layout.xl)
        return Cost(config, options, size, half, processes, unet, sum(frozen), layout.factor, layout.xl)

    @property
    def trained(self) -> int:
        rank, family = self.options.lora_rank, SDXL if self.xl else SD1
        return round(rank * family.lora_per_rank * (self.unet / family.unet) ** 0.5) if rank else self.unet

    @property
    def _width(self) -> float:
        return (self.unet / UNET) ** 0.5

    @property
    def _area(self) -> float:
        return self.size[0] * self.size[1] / (64 * self.factor) ** 2

    def memory(self, checkpointing: bool) -> float:
        """GiB at the peak."""
        config, loss = self.config, self.config.loss
        # Weights, gradients and Adam's two moments; the moving average; DDP's buckets.
        state = 4 * self.trained * (4 + bool(config.optimizer.ema) + (self.processes > 1))
        computing = 0  # The copy of the weights that a pass computes with.
        if self.half:
            computing = 2 * self.unet
        elif self.options.lora_rank:
            computing = 4 * self.unet
        inverted = min(loss.seed_pairs, config.batch) if loss.seed else 0
        inverted = max(inverted, min(loss.unrolled_pairs, config.batch) * bool(loss.unrolled))
        each = KEPT_CHECKPOINTED + RECOMPUTED if checkpointing else KEPT
        activations = 2 * (config.batch + inverted) * each * (0.6 if self.half else 1)
        activations += (DECODING + DECODING_KEPT * config.batch) * bool(loss.text)
        fixed = (state + computing + 4 * self.frozen) / GIB + RUNTIME + CLIP * bool(loss.text)
        return fixed + activations * self._area * self._width

    def checkpoints(self, free: float) -> bool:
        """Whether to recompute activations: as the config says, or else unless they fit with room to spare."""
        if self.options.checkpointing is not None:
            return self.options.checkpointing
        return self.memory(False) > 0.7 * free

    def tflop(self, checkpointing: bool) -> float:
        """Of one step. A backward pass costs two forward ones, or one if the weights are frozen."""
        config, loss = self.config, self.config.loss
        pairs, passes = config.batch * config.accumulation, (2.1 if self.options.lora_rank else 3) + checkpointing
        inversions = min(loss.seed_pairs, pairs) * loss.seed_steps * bool(loss.seed)
        inversions += min(loss.unrolled_pairs, pairs) * loss.unrolled_steps * bool(loss.unrolled)
        unet = 2 * UNET_TFLOP * (pairs * passes + inversions * (passes + 1))
        return (unet + 3 * DECODER_TFLOP * pairs * bool(loss.text)) * self._area * self._width**2

    def disk(self) -> float:
        """GiB in `--out`, while a checkpoint is being written beside those that are kept."""
        config = self.config
        model = self.trained if self.options.lora_rank else self.unet + self.frozen
        return 4 * (model + (config.log.keep + 1) * self.trained * (3 + bool(config.optimizer.ema))) / GIB


def estimates(cost: Cost, device: "torch.device", steps: int | None) -> list[str]:
    """What `--dry-run` says."""
    from mvalign.devices import free_memory, matmul_tflops, precision_on

    free = free_memory(device)
    checkpointing = cost.checkpoints(free)
    needed = cost.memory(checkpointing)
    how = "with" if checkpointing else "without"
    verdict = "" if needed <= free else ", too little"
    lines = [
        f"About {cost.trained / 1e6:,.1f} million weights to train, on {cost.size[0]} x {cost.size[1]} pixels.",
        f"Memory: about {needed:.1f} GiB a process, {how} checkpointing. {free:.1f} GiB are free{verdict}.",
        f"Disk: about {cost.disk():.1f} GiB in --out.",
    ]
    if steps:
        work = steps * cost.tflop(checkpointing)
        speed = SUSTAINED[device.type] * matmul_tflops(device, precision_on(device, cost.config.precision))
        there = f"{hours(work / REFERENCE_TFLOPS)} on a GPU that sustains {REFERENCE_TFLOPS} TFLOP/s"
        lines.append(f"Time: about {hours(work / speed)} here, or {there}.")
    return lines
