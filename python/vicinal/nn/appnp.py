"""Propagation by personalised PageRank: Gasteiger, Bojchevski and Günnemann, 2019."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from vicinal.nn import _options
from vicinal.nn._adjacency import Adjacency, adjacency, restart, with_edge_weights
from vicinal.nn._inputs import Edges, one_side, vertices_last
from vicinal.nn._memo import Memo


class APPNP(nn.Module):
    """`K` steps of `h = (1 − alpha) Â h + alpha x`, from `h = x`. It has no parameters."""

    def __init__(
        self,
        K: int,
        alpha: float,
        dropout: float = 0.0,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        self.K, self.alpha = _options.check_count("K", K, least=0), alpha
        self.dropout = _options.check_probability("dropout", dropout)
        self.cached, self.normalize = cached, normalize
        self.add_self_loops = _options.check_self_loops(self, add_self_loops, normalize)
        self._memo = Memo(cached)

    def reset_parameters(self) -> None:
        self._memo.clear()

    def forward(self, x: Tensor, g: Edges, edge_weight: Tensor | None = None) -> Tensor:
        x, graph = one_side(self, x, g, batched=True)
        loop = 1.0 if self.add_self_loops else None
        a = adjacency(graph, edge_weight, x, normalize=self.normalize, loop=loop, memo=self._memo)
        drops = self.training and self.dropout > 0
        if drops:
            a = with_edge_weights(graph, a, x)
        h = x
        for _ in range(self.K):
            if drops:  # as in PyG, an edge that one step has dropped stays out of the later ones
                a = Adjacency(*(None if part is None else F.dropout(part, self.dropout) for part in a))
            h = restart(graph, a, h, x, self.alpha)
        return vertices_last(h)
