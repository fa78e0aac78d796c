"""NBFNet: one Bellman-Ford step with DistMult messages, for a batch of B queries at once."""

from typing import Any

import torch
from torch import Tensor

import vicinal as vc


@vc.vertex
def bellman_ford_step(v: Any, h: Tensor, boundary: Tensor, relation: Tensor, edge_type: Tensor) -> Tensor:
    """`h` and `boundary` are [N, B, D]. `relation` is [R, B, D]: each relation as each query sees it."""
    return boundary[v] + sum(h[e.src] * relation[edge_type[e]] for e in v.in_edges)


if __name__ == "__main__":
    graph, edge_type = vc.Graph(torch.randint(100, [2, 800]), 100), torch.randint(10, [800])
    boundary = torch.zeros(100, 4, 32)
    boundary[[3, 14, 15, 92], range(4)] = torch.randn(4, 32)  # each query starts at its head entity
    h = boundary
    for _ in range(3):
        h = bellman_ford_step(graph, h, boundary, torch.randn(10, 4, 32), edge_type)
    print(h.shape)
