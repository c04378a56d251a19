"""Where the networks run."""

import torch


def best_device() -> torch.device:
    """CUDA or Apple's MPS when present, and else the processor."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16; emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def precision_on(device: torch.device, asked: str) -> str:
    """fp32, bf16 or fp16: what was asked for, or for `auto` the quickest that the device has."""
    if asked != "auto":
        return asked
    return "bf16" if has_fast_bf16(device) else "fp16" if device.type == "cuda" else "fp32"
