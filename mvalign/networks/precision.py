"""The precision in which a loaded denoiser computes, and what happens when its output is not finite."""

import logging
from contextlib import nullcontext
from typing import Any, Protocol, runtime_checkable

import torch
from torch import nn

from mvalign.devices import DTYPES, autocast
from mvalign.diffusion.tensors import each
from mvalign.errors import InputError
from mvalign.networks.protocol import Output

log = logging.getLogger(__name__)


@runtime_checkable
class CastsItself(Protocol):
    """A network too large to keep in fp32 while it computes in less. Any other runs under autocast."""

    dtype: torch.dtype

    def cast(self, dtype: torch.dtype) -> None: ...


class Guard:
    """Stands in for a network's `forward`. NaN would pass for "no pixel changed", so it never gets out."""

    def __init__(self, network: nn.Module, precision: str, name: str) -> None:
        self.network, self.forward, self.name = network, network.forward, name
        self.autocast = "fp32"
        if precision != "auto":
            self._compute_in(precision)

    @property
    def is_half(self) -> bool:
        if isinstance(self.network, CastsItself):
            return self.network.dtype != torch.float32
        return self.autocast != "fp32"

    def __call__(self, noisy: torch.Tensor, *arguments: Any, **keywords: Any) -> Output:
        with nullcontext() if self.autocast == "fp32" else autocast(noisy.device, self.autocast):
            output = each(torch.Tensor.float, self.forward(noisy, *arguments, **keywords))
        if all(tensor.isfinite().all() for tensor in (output.value, output.mask) if tensor is not None):
            return output
        if not self.is_half:
            raise InputError(f"The output of {self.name} is not finite. Its weights are damaged.")
        log.warning("%s overflows in half precision, and goes on in fp32. --precision fp32 starts there.", self.name)
        self._compute_in("fp32")
        return self(noisy, *arguments, **keywords)

    def _compute_in(self, precision: str) -> None:
        if isinstance(self.network, CastsItself):
            self.network.cast(DTYPES[precision])
        else:
            self.autocast = precision
