"""A graph transformer: multi-head attention in which an edge's features add to its key and its value."""

import math
from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc


class GraphTransformer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.key, self.query, self.value, self.edge, self.skip = (
            nn.Linear(width, width, bias=False) for _ in range(5)
        )

    @vc.vertex
    def forward(self, v: Any, x: Tensor, edge_attr: Tensor) -> Tensor:
        query = self.query(x[v]).view(self.heads, -1)
        keys = [(self.key(x[e.src]) + self.edge(edge_attr[e])).view(self.heads, -1) for e in v.in_edges]
        values = [(self.value(x[e.src]) + self.edge(edge_attr[e])).view(self.heads, -1) for e in v.in_edges]
        alpha = vc.softmax([(query * key).sum(-1) / math.sqrt(query.shape[-1]) for key in keys])
        return self.skip(x[v]) + sum(a.unsqueeze(-1) * value for a, value in zip(alpha, values)).flatten()


if __name__ == "__main__":
    graph = vc.Graph(torch.randint(100, [2, 800]), 100)
    print(GraphTransformer(32, heads=4)(graph, torch.randn(100, 32), torch.randn(800, 32)).shape)
