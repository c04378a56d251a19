"""Loading a checkpoint's parts, with our errors in place of the libraries'."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import diffusers
import torch
from safetensors import SafetensorError
from torch import nn

from mvalign.diffusion.schedule import Schedule
from mvalign.errors import InputError
from mvalign.pretrained.base import Base


def load_part(base: Base, part: str, kind: Any) -> Any:
    """As this class of diffusers or transformers, in fp32 however it is stored."""
    files, variant = base.weights(part)
    library = kind.__module__.partition(".")[0]
    options: dict[str, Any] = {"variant": variant, "use_safetensors": True, "local_files_only": True}
    if library == "transformers":
        options["dtype"] = torch.float32
    with reported(base, part, library):
        model, found = kind.from_pretrained(files[0].parent, output_loading_info=True, **options)
        if found["missing_keys"]:  # Both libraries would make them up.
            raise ValueError(f"its weights lack {sorted(found['missing_keys'])[0]}")
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0  # It would draw from a generator that no checkpoint holds.
    return model


def load_schedule(base: Base) -> Schedule:
    with reported(base, "scheduler"):
        schedule = Schedule.from_scheduler(diffusers.DDPMScheduler(**base.layout.noise))
    if schedule.prediction == "noise" and schedule.levels.min() <= 0:
        raise InputError(
            f"{base.name} predicts noise, yet its schedule ends in noise alone. Is it a v-prediction model?"
        )
    return schedule


def channels_last(network: nn.Module) -> None:
    for layer in network.modules():
        # The strides of a 1 x 1 kernel are ambiguous, and DDP would warn of them at length.
        if isinstance(layer, nn.Conv2d) and layer.kernel_size != (1, 1):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)


@contextmanager
def reported(base: Base, part: str, library: str = "diffusers") -> Iterator[None]:
    """Without the library's progress bars, warnings and tracebacks."""
    logging = importlib.import_module(f"{library}.utils.logging")
    with ExitStack() as stack:
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except (OSError, ValueError, RuntimeError, TypeError, KeyError, IndexError, SafetensorError) as error:
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
            raise InputError(f"The {part} of {base.name} is damaged or does not fit its config ({reason}).") from None
