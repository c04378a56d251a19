"""Loading a checkpoint's parts and putting them together, for training or for editing."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import diffusers
import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn

from mvalign.backbones.stable.backbone import Stable
from mvalign.backbones.stable.buckets import training_size
from mvalign.backbones.stable.cache import Cache
from mvalign.backbones.stable.config import StableConfig
from mvalign.backbones.stable.cost import Cost
from mvalign.backbones.stable.text import Captions, TextEncoder, TwoEncoders
from mvalign.causal import CausalModel
from mvalign.config import SharedConfig
from mvalign.contrasts.training_data import TrainingData
from mvalign.devices import DTYPES, free_memory, precision_on
from mvalign.diffusion.schedule import Prediction, Schedule
from mvalign.errors import InputError
from mvalign.files import cache_folder
from mvalign.networks.diffusers_unet import LoadedNetwork, Network
from mvalign.networks.twin_layers import TwinLayers, narrow
from mvalign.networks.weights import restore
from mvalign.pretrained import lora
from mvalign.pretrained.base import Base, StableSpec
from mvalign.pretrained.export import ddim_config
from mvalign.pretrained.layout import PREDICTIONS, XL_CLASSES

log = logging.getLogger(__name__)

DEFAULT_SCALING = 0.18215
"""Of a VAE's latents. Configs from 2022 leave it out."""


def for_training(
    base: Base, config: SharedConfig, options: StableConfig, data: TrainingData, device: torch.device
) -> Stable:
    precision, free = precision_on(device, config.precision), free_memory(device)
    twin = bool(config.draw.twin and config.loss.twin and data.paired)
    if base.layout.twin and not twin:
        raise InputError(f"{base.name} is a twin, and goes on as one. Give pairs, and draw.twin=0.8.")
    network = _network(base, twin=twin)
    unet = network.unet
    if options.lora_rank:
        lora.attach(unet, options.lora_rank, DTYPES[precision])
    for layer in unet.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0  # It would draw from a generator that no checkpoint holds.
    size = training_size(base.layout, data, config.data.resolution)
    captions = Captions(options.captions, data.train.causal)
    stable = _assembled(base, network, captions, size, device)
    stable.lora_rank = options.lora_rank
    if Cost.of(config, options, base, size, precision != "fp32").checkpoints(free):
        unet.enable_gradient_checkpointing()
    stable.vae.enable_gradient_checkpointing()
    if config.data.folder or config.data.contrasts:  # Fresh contrasts never come again.
        stable.latents = Cache(cache_folder("latents", base.digest("vae")))
        stable.text.cache = Cache(cache_folder("captions", base.digest(*base.layout.encoders, *base.layout.tokenizers)))
    if options.captions == "column":
        captions.learn_column(data.train)
    stable.text.report_cuts(data.train, captions)
    trained = f"{sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad):,}"
    how = f"LoRA of rank {options.lora_rank}" if options.lora_rank else "the whole UNet"
    if twin:
        how += ", as a twin"
    log.info("Fine-tuning %s: %s, %s weights, %d x %d pixels, on %s.", config.base, how, trained, *size, device)
    buckets = {stable.size_for(own) for own in data.sizes}
    if len(buckets) > 1:
        log.info("The pictures train in %d buckets of about that area, by their proportions.", len(buckets))
    return stable


def for_editing(
    base: Base,
    spec: StableSpec,
    folder: Path,
    causal: CausalModel,
    device: torch.device,
    trained: Mapping[str, Tensor] | None = None,
) -> Stable:
    """With the weights of a training checkpoint, if it has `trained` ones.

    On CUDA the UNet starts in fp16. The VAE, where half precision overflows, never leaves fp32.
    """
    adapters = {}
    if trained:
        adapters = lora.adapters_among(trained)
    elif spec.base:
        adapters = lora.read(folder)

    def stored(lora_scale: float) -> Network:
        network = _network(base, twin=spec.twin)
        lora.merge(network.unet, adapters, lora_scale, folder)
        if trained:
            restore(network, {name: weight for name, weight in trained.items() if ".lora_" not in name}, folder)
        elif network.twin and spec.base:
            network.twin.load(folder)
        return network

    network = LoadedNetwork(stored, torch.float16 if device.type == "cuda" else torch.float32)
    captions = Captions(spec.captions, causal, spec.column)
    stable = _assembled(base, network, captions, spec.size or base.layout.size, device)
    stable.lora_rank = max((len(down) for down, _ in lora.by_layer(adapters).values()), default=0)
    return stable


def _network(base: Base, *, twin: bool) -> Network:
    layout, unet, layers = base.layout, _part(base, "unet"), None
    if twin or layout.twin:
        layers = TwinLayers(layout, layout.vae.get("scaling_factor", DEFAULT_SCALING))
        if layout.twin:
            narrow(unet)
            layers.load(base.folder)
    return Network(unet, _schedule(base), layout.factor, layers)


def _schedule(base: Base) -> Schedule:
    with _reported(base, "scheduler"):
        scheduler = diffusers.DDIMScheduler(**ddim_config(base.layout))
    prediction = cast(Prediction, PREDICTIONS[scheduler.config.prediction_type])
    schedule = Schedule.of(scheduler.alphas_cumprod.float(), prediction)
    if prediction == "noise" and schedule.levels.min() <= 0:
        raise InputError(
            f"{base.name} predicts noise, yet its schedule ends in noise alone. Is it a v-prediction model?"
        )
    return schedule


def _assembled(base: Base, network: Network, captions: Captions, size: tuple[int, int], device: torch.device) -> Stable:
    vae, text = _part(base, "vae").requires_grad_(False).eval().to(device), _text_encoder(base, device)
    for layer in network.to(device).modules():
        # The strides of a 1 x 1 kernel are ambiguous, and DDP would warn of them at length.
        if isinstance(layer, nn.Conv2d) and layer.kernel_size != (1, 1):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return Stable(base, network, vae, text, captions, network.schedule, size, Cache())


def _text_encoder(base: Base, device: torch.device) -> TextEncoder:
    layout, tokenizers = base.layout, []
    encoders = [_part(base, part).requires_grad_(False).eval().to(device) for part in layout.encoders]
    for part, encoder in zip(layout.tokenizers, encoders, strict=True):
        with _reported(base, part):
            tokenizer = transformers.CLIPTokenizer.from_pretrained(base.folder / part, local_files_only=True)
        if not encoder.config.vocab_size / 2 < len(tokenizer) <= encoder.config.vocab_size:
            raise InputError(
                f"The {part} of {base.name} has {len(tokenizer)} tokens, which its text encoder does not fit."
            )
        tokenizers.append(tokenizer)
    if layout.xl:
        return TwoEncoders(tokenizers, encoders, Cache(), zero_empty=layout.zero_empty)
    return TextEncoder(tokenizers[0], encoders[0], Cache())


def _part(base: Base, part: str) -> Any:
    """In fp32, however it is stored."""
    options: dict[str, Any] = {"variant": base.weights(part)[1], "use_safetensors": True, "local_files_only": True}
    library = diffusers
    if part in base.layout.encoders:
        library, options["dtype"] = transformers, torch.float32
    kind = getattr(library, XL_CLASSES[part])
    with _reported(base, part):
        model, found = kind.from_pretrained(base.folder / part, output_loading_info=True, **options)
        if found["missing_keys"]:  # Both libraries would make them up.
            raise ValueError(f"its weights lack {sorted(found['missing_keys'])[0]}")
    return model


@contextmanager
def _reported(base: Base, part: str) -> Iterator[None]:
    """Our error in place of the libraries' progress bars, warnings and tracebacks."""
    before = []
    for library in diffusers.utils.logging, transformers.utils.logging:
        before.append((library, library.get_verbosity(), library.is_progress_bar_enabled()))
        library.set_verbosity_error()
        library.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError, TypeError, KeyError, IndexError, SafetensorError) as error:
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
        raise InputError(f"The {part} of {base.name} is damaged or does not fit its config ({reason}).") from None
    finally:
        for library, verbosity, bars in before:
            library.set_verbosity(verbosity)
            if bars:
                library.enable_progress_bar()
