"""DeeperGCN: a softmax over the neighbours in each channel, which a learned temperature sharpens."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc


class DeeperGCN(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.beta = nn.Parameter(torch.ones(1))  # the inverse temperature: a mean at 0, a maximum when large
        self.update = nn.Linear(width, width, bias=False)

    @vc.vertex
    def forward(self, v: Any, x: Tensor) -> Tensor:
        messages = [F.relu(x[u]) + 1e-7 for u in v.in_neighbors]
        weights = vc.softmax([self.beta * m for m in messages])
        return self.update(x[v] + sum(w * m for w, m in zip(weights, messages)))


if __name__ == "__main__":
    graph = vc.Graph(torch.randint(100, [2, 800]), 100)
    print(DeeperGCN(32)(graph, torch.randn(100, 32)).shape)
