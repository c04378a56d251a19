"""Muon for the hidden matrices and AdamW for the rest, as one optimiser. torch's own Muon refuses convolutions."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from mvalign.config import OptimizerConfig

MOMENTUM = 0.95
EMBEDDING_BOOST = 5


class Muon(torch.optim.AdamW):
    def __init__(self, network: nn.Module, config: OptimizerConfig) -> None:
        kinds = defaultdict(list)
        for name, parameter in network.named_parameters():
            if name.endswith("embedding"):
                kinds["embedding"].append(parameter)
            elif parameter.ndim > 1 and "head" not in name.split("."):
                kinds["matrix"].append(parameter)
            else:
                kinds["other"].append(parameter)
        groups = [
            {"params": kinds["matrix"], "lr": config.matrix_lr, "weight_decay": config.weight_decay},
            {"params": kinds["embedding"], "lr": config.lr * EMBEDDING_BOOST},
            {"params": kinds["other"], "lr": config.lr},
        ]
        super().__init__(groups, betas=(0.9, 0.99), weight_decay=0, foreach=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape[matrix.shape].append(matrix)
        for matrices in by_shape.values():
            directions = torch.stack([self._direction(matrix).movedim(1, -1) for matrix in matrices])
            updates = orthogonalised(directions.flatten(2)).reshape(directions.shape).movedim(-1, 2)
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
                matrix.grad = None  # So AdamW passes it over.
        super().step()

    def _direction(self, matrix: Any) -> Tensor:
        """The gradient with Nesterov's momentum."""
        velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
        return matrix.grad.lerp(velocity.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each with its singular values pushed towards 1, by Jordan's quintic Newton-Schulz iteration."""
    _, rows, columns = matrices.shape
    if rows > columns:
        return orthogonalised(matrices.mT).mT * (rows / columns) ** 0.5
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
