"""Where the networks run."""

import math
import os
import time
from collections.abc import Callable

import torch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def best_device() -> torch.device:
    """CUDA or Apple's MPS when present, and else the processor."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def training_device() -> torch.device:
    """The best, unless the launcher was told to use the processor."""
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1"):
        return torch.device("cpu")
    return best_device()


def free_memory(device: torch.device) -> float:
    """GiB."""
    import psutil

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
