"""A MeshGraphNet block: an MLP updates each edge, and another each vertex from its new edges."""

from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc


def mlp(in_width: int, width: int, activation: type[nn.Module]) -> nn.Module:
    hidden = [nn.Linear(in_width, width), activation(), nn.Linear(width, width), activation()]
    return nn.Sequential(*hidden, nn.Linear(width, width), nn.LayerNorm(width))


class MeshGraphNetBlock(nn.Module):
    def __init__(self, width: int, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__()
        self.edge_mlp = mlp(3 * width, width, activation)
        self.vertex_mlp = mlp(2 * width, width, activation)

    @vc.vertex
    def forward(self, v: Any, h: Tensor, state: Tensor) -> tuple[Tensor, list[Tensor]]:
        messages = [self.edge_mlp(torch.cat([state[e], h[e.src], h[v]])) for e in v.in_edges]
        return (
            h[v] + self.vertex_mlp(torch.cat([h[v], sum(messages)])),
            [state[e] + message for e, message in zip(v.in_edges, messages)],
        )


if __name__ == "__main__":
    graph = vc.Graph(torch.randint(100, [2, 800]), 100)
    h, state = MeshGraphNetBlock(32)(graph, torch.randn(100, 32), torch.randn(800, 32))
    print(h.shape, state.shape)
