"""Muon for the hidden matrices and AdamW for the rest, as one optimiser. torch's own Muon refuses convolutions."""

from collections import defaultdict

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
        for matrix in group["params"]:
            if matrix.grad is not None:
                velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
                direction = matrix.grad.lerp(velocity.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM).movedim(1, -1)
                update = orthogonalised(direction.flatten(1)).reshape(direction.shape).movedim(-1, 1)
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
                matrix.grad = None  # So AdamW passes it over.
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values pushed towards 1, by Jordan's quintic Newton-Schulz iteration."""
    rows, columns = matrix.shape
    x = matrix / (matrix.norm() + 1e-12)
    if rows > columns:
        x = x.T
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    if rows > columns:
        return x.T * (rows / columns) ** 0.5
    return x
