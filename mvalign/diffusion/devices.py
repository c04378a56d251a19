"""Where the networks run."""

import os

import torch


def best_device() -> torch.device:
    """CUDA or Apple's MPS when present, and else the processor."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def training_device() -> torch.device:
    """The best, unless the launcher was told to use the processor."""
    return torch.device("cpu") if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1") else best_device()


def free_memory(device: torch.device) -> float:
    """GiB."""
    import psutil

    return (torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available) / 2**30


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16; emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def precision_on(device: torch.device, asked: str) -> str:
    """fp32, bf16 or fp16: as asked; for `auto`, as the launcher was told, or else the quickest on the device."""
    asked = os.environ.get("ACCELERATE_MIXED_PRECISION", "") if asked == "auto" else asked
    if asked in ("fp32", "bf16", "fp16"):
        return asked
    return "bf16" if has_fast_bf16(device) else "fp16" if device.type == "cuda" else "fp32"
