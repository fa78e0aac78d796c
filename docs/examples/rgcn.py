"""R-GCN, with a weight matrix for each edge type, trained to predict the links of a knowledge graph."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc


class RGCN(nn.Module):
    def __init__(self, width: int, num_relations: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(num_relations, width, width) / width**0.5)
        self.root = nn.Linear(width, width)

    @vc.vertex
    def forward(self, v: Any, x: Tensor, edge_type: Tensor, count: Tensor) -> Tensor:
        return self.root(x[v]) + sum(x[e.src] @ self.weight[edge_type[e]] / count[e] for e in v.in_edges)


def count_alike(graph: vc.Graph, edge_type: Tensor) -> Tensor:
    """R-GCN's normalising constant: for each edge, how many of its type reach its destination."""
    pairs = edge_type.long() * graph.num_dst + graph.edge_index[1]
    _, group, sizes = pairs.unique(return_inverse=True, return_counts=True)
    return sizes[group].float()


class LinkPredictor(nn.Module):
    """An R-GCN encoder and a DistMult decoder."""

    def __init__(self, graph: vc.Graph, edge_type: Tensor, num_relations: int, width: int) -> None:
        super().__init__()
        self.graph, self.edge_type, self.count = graph, edge_type, count_alike(graph, edge_type)
        self.entity = nn.Parameter(torch.randn(graph.num_dst, width) / width**0.5)
        self.relation = nn.Parameter(torch.ones(num_relations, width))
        self.encoder = RGCN(width, num_relations)

    def forward(self, triples: Tensor) -> Tensor:
        """By how much each (head, tail, relation) outscores the same with a random tail."""
        head, tail, relation = triples
        h = self.encoder(self.graph, self.entity, self.edge_type, self.count)
        return (h[head] * self.relation[relation] * (h[tail] - h[torch.randint_like(tail, len(h))])).sum(-1)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="fb15k237.npz: edge_index, num_nodes, edge_type and edge_split")
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args(arguments)
    torch.manual_seed(0)

    with np.load(options.data) as data:
        triples = torch.from_numpy(np.vstack([data["edge_index"], data["edge_type"]])).long()
        train, valid = (triples[:, data["edge_split"] == split] for split in (0, 1))
        graph = vc.Graph(train[:2], data["num_nodes"].item())
    model = LinkPredictor(graph, train[2], num_relations=int(triples[2].max()) + 1, width=32)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(options.steps):
        loss = F.softplus(-model(train[:, torch.randint(graph.num_edges, [20_000])])).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")
    with torch.no_grad():
        print(f"{(model(valid) > 0).float().mean():.1%} of held-out links outscore a random one")


if __name__ == "__main__":
    main()
