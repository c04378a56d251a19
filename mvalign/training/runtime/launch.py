"""What the launcher and the machine offer: processes, a device and its precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import patch_environment

from mvalign.config import SharedConfig
from mvalign.devices import check_precision, memory_advice, precision_on, training_device
from mvalign.errors import InputError

PATIENCE = timedelta(hours=3)
"""The other processes wait this long while the first downloads, fills a cache or saves."""
SHORT_OF_MEMORY = (
    "Try a smaller batch with more accumulation, stable.checkpointing=true, stable.lora_rank=16, "
    "or a lower data.resolution. --dry-run estimates what each needs."
)


@contextmanager
def launched(config: SharedConfig) -> Iterator[Accelerator]:
    device = training_device(config.device)
    precision = precision_on(device, config.precision)
    if precision == "fp16" and device.type == "cpu":
        raise InputError("precision=fp16 needs a GPU. On a processor, use bf16 or fp32.")
    check_precision(device, precision)
    for plugin in "DEEPSPEED", "FSDP", "MEGATRON_LM":
        if os.environ.get(f"ACCELERATE_USE_{plugin}", "").lower() == "true":
            raise InputError(f"Training runs on one device or with DDP, not {plugin}. Change `accelerate config`.")
    if os.environ.get("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "1") != "1":
        raise InputError("Give accumulation=N to the script, and no gradient accumulation to `accelerate launch`.")
    # Processes may make different numbers of passes (only one inverts a pair), so a pass must not communicate.
    handlers = [DistributedDataParallelKwargs(broadcast_buffers=False), InitProcessGroupKwargs(timeout=PATIENCE)]
    mixed = "no" if precision == "fp32" else precision
    joined = torch.distributed.is_available() and torch.distributed.is_initialized()
    place = {}
    if device.type == "cuda" and device.index is not None and "LOCAL_RANK" not in os.environ:
        place["accelerate_torch_device"] = str(device)
    had_tf32 = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = True  # torch has it on for convolutions already.
    try:
        with memory_advice(SHORT_OF_MEMORY):
            with patch_environment(**place):
                accelerator = Accelerator(mixed_precision=mixed, cpu=device.type == "cpu", kwargs_handlers=handlers)
            if accelerator.num_processes != int(os.environ.get("WORLD_SIZE", accelerator.num_processes)):
                raise InputError(
                    "The processes did not find one another. Start them with `accelerate launch --multi_gpu`."
                )
            yield accelerator
        if not joined and accelerator.num_processes > 1:
            accelerator.state.destroy_process_group()
    finally:
        torch.backends.cuda.matmul.allow_tf32 = had_tf32
        AcceleratorState._reset_state(True)  # Or the next run in this process could not choose its own precision.
