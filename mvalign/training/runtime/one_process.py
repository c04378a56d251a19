"""Training on one device without accelerate, whose state is global and may be a caller's own."""

from typing import Any

import torch
from torch import Tensor

from mvalign.devices import autocast, has_fast_bf16


class OneProcess:
    """What the loop uses of an `Accelerator`."""

    num_processes, process_index, is_main_process, scaler = 1, 0, True, None
    backward = staticmethod(Tensor.backward)
    clip_grad_norm_ = staticmethod(torch.nn.utils.clip_grad_norm_)

    def __init__(self, device: torch.device) -> None:
        self.device, self.precision = device, "bf16" if has_fast_bf16(device) else "fp32"

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.precision)

    def prepare(self, network: Any, optimizer: Any) -> tuple[Any, Any]:
        return self.autocast()(network), optimizer

    def reduce(self, tensor: Tensor, _how: str) -> Tensor:
        return tensor

    def unwrap_model(self, *_: object, **__: object) -> None:
        pass

    def free_memory(self) -> None:
        pass
