"""GatedGCN: edge states gate the neighbours. One kernel updates both vertices and edges."""

from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc


class GatedGCN(nn.Module):
    def __init__(self, width: int, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__()
        self.A, self.B, self.C, self.U, self.V = (nn.Linear(width, width) for _ in range(5))
        # Batch statistics would span the graph, and a kernel sees one vertex, so these are layer norms.
        self.finish_vertex = nn.Sequential(nn.LayerNorm(width), activation())
        self.finish_edge = nn.Sequential(nn.LayerNorm(width), activation())

    @vc.vertex
    def forward(self, v: Any, h: Tensor, state: Tensor) -> tuple[Tensor, list[Tensor]]:
        scores = [self.A(h[v]) + self.B(h[e.src]) + self.C(state[e]) for e in v.in_edges]
        gates = [torch.sigmoid(score) for score in scores]
        gathered = sum(gate * self.V(h[u]) for gate, u in zip(gates, v.in_neighbors)) / (sum(gates) + 1e-6)
        return (
            h[v] + self.finish_vertex(self.U(h[v]) + gathered),
            [state[e] + self.finish_edge(score) for e, score in zip(v.in_edges, scores)],
        )


if __name__ == "__main__":
    graph = vc.Graph(torch.randint(100, [2, 800]), 100)
    h, state = GatedGCN(32)(graph, torch.randn(100, 32), torch.randn(800, 32))
    print(h.shape, state.shape)
