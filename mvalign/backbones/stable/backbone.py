"""The parts of Stable Diffusion, put together for training or for editing."""

import logging
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from torch import Tensor, nn

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.builder import Weights
from mvalign.backbones.cache import Cache
from mvalign.backbones.codecs import Autoencoder
from mvalign.backbones.heads.plain import Head
from mvalign.backbones.stable import buckets
from mvalign.backbones.stable.config import StableConfig, StableSpec
from mvalign.backbones.stable.cost import Cost
from mvalign.backbones.stable.text import Captions, Text, TextEncoder, TwoEncoders
from mvalign.causal import CausalModel
from mvalign.config import OptimizerConfig, SharedConfig
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.training_data import TrainingData
from mvalign.devices import DTYPES, free_memory, precision_on
from mvalign.errors import InputError
from mvalign.files import cache_folder
from mvalign.networks.text_unet import LoadedTextUNet, TextUNet
from mvalign.networks.twin_layers import TwinLayers, narrow
from mvalign.networks.weights import load_into, restore, save_tensors
from mvalign.pretrained import export, lora
from mvalign.pretrained.base import Base
from mvalign.pretrained.layout import TWIN
from mvalign.pretrained.loading import channels_last, load_part, load_schedule, reported
from mvalign.pretrained.stable_layout import XL_CLASSES, StableLayout

log = logging.getLogger(__name__)

LEAST_TWIN_LR = 3e-4
"""The twin's layers start from nothing, and would hardly move at a fine-tune's learning rate."""
DEFAULT_SCALING = 0.18215
"""Of a VAE's latents. Configs from 2022 leave it out."""


class Stable(Backbone):
    is_large = True
    codec: Autoencoder
    conditioner: Text
    network: TextUNet

    def __init__(
        self, base: Base[StableLayout], network: TextUNet, captions: Captions, size: Size, device: torch.device
    ) -> None:
        self.base = base
        self.lora_rank = 0
        channels_last(network.to(device))
        codec = Autoencoder(load_part(base, "vae", diffusers.AutoencoderKL).to(device), f"The VAE of {base.name}")
        conditioner = Text(captions, _text_encoder(base, device))
        super().__init__(codec, conditioner, network, Head() if network.twin else None, network.schedule, size)

    @staticmethod
    def for_training(
        base: Base[StableLayout], config: SharedConfig, options: StableConfig, data: TrainingData, device: torch.device
    ) -> "Stable":
        precision = precision_on(device, config.precision)
        free = free_memory(device)
        twin = config.trains_twin and data.paired
        if base.layout.twin and not twin:
            raise InputError(f"{base.name} is a twin, and goes on as one. Give pairs, and draw.twin=0.8.")
        network = _network(base, twin=twin)
        if options.lora_rank:
            lora.attach(network.unet, options.lora_rank, DTYPES[precision])
        size = buckets.training_size(base.layout, data, config.data.resolution)
        if Cost.of(config, options, base, size, precision != "fp32").checkpoints(free):
            network.unet.enable_gradient_checkpointing()
        stable = Stable(base, network, Captions(options.captions, data.train.causal), size, device)
        stable.lora_rank = options.lora_rank
        stable._prepare_encoders(data, cached=bool(config.data.folder or config.data.contrasts))

        trained = f"{sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad):,}"
        how = f"LoRA of rank {options.lora_rank}" if options.lora_rank else "the whole UNet"
        if twin:
            how += ", as a twin"
        log.info("Fine-tuning %s: %s, %s weights, %d x %d pixels, on %s.", config.base, how, trained, *size, device)
        sizes = {stable.size_for(own) for own in data.sizes}
        if len(sizes) > 1:
            log.info("The pictures train in %d buckets of about that area, by their proportions.", len(sizes))
        return stable

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device, trained: Weights | None) -> "Stable":
        """On CUDA the UNet starts in fp16."""
        spec = StableSpec.of(folder)
        base = spec.find_base(folder)
        adapters = adapters_of(folder, spec, trained)

        def stored(lora_scale: float) -> TextUNet:
            network = _network(base, twin=spec.twin)
            lora.merge(network.unet, adapters, lora_scale, folder)
            if trained:
                restore(network, lora.others_among(trained), folder)
            elif network.twin and spec.base:
                load_into(network.twin, folder / TWIN)
            return network

        network = LoadedTextUNet(stored, torch.float16 if device.type == "cuda" else torch.float32)
        captions = Captions(spec.captions, causal, spec.column)
        stable = Stable(base, network, captions, spec.size or base.layout.size, device)
        stable.lora_rank = max((len(down) for down, _ in lora.by_layer(adapters).values()), default=0)
        return stable

    def save(self, folder: Path) -> None:
        if self.network.twin:
            save_tensors(folder / TWIN, self.network.twin.state_dict(), {"format": "pt"})
        if self.lora_rank:
            lora.save(self.network, folder)
            self.save_outline(folder)
        else:
            export.save_pipeline(self.network, self.base, self.size, folder)
            self._spec().write(folder)

    def save_outline(self, folder: Path) -> None:
        self._spec().write(folder, self.base)

    def size_for(self, picture: Size) -> Size:
        return buckets.bucket(picture, self.size, self.codec.factor)

    def optimizer(self, config: OptimizerConfig) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [{"params": [p for p in self.network.unet.parameters() if p.requires_grad]}]
        if self.network.twin:
            groups.append({"params": list(self.network.twin.parameters()), "lr": max(config.lr, LEAST_TWIN_LR)})
        return torch.optim.AdamW(groups, config.lr, weight_decay=config.weight_decay, fused=True)

    def layers(self) -> dict[str, nn.Module]:
        return dict(self.network.unet.named_modules())

    def scale_lora(self, scale: float) -> None:
        if self.lora_rank and isinstance(self.network, LoadedTextUNet):
            self.network.lora_scale = scale
            self.network.read_again()
        else:
            super().scale_lora(scale)

    def _spec(self) -> StableSpec:
        captions = self.conditioner.captions
        return StableSpec(size=self.size, captions=captions.style, column=captions.column, twin=bool(self.head))

    def _prepare_encoders(self, data: TrainingData, *, cached: bool) -> None:
        """Fresh contrasts never come again, so they are not `cached`."""
        base, text = self.base, self.conditioner
        self.codec.check(data.surveyed[0].worlds[0].picture)
        self.codec.vae.enable_gradient_checkpointing()
        if cached:
            self.codec.cache = Cache(cache_folder("latents", base.digest("vae")))
            parts = *base.layout.encoders, *base.layout.tokenizers
            text.encoder.cache = Cache(cache_folder("captions", base.digest(*parts)))
        if text.captions.style == "column":
            text.captions.learn_column(data.train)
        text.encoder.report_cuts(data.train, text.captions)


def adapters_of(folder: Path, spec: StableSpec, trained: Weights | None) -> dict[str, Tensor]:
    """Those of a training checkpoint, or else of the folder. A whole UNet has none."""
    if trained:
        return lora.adapters_among(trained)
    return lora.read(folder) if spec.base else {}


def _network(base: Base[StableLayout], *, twin: bool) -> TextUNet:
    layout = base.layout
    unet = load_part(base, "unet", diffusers.UNet2DConditionModel)
    if layout.twin:
        narrow(unet)
    layers = None
    if twin or layout.twin:
        layers = TwinLayers(unet.conv_in, layout.vae.get("scaling_factor", DEFAULT_SCALING))
        if layout.twin:
            load_into(layers, base.folder / TWIN)
    return TextUNet(unet, load_schedule(base), layout.factor, layers)


def _text_encoder(base: Base[StableLayout], device: torch.device) -> TextEncoder:
    layout = base.layout
    encoders, tokenizers = [], []
    for part, words in zip(layout.encoders, layout.tokenizers, strict=True):
        encoder = load_part(base, part, getattr(transformers, XL_CLASSES[part]))
        with reported(base, words, "transformers"):
            tokenizer = transformers.CLIPTokenizer.from_pretrained(base.folder / words, local_files_only=True)
        if not encoder.config.vocab_size / 2 < len(tokenizer) <= encoder.config.vocab_size:
            raise InputError(
                f"The {words} of {base.name} has {len(tokenizer)} tokens, which its text encoder does not fit."
            )
        encoders.append(encoder.requires_grad_(False).eval().to(device))
        tokenizers.append(tokenizer)
    if layout.xl:
        return TwoEncoders(tokenizers, encoders, Cache(), zero_empty=layout.zero_empty)
    return TextEncoder(tokenizers[0], encoders[0], Cache())
