"""Conditioners: a state or a prompt to tensors. Those that read captions are in `stable/text.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from mvalign.causal import CausalModel
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion.tensors import Tree


class Conditioner(ABC):
    captions: Callable[[Prompt], str] | None = None
    """How it words a prompt, if it reads text."""

    @abstractmethod
    def __call__(self, prompts: Sequence[Prompt]) -> Tree:
        """Tensors that lead with the batch."""


class Variables(Conditioner):
    """(batch, variables): the categories' codes, and then the numbers with their range as -1 to 1.

    A withheld category is -1, and a withheld number NaN.
    """

    def __init__(self, causal: CausalModel) -> None:
        self.causal = causal

    def __call__(self, prompts: Sequence[Prompt]) -> Tensor:
        causal = self.causal
        codes = np.stack([causal.encode(prompt.state) for prompt in prompts])
        columns = [codes[:, causal.columns[name]] for name in causal.categories]
        columns += [number.scaled(codes[:, causal.columns[name]]) for name, number in causal.numbers.items()]
        return torch.from_numpy(np.stack(columns, 1)).float()


class EstimatedVariables(Variables):
    """With a last column that says whether the numbers were read from the picture."""

    def __call__(self, prompts: Sequence[Prompt]) -> Tensor:
        estimated = torch.tensor([[float(prompt.estimated)] for prompt in prompts])
        return torch.cat([super().__call__(prompts), estimated], 1)
