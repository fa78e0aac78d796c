"""Modules that make each graph of a batch smaller."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import vicinal as vc
from vicinal._untraced import untraced
from vicinal.batches import Batch, make_readout, unchecked_batch
from vicinal.graph import Graph, _positions
from vicinal.nn._activation import find_activation
from vicinal.nn._groups import Groups, count_top, readout_for, top_vertices
from vicinal.nn._inputs import Edges, check_width, edge_tensor, one_side
from vicinal.nn._options import reset
from vicinal.nn.sage import GraphConv

# How far below its best score a graph's threshold lies when no score reaches `min_score`.
_TOLERANCE = 1e-7


class SAGPooling(torch.nn.Module):
    """Keeps the vertices that a GNN scores highest, scaled by their scores (Lee et al. 2019).

    Args:
        ratio: the share of each graph to keep, or from 1 up, the number of its vertices.
        GNN: is called with `(in_channels, 1, **kwargs)` to make the layer that scores.
        min_score: takes the place of `ratio` and `nonlinearity`. Scores are a softmax over each graph, which
            keeps those above this, or if there are none its best.
    """

    def __init__(
        self,
        in_channels: int,
        ratio: float | None = 0.5,
        GNN: Callable[..., torch.nn.Module] = GraphConv,
        min_score: float | None = None,
        multiplier: float = 1.0,
        nonlinearity: str | Callable[[Tensor], Tensor] = "tanh",
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if min_score is not None:
            if ratio not in (0.5, None) or nonlinearity != "tanh":
                raise ValueError("min_score takes the place of ratio and nonlinearity, so leave those out")
        elif ratio is None or not (0 < ratio < 1 or (ratio >= 1 and ratio % 1 == 0)):
            raise ValueError(f"ratio must be a share between 0 and 1 or a number of vertices, not {ratio}")
        self.in_channels = in_channels
        self.ratio, self.min_score, self.multiplier = ratio, min_score, multiplier
        self.gnn = GNN(in_channels, 1, **kwargs)
        self.select = _Projection(find_activation("nonlinearity", nonlinearity))

    def reset_parameters(self) -> None:
        reset(self.gnn, self.select)

    @vc.vertex
    def compete(self, graph: Any, logit: Tensor, min_score: float) -> Any:
        """Each vertex's score, and whether it stays."""
        scores = vc.softmax([logit[e] for e in graph.in_edges])
        best: Any = max(scores, default=0)
        threshold = (best - _TOLERANCE).clamp(max=min_score)
        return scores, [score > threshold for score in scores]

    @vc.vertex
    def scale(self, kept: Any, x: Tensor, score: Tensor) -> Any:
        return (
            self.multiplier * sum(x[u] * score[u] for u in kept.in_neighbors),
            sum(score[u] for u in kept.in_neighbors),
        )

    @untraced
    def forward(
        self,
        x: Tensor,
        g: Edges,
        edge_attr: Tensor | None = None,
        batch: Groups = None,
        attn: Tensor | None = None,
    ) -> tuple[Tensor, Any, Tensor | None, Tensor, Tensor, Tensor]:
        """What remains of `x`, `g`, `edge_attr` and `batch`, then the old ids and the scores of the vertices.

        `g` comes back as it was given: as a `Batch`, which needs no `batch`, a `Graph` or an `edge_index`.
        The GNN reads `attn` in place of `x`, if there is one.
        """
        x, graph = one_side(self, x, g)
        readout = _readout(x, graph, batch)
        edge_attr = None if edge_attr is None else edge_tensor("edge_attr", edge_attr, graph)
        if edge_attr is not None and edge_attr.shape[:1] != (graph.num_edges,):
            raise ValueError(
                f"edge_attr must have a row for each of the {graph.num_edges} edges, "
                f"not shape {list(edge_attr.shape)}"
            )
        features = x if attn is None else attn.unsqueeze(1) if attn.dim() == 1 else attn
        if self.in_channels > 0:
            check_width("x" if attn is None else "attn", features, self.in_channels)
        score, kept = self._choose(self.gnn(features, graph), readout)

        new_ids = torch.arange(len(kept), device=kept.device)
        x, score = self.scale(Graph(torch.stack([kept, new_ids]), (len(x), len(kept))), x, score)
        renamed = kept.new_full([graph.num_dst], -1).index_copy_(0, kept, new_ids).take(graph.edge_index)
        kept_edges = _positions((renamed[0] | renamed[1]) >= 0)
        edges = renamed.gather(1, kept_edges.expand(2, -1))
        edge_attr = None if edge_attr is None else edge_attr.index_select(0, kept_edges)
        owners = readout.edge_index[1].take(kept)

        pooled: Tensor | Graph = edges
        if isinstance(g, Batch):
            pooled = unchecked_batch(edges, make_readout(owners, g.num_graphs))
        elif isinstance(g, Graph):
            pooled = Graph(edges, len(kept))
        return x, pooled, edge_attr, owners, kept, score

    def _choose(self, logit: Tensor, readout: Graph) -> tuple[Tensor, Tensor]:
        """The scores of all vertices, and the ids of those that stay."""
        if logit.shape != (readout.num_src, 1):
            raise ValueError(f"GNN must give one number for each vertex, not shape {list(logit.shape)}")
        weight = self.select()
        logit = (logit * weight).squeeze(1)
        if self.min_score is not None:
            score, stays = self.compete(readout, logit, self.min_score)
            return score, _positions(stays)
        assert self.ratio is not None
        score = self.select.act(logit / weight.abs().view(1))
        k, share = (int(self.ratio), None) if self.ratio >= 1 else (None, self.ratio)
        return score, top_vertices(score, readout, count_top(readout, k, share, score.dtype))

    def extra_repr(self) -> str:
        rule = f"ratio={self.ratio}" if self.min_score is None else f"min_score={self.min_score}"
        return f"{self.in_channels}, {rule}, multiplier={self.multiplier}"


class _Projection(torch.nn.Module):
    """What PyG's `state_dict` has under `select`."""

    def __init__(self, act: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.act = act
        self.weight = torch.nn.Parameter(torch.empty(1, 1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.uniform_(self.weight, -1, 1)

    def forward(self) -> Tensor:
        """Pruning renews the weight when the module is called."""
        return self.weight


def _readout(x: Tensor, graph: Graph, batch: Groups) -> Graph:
    if not isinstance(graph, Batch):
        return readout_for(x, batch)
    if batch is not None:
        owners = batch.batch if isinstance(batch, Batch) else torch.as_tensor(batch, device=graph.device)
        if not torch.equal(owners, graph.batch):
            raise ValueError("g is a vc.Batch, and batch puts its vertices in other graphs")
    return graph.readout
