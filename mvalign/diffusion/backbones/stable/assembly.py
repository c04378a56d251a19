"""Loading a checkpoint's parts and putting them together, for training or for editing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import diffusers
import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from mvalign.causal import CausalModel
from mvalign.diffusion.backbones.stable import lora
from mvalign.diffusion.backbones.stable.backbone import Network, Stable
from mvalign.diffusion.backbones.stable.base import Base, StableSpec
from mvalign.diffusion.backbones.stable.cache import Cache
from mvalign.diffusion.backbones.stable.config import StableConfig
from mvalign.diffusion.backbones.stable.cost import Cost
from mvalign.diffusion.backbones.stable.export import ddim_config
from mvalign.diffusion.backbones.stable.layout import PREDICTIONS
from mvalign.diffusion.backbones.stable.text import Captions, TextEncoder
from mvalign.diffusion.config import SharedConfig
from mvalign.diffusion.data import TrainingData
from mvalign.diffusion.devices import DTYPES, free_memory, precision_on
from mvalign.diffusion.schedule import Prediction, Schedule
from mvalign.errors import InputError
from mvalign.files import cache_folder

log = logging.getLogger(__name__)


def for_training(
    base: Base, config: SharedConfig, options: StableConfig, data: TrainingData, device: torch.device
) -> Stable:
    precision, free = precision_on(device, config.precision), free_memory(device)
    unet = _part(base, "unet")
    if options.lora_rank:
        lora.attach(unet, options.lora_rank, DTYPES[precision])
    for layer in unet.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0  # It would draw from a generator that no checkpoint holds.
    size = base.layout.size_for(data.native_size or data.train.size, config.data.resolution)
    captions = Captions(options.captions, data.train.causal)
    stable = _assembled(base, Network(unet), captions, size, device)
    stable.lora_rank = options.lora_rank
    if Cost.of(config, options, base, size, precision != "fp32").checkpoints(free):
        unet.enable_gradient_checkpointing()
    stable.vae.enable_gradient_checkpointing()
    if config.data.folder or config.data.contrasts:  # Fresh contrasts never come again.
        stable.latents = Cache(cache_folder("latents", base.digest("vae")))
        stable.text.cache = Cache(cache_folder("captions", base.digest("text_encoder", "tokenizer")))
    if options.captions == "column":
        captions.learn_column(data.train)
    stable.text.report_cuts(data.train, captions)
    trained = f"{sum(parameter.numel() for parameter in unet.parameters() if parameter.requires_grad):,}"
    how = f"LoRA of rank {options.lora_rank}" if options.lora_rank else "the whole UNet"
    log.info("Fine-tuning %s: %s, %s weights, %d x %d pixels, on %s.", config.base, how, trained, *size, device)
    return stable


def for_editing(base: Base, spec: StableSpec, folder: Path, causal: CausalModel, device: torch.device) -> Stable:
    """On CUDA the UNet runs in fp16. The VAE, where half precision overflows, never does."""
    unet, dtype = _part(base, "unet"), torch.float16 if device.type == "cuda" else torch.float32
    if spec.base:
        lora.merge(unet, folder)
    network = Network(unet, dtype).to(dtype)
    return _assembled(
        base, network, Captions(spec.captions, causal, spec.column), spec.size or base.layout.size, device
    )


def _assembled(base: Base, network: Network, captions: Captions, size: tuple[int, int], device: torch.device) -> Stable:
    vae = _part(base, "vae").requires_grad_(False).eval().to(device)
    encoder = _part(base, "text_encoder").requires_grad_(False).eval().to(device)
    with _reported(base, "tokenizer"):
        tokenizer = transformers.CLIPTokenizer.from_pretrained(base.folder / "tokenizer", local_files_only=True)
    if not encoder.config.vocab_size / 2 < len(tokenizer) <= encoder.config.vocab_size:
        raise InputError(
            f"The tokenizer of {base.name} has {len(tokenizer)} tokens, which its text encoder does not fit."
        )
    with _reported(base, "scheduler"):
        scheduler = diffusers.DDIMScheduler(**ddim_config(base.layout))
    prediction = cast(Prediction, PREDICTIONS[scheduler.config.prediction_type])
    schedule = Schedule.of(scheduler.alphas_cumprod.float(), prediction)
    if prediction == "noise" and schedule.levels.min() <= 0:
        raise InputError(
            f"{base.name} predicts noise, yet its schedule ends in noise alone. Is it a v-prediction model?"
        )
    for layer in network.to(device).modules():
        # The strides of a 1 x 1 kernel are ambiguous, and DDP would warn of them at length.
        if isinstance(layer, nn.Conv2d) and layer.kernel_size != (1, 1):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return Stable(base, network, vae, TextEncoder(tokenizer, encoder, Cache()), captions, schedule, size, Cache())


def _part(base: Base, part: str) -> Any:
    """In fp32, however it is stored."""
    options: dict[str, Any] = {"variant": base.weights(part)[1], "use_safetensors": True, "local_files_only": True}
    kinds = {"unet": diffusers.UNet2DConditionModel, "vae": diffusers.AutoencoderKL}
    kind = kinds.get(part, transformers.CLIPTextModel)
    if part == "text_encoder":
        options["dtype"] = torch.float32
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
