"""Trains an R-GCN with a DistMult decoder to complete a knowledge graph, and ranks the held-out facts."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc
from vicinal.demo.npz import read_arrays

TRAIN, TEST = 0, 2  # in edge_split


class LinkPredictor(nn.Module):
    def __init__(self, num_entities: int, num_relations: int, width: int = 64) -> None:
        super().__init__()
        self.entity = nn.Parameter(torch.randn(num_entities, width) / width**0.5)
        self.relation = nn.Parameter(torch.randn(num_relations, width))
        self.conv = vc.nn.RGCNConv(width, width, num_relations, num_bases=8)

    def encode(self, graph: vc.Graph, relation: Tensor) -> Tensor:
        return self.entity + self.conv(self.entity, graph, relation)

    @vc.edge
    def score(self, e: Any, h: Tensor, relation: Tensor) -> Tensor:
        """DistMult: how plausible each edge is as a fact. No row is stored for an edge."""
        return (h[e.src] * self.relation[relation[e]] * h[e.dst]).sum()


def with_inverses(facts: Tensor, num_relations: int) -> Tensor:
    """Adds (tail, head, r⁻¹) for each column (head, tail, r), so that every question asks for a tail."""
    head, tail, relation = facts
    return torch.cat([facts, torch.stack([tail, head, relation + num_relations])], 1)


def contrast(model: LinkPredictor, h: Tensor, facts: Tensor, num_rivals: int = 32) -> Tensor:
    """The loss in picking each fact's tail from among random entities."""
    head, tail, relation = facts.unsqueeze(2).expand(-1, -1, 1 + num_rivals).clone()
    tail[:, 1:].random_(len(h))
    candidates = vc.Graph(torch.stack([head, tail]).flatten(1), len(h))
    scores = model.score(candidates, h, relation.flatten()).view_as(tail)
    return -scores.log_softmax(1)[:, 0].mean()


def filtered_ranks(model: LinkPredictor, h: Tensor, queries: Tensor, known: Tensor) -> Tensor:
    """The rank of each query's tail among the entities that no `known` fact makes an answer too."""
    questions, order = (known[2] * len(h) + known[0]).sort()
    answers, ranks = known[1, order], []
    for head, tail, relation in queries.split(512, dim=1):
        scores = (h[head] * model.relation[relation]) @ h.T
        own = scores.gather(1, tail.unsqueeze(1))
        # The known answers to a question are one range of the sorted facts.
        asked = relation * len(h) + head
        starts = torch.searchsorted(questions, asked)
        counts = torch.searchsorted(questions, asked, right=True) - starts
        rows = torch.repeat_interleave(counts)
        places = torch.arange(len(rows), device=h.device) + (starts + counts - counts.cumsum(0))[rows]
        scores[rows, answers[places]] = -torch.inf
        ranks.append(1 + scores.shape[1] - (scores < own).sum(1))  # ties and NaN count against the model
    return torch.cat(ranks)


def main(arguments: Sequence[str] | None = None) -> float:
    """Returns the filtered mean reciprocal rank of the test facts, over heads and tails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="fb15k237.npz: edge_index, num_nodes, edge_type, edge_split")
    parser.add_argument("--steps", type=int, default=250)
    parser.add_argument("--facts", type=int, default=30_000, help="to learn from in each step")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)

    arrays = read_arrays(options.data, required=["edge_index", "num_nodes", "edge_type", "edge_split"])
    edges, kinds, split = (
        torch.from_numpy(arrays[name]).long().to(options.device)
        for name in ("edge_index", "edge_type", "edge_split")
    )
    num_entities, num_relations = int(arrays["num_nodes"]), int(kinds.max()) + 1
    facts, split = with_inverses(torch.vstack([edges, kinds]), num_relations), split.repeat(2)
    train = facts[:, split == TRAIN]
    graph = vc.Graph(train[:2], num_entities)
    model = LinkPredictor(num_entities, 2 * num_relations).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for step in range(options.steps):
        h = F.dropout(model.encode(graph, train[2]), 0.2)
        loss = contrast(model, h, train[:, torch.randint(train.shape[1], [options.facts], device=h.device)])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    with torch.no_grad():
        ranks = filtered_ranks(model, model.encode(graph, train[2]), facts[:, split == TEST], facts)
    mrr = ranks.reciprocal().mean().item()
    print(f"filtered test MRR {mrr:.3f}, hits@10 {(ranks <= 10).float().mean():.3f}")
    return mrr


if __name__ == "__main__":
    main()
