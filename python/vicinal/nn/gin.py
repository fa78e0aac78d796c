"""Graph isomorphism networks: Xu and others, 2019, and with edge features Hu and others, 2020."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._dense import defer_product, through
from vicinal.nn._inputs import (
    Edges,
    Features,
    Size,
    check_input,
    check_width,
    edge_rows,
    sides,
    vertices_last,
)
from vicinal.nn._options import aggregate


class _Isomorphism(torch.nn.Module):
    eps: Tensor

    def __init__(
        self, nn: Callable[[Tensor], Tensor], eps: float, train_eps: bool, aggr: str, options: dict[str, Any]
    ) -> None:
        super().__init__()
        _options.refuse_options(self, options)
        self.nn, self.initial_eps = nn, eps
        self.aggr = _options.check_aggregation(self, aggr)
        self.eps = (torch.nn.Parameter if train_eps else torch.nn.Buffer)(torch.empty(1))

    def reset_parameters(self) -> None:
        _options.reset(*self.children())
        torch.nn.init.constant_(self.eps, self.initial_eps)

    def _sides(self, x: Features, g: Edges, size: Size) -> tuple[Tensor, Tensor | None, vc.Graph]:
        x_src, x_dst, graph = sides(x, g, size, batched=True)
        if x_dst is not None:
            check_width("x[1]", x_dst, x_src.shape[-1])
        if width := _input_width(self.nn):
            check_width("x", x_src, width)
        return x_src, x_dst, graph

    def _combine(self, v: Any, messages: Any, x_dst: Tensor | None) -> Any:
        pooled = aggregate(self.aggr, messages)
        return pooled if x_dst is None else pooled + (1 + self.eps) * x_dst[v]


class GINConv(_Isomorphism):
    """`nn((1 + ε) x[v] + Σ x[u])`."""

    def __init__(
        self,
        nn: Callable[[Tensor], Tensor],
        eps: float = 0.0,
        train_eps: bool = False,
        *,
        aggr: str = "add",
        **kwargs: Any,
    ) -> None:
        super().__init__(nn, eps, train_eps, aggr, kwargs)
        self.reset_parameters()

    def forward(self, x: Features, g: Edges, size: Size = None) -> Tensor:
        x_src, x_dst, graph = self._sides(x, g, size)
        return self.nn(vertices_last(self._pool(graph, x_src, x_dst)))

    @vc.vertex
    def _pool(self, v: Any, x_src: Tensor, x_dst: Tensor | None) -> Any:
        return self._combine(v, [x_src[u] for u in v.in_neighbors], x_dst)


class GINEConv(_Isomorphism):
    """`nn((1 + ε) x[v] + Σ relu(x[u] + edge_attr[e]))`. With `edge_dim`, edge features go through `lin`."""

    def __init__(
        self,
        nn: Callable[[Tensor], Tensor],
        eps: float = 0.0,
        train_eps: bool = False,
        edge_dim: int | None = None,
        *,
        aggr: str = "add",
        **kwargs: Any,
    ) -> None:
        super().__init__(nn, eps, train_eps, aggr, kwargs)
        self.lin = None
        if edge_dim is not None:
            if not (width := _input_width(nn)):
                raise ValueError("with edge_dim, nn or its first layer must have in_features or in_channels")
            self.lin = _options.linear(edge_dim, width)
        self.reset_parameters()

    def forward(self, x: Features, g: Edges, edge_attr: Tensor, size: Size = None) -> Tensor:
        x_src, x_dst, graph = self._sides(x, g, size)
        edge_attr = edge_rows("edge_attr", edge_attr, graph)
        if self.lin is None:
            check_width("without edge_dim, edge_attr", edge_attr, x_src.shape[-1])
        check_input("edge_attr", edge_attr, self.lin)
        return self.nn(vertices_last(self._pool(graph, x_src, x_dst, *defer_product(self.lin, edge_attr))))

    @vc.vertex
    def _pool(self, v: Any, x_src: Tensor, x_dst: Tensor | None, edge_attr: Tensor, lin: Any) -> Any:
        edges = [through(lin, edge_attr[e]) for e in v.in_edges]
        return self._combine(v, [(x_src[u] + edge).relu() for u, edge in zip(v.in_neighbors, edges)], x_dst)


def _input_width(network: object) -> int | None:
    """If the network says what it is."""
    if isinstance(network, torch.nn.Sequential):
        return _input_width(next(iter(network), None))
    width = getattr(network, "in_features", None) or getattr(network, "in_channels", None)
    return width if isinstance(width, int) and width > 0 else None
