"""Which operations Apple's MPS could not run, by torch's own table of kernels. It needs no Mac."""

from functools import cache
from importlib import resources

import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

CHOSEN_BY_DEVICE = ("_scaled_dot_product_flash_attention_for_cpu", "mkldnn", "_slow_conv", "thnn_conv")
"""What torch picks for the processor alone."""


@cache
def table():
    source = resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = yaml.load(source.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return {entry["func"].partition("(")[0]: entry for entry in entries}


def has_kernel(name):
    # logspace has a kernel for every device, which only calls its variant that has not.
    entry = table().get("logspace.out" if name == "logspace" else name)
    if entry is None or name.startswith(CHOSEN_BY_DEVICE):
        return True
    devices = {device.strip() for listed in entry.get("dispatch", ()) for device in listed.split(",")}
    if "MPS" in devices or any(device.startswith("Composite") for device in devices):
        return True
    if "structured_delegate" in entry:
        return has_kernel(entry["structured_delegate"])
    return not devices and "ufunc_inner_loop" not in entry


class Trace(TorchDispatchMode):
    """Records every operation. What derives from a network's weights counts as on the device, until `.cpu()`."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.operations, self.doubles, self.on_device = set(), set(), WeakIdKeyDictionary()

        def to_the_processor(tensor):
            copy = tensor.clone()
            self.on_device.pop(copy, None)
            return copy

        monkeypatch.setattr(torch.Tensor, "cpu", to_the_processor)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.name().removeprefix("aten::")
        result = operation(*args, **kwargs)
        self.operations.add(name)
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if any(isinstance(tensor, torch.nn.Parameter) or tensor in self.on_device for tensor in inputs):
            for tensor in filter(torch.is_tensor, tree_leaves(result)):
                self.on_device[tensor] = True
                if tensor.dtype == torch.float64:
                    self.doubles.add(name)
        return result

    def faults(self):
        missing = {f"no kernel for {name}" for name in self.operations if not has_kernel(name)}
        return missing | {f"float64 from {name}" for name in self.doubles}
