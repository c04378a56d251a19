"""Where the networks run."""

import logging
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import psutil
import torch

from mvalign.config import PRECISIONS
from mvalign.errors import InputError, unknown

log = logging.getLogger(__name__)

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_NO_MEMORY = re.compile("out of memory|ALLOC_FAILED|can't allocate memory|not enough memory")
"""Only CUDA's allocator has an error of its own. The driver, cuBLAS, MPS and the processor's allocator say these."""


class OutOfMemoryError(InputError, torch.OutOfMemoryError):
    """Torch's error, with advice."""


def choose_device(asked: str | torch.device | None) -> torch.device:
    """The device of this name, once it has computed something; by default the best."""
    if asked in (None, "", "auto"):
        return best_device()
    try:
        device = torch.device(str(asked))
    except RuntimeError:
        raise unknown("device", asked, ("auto", "cpu", "cuda", "cuda:1", "mps")) from None
    if trouble := _trouble_with(device):
        raise InputError(f"Cannot use {device}: {trouble}. --device cpu does without.")
    return device


def best_device() -> torch.device:
    """CUDA or Apple's MPS when present and working, and else the processor."""
    for device in torch.device("cuda"), torch.device("mps"):
        if not _is_present(device):
            continue
        trouble = _trouble_with(device)
        if not trouble:
            return device
        _note(f"Running on the processor, not on {device}: {trouble}. --device cpu asks for that.")
    return torch.device("cpu")


def training_device(asked: str = "auto") -> torch.device:
    """As asked, or else as the launcher was told, or else the best. Each of several processes takes its own GPU."""
    if asked == "auto" and os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1"):
        return torch.device("cpu")
    if "LOCAL_RANK" in os.environ and asked != "cpu" and torch.cuda.is_available():
        if asked not in ("auto", "cuda"):
            raise InputError(f"The launcher gives each process its GPU. Drop --device {asked}, and use its --gpu_ids.")
        return choose_device(f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}")
    return choose_device(asked)


def process_count() -> int:
    """How many the launcher started."""
    return int(os.environ.get("WORLD_SIZE", 1))


def _is_present(device: torch.device) -> bool:
    if device.type == "cuda":
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        return torch.cuda.is_available() or bool(shutil.which("nvidia-smi") and not hidden)
    return torch.backends.mps.is_available()


def _trouble_with(device: torch.device) -> str | None:
    """Why torch cannot compute there."""
    if device.type == "cuda" and not torch.cuda.is_available():
        if torch.backends.cuda.is_built():
            return "torch finds no CUDA GPU, or the driver is too old for it"
        return "this torch is the CPU build. Install a CUDA build, as https://pytorch.org/get-started/locally shows"
    if device.type == "mps" and not torch.backends.mps.is_available():
        return "torch finds no Apple GPU"
    try:
        (torch.ones(2, 2, device=device) + 1).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:  # The last two for a kind that this build lacks.
        return str(error).splitlines()[0][:200].rstrip(".")
    return None


@cache
def _note(text: str) -> None:
    """Once a process."""
    log.warning("%s", text)


def check_precision(device: torch.device, asked: str) -> None:
    if asked not in PRECISIONS:
        raise unknown("precision", asked, PRECISIONS)
    if asked == "bf16" and device.type == "cuda" and not has_fast_bf16(device):
        raise InputError("This GPU does not compute in bf16. Use --precision fp16 or fp32.")


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Running out of memory is an `OutOfMemoryError` that ends in `advice`. The outermost advice wins."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or _NO_MEMORY.search(str(error)):
            raise OutOfMemoryError(f"The device ran out of memory. {advice}") from None
        raise


def free_memory(device: torch.device) -> float:
    """GiB."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] / 2**30
    return psutil.virtual_memory().available / 2**30


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16; emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def precision_on(device: torch.device, asked: str) -> str:
    """fp32, bf16 or fp16: as asked; for `auto`, as the launcher was told, or else the quickest on the device."""
    if asked == "auto":
        asked = os.environ.get("ACCELERATE_MIXED_PRECISION", "")
    if asked in DTYPES:
        return asked
    if has_fast_bf16(device):
        return "bf16"
    return "fp16" if device.type == "cuda" else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    if precision == "fp32":
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, DTYPES[precision])


def matmul_tflops(device: torch.device, precision: str) -> float:
    side = 512 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(DTYPES[precision])
    return 2 * side**3 / 1e12 / quickest(lambda: (matrix @ matrix)[0, 0].item())


def quickest(work: Callable[[], float]) -> float:
    """Seconds, of the best of four runs."""
    best = math.inf
    for _ in range(4):
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
    return best
