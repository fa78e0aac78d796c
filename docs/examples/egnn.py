"""EGNN: updates features and positions, equivariantly to rotations and shifts."""

from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc


def mlp(in_width: int, width: int, out_width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(in_width, width), nn.SiLU(), nn.Linear(width, out_width))


class EGNN(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.phi_e = nn.Sequential(mlp(2 * width + 1, width, width), nn.SiLU())
        self.phi_x = mlp(width, width, 1)
        self.phi_h = mlp(2 * width, width, width)

    @vc.vertex
    def forward(self, v: Any, h: Tensor, pos: Tensor) -> tuple[Tensor, Tensor]:
        messages = [
            self.phi_e(torch.cat([h[v], h[u], (pos[v] - pos[u]).square().sum(-1, keepdim=True)]))
            for u in v.in_neighbors
        ]
        shift = vc.mean((pos[v] - pos[u]) * self.phi_x(m) for u, m in zip(v.in_neighbors, messages))
        return h[v] + self.phi_h(torch.cat([h[v], sum(messages)])), pos[v] + shift


if __name__ == "__main__":
    graph = vc.Graph(torch.randint(100, [2, 800]), 100)
    h, pos = EGNN(32)(graph, torch.randn(100, 32), torch.randn(100, 3))
    print(h.shape, pos.shape)
