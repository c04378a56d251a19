"""The parts of a pixel-space checkpoint, put together for training or for editing."""

import logging
from pathlib import Path

import diffusers
import numpy as np
import torch
from torch import Tensor, nn

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.builder import Weights
from mvalign.backbones.codecs import Codec, Grey
from mvalign.backbones.conditioners import Variables
from mvalign.backbones.heads.relative import RelativeHead
from mvalign.backbones.pixel.builder import ADDED, PixelConfig, PixelSpec
from mvalign.causal import CausalModel
from mvalign.config import OptimizerConfig, SharedConfig
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.networks.muon import Muon
from mvalign.networks.pixel_unet import PixelUNet
from mvalign.networks.weights import load_into, restore, save_tensors
from mvalign.networks.winograd import use_winograd
from mvalign.pretrained import export, lora
from mvalign.pretrained.base import Base
from mvalign.pretrained.layout import Layout
from mvalign.pretrained.loading import channels_last, load_part, load_schedule

log = logging.getLogger(__name__)

ADAPTED = (*lora.ATTENTION, "conv1", "conv2", "time_emb_proj")
"""Such a UNet has few layers of attention, so LoRA also adapts its convolutions."""
GREY_TOLERANCE = 8
ADDED_LR = 3e-3
"""The layers beside the UNet start from nothing, and would hardly move at a fine-tune's learning rate."""
STATE_LR = 2e-2
"""Without a twin, the UNet has a few hundred steps in which to learn the state, and so its embedding must be quick."""


class Pixel(Backbone):
    """Its folder always has a whole `unet/`. A LoRA is merged into that, and stored beside it to be scaled."""

    network: PixelUNet

    def __init__(self, base: Base[Layout], spec: PixelSpec, causal: CausalModel) -> None:
        self.base = base
        self.spec = spec
        self.merged: dict[str, Tensor] = {}
        self.lora_scale = 1.0
        unet = load_part(base, "unet", diffusers.UNet2DModel)
        counts = [len(values) for values in causal.values.values()]
        network = PixelUNet(unet, load_schedule(base), counts, len(causal.numbers), twin=spec.twin)
        channels_last(network)
        use_winograd(network)
        codec = Grey() if unet.config.in_channels == 1 else Codec()
        head = RelativeHead() if spec.twin else None
        super().__init__(codec, Variables(causal), network, head, network.schedule, spec.size or base.layout.size)

    @staticmethod
    def for_training(
        base: Base[Layout], config: SharedConfig, options: PixelConfig, data: TrainingData, device: torch.device
    ) -> "Pixel":
        size = _training_size(base.layout, data, config.data.resolution)
        if base.layout.unet.get("in_channels") == 1 and np.ptp(data.survey(size), axis=-1).max() > GREY_TOLERANCE:
            raise InputError(
                f"{base.name} draws grey pictures, and these have colours. Give a --base of three channels."
            )
        spec = PixelSpec(size=size, twin=config.trains_twin and data.paired, lora=bool(options.lora_rank))
        pixel = Pixel(base, spec, data.train.causal)
        pixel.twin_dropout = options.twin_dropout
        if options.lora_rank:
            lora.attach(pixel.network.unet, options.lora_rank, torch.float32, ADAPTED)
        if options.checkpointing:
            pixel.network.unet.enable_gradient_checkpointing()
        pixel.is_large = options.checkpointing
        trained = sum(weight.numel() for weight in pixel.network.to(device).parameters() if weight.requires_grad)
        how = f"LoRA of rank {options.lora_rank}" if options.lora_rank else "the whole UNet"
        log.info(
            "Fine-tuning %s: %s, %s weights, %d x %d pixels, on %s.", config.base, how, f"{trained:,}", *size, device
        )
        return pixel

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device, trained: Weights | None) -> "Pixel":
        spec = PixelSpec.read(folder)
        pixel = Pixel(spec.find_base(folder), spec, causal)
        if spec.lora and not spec.base:
            pixel.merged = lora.read(folder)
        if trained:
            lora.merge(pixel.network.unet, pixel.merged, -1, folder)
            pixel.merged = lora.adapters_among(trained)
            lora.merge(pixel.network.unet, pixel.merged, 1, folder)
            restore(pixel.network, lora.others_among(trained), folder)
        else:
            load_into(pixel.network.added, folder / ADDED)
        pixel.network.to(device)
        return pixel

    def save(self, folder: Path) -> None:
        save_tensors(folder / ADDED, self.network.added.state_dict(), {"format": "pt"})
        if self.spec.lora:
            lora.save(self.network, folder)
        export.save_pixel_pipeline(lora.merged_weights(self.network.unet), self.base.layout, self.size, folder)
        self.spec.write(folder)

    def save_outline(self, folder: Path) -> None:
        self.spec.write(folder, self.base)

    def optimizer(self, config: OptimizerConfig) -> torch.optim.Optimizer:
        added = self.network.added
        optimizer = Muon(added if self.spec.twin else added["adapter"], config.model_copy(update={"lr": ADDED_LR}))
        if not self.spec.twin:
            optimizer.add_param_group({"params": list(added["state"].parameters()), "lr": STATE_LR})
        trained = [weight for weight in self.network.unet.parameters() if weight.requires_grad]
        rates = {"lr": config.lr, "weight_decay": config.weight_decay}
        optimizer.add_param_group({"params": trained, "fused": True, "foreach": False, **rates})
        optimizer.register_step_pre_hook(lambda *_: self.network.drop_idle_gradients())
        return optimizer

    def layers(self) -> dict[str, nn.Module]:
        return dict(self.network.unet.named_modules())

    def scale_lora(self, scale: float) -> None:
        if not self.merged:
            super().scale_lora(scale)
        lora.merge(self.network.unet, self.merged, scale - self.lora_scale, self.base.folder)
        self.lora_scale = scale


def _training_size(layout: Layout, data: TrainingData, resolution: int | None) -> Size:
    """The pictures' proportions, with the checkpoint's longer side, in sides that the UNet can halve."""
    multiple = 2 ** (len(layout.unet["block_out_channels"]) - 1)
    return layout.size_for(data.native_size or data.train.size, resolution, multiple)
