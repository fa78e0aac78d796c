"""Residual gated graph convolution (Bresson and Laurent 2017)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._activation import is_elementwise
from vicinal.nn._dense import is_plain, refuse_hooks
from vicinal.nn._inputs import Edges, Features, both_sides, check_input, check_width, edge_features
from vicinal.nn._networks import divide, on_row
from vicinal.nn._options import Channels, aggregate, finish, pair

_SIGMOID = nn.Sigmoid()


class ResGatedGraphConv(nn.Module):
    """`lin_skip(x[v]) + aggr(act(lin_key(x[v]) + lin_query(x[u])) * lin_value(x[u])) + bias`.

    Called `layer(x, g, edge_attr=None)`. With `edge_dim`, an edge's features are appended to the input of its
    key, query and value. `act` is compiled if it is known to keep the edges' rows apart, and otherwise runs
    in PyTorch.
    """

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        act: Callable[[Tensor], Tensor] = _SIGMOID,
        edge_dim: int | None = None,
        root_weight: bool = True,
        bias: bool = True,
        *,
        aggr: str = "add",
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        src_width, dst_width = pair(in_channels)
        if not callable(act):
            raise TypeError(f"act must be a function or a module, not {act!r}")
        if edge_dim is not None and min(src_width, dst_width, edge_dim) < 1:
            raise ValueError("ResGatedGraphConv with edge_dim does not support widths of -1: give them")
        self.in_channels, self.out_channels, self.edge_dim = in_channels, out_channels, edge_dim
        self.act, self.aggr = act, _options.check_aggregation(self, aggr)
        self.lin_key = _options.linear(dst_width + (edge_dim or 0), out_channels)
        self.lin_query = _options.linear(src_width + (edge_dim or 0), out_channels)
        self.lin_value = _options.linear(src_width + (edge_dim or 0), out_channels)
        self.lin_skip = _options.linear(dst_width, out_channels, bias=False) if root_weight else None
        self.bias = _options.optional_bias(bias, out_channels)

    def reset_parameters(self) -> None:
        _options.reset(self.lin_key, self.lin_query, self.lin_value, self.lin_skip)
        _options.zero_(self.bias)

    def forward(self, x: Features, g: Edges, edge_attr: Tensor | None = None) -> Tensor:
        x_src, x_dst, graph = both_sides(self, x, g)
        edge_attr = edge_features(edge_attr, graph, self.edge_dim)
        if edge_attr is None:
            check_input("x", x_src, self.lin_query, self.lin_value)
            check_input("x", x_dst, self.lin_key, self.lin_skip)
        else:
            check_width("x", x_src, pair(self.in_channels)[0])
            check_width("x", x_dst, pair(self.in_channels)[1])
        products = skip = None
        if not (is_plain(self.lin_key) and is_plain(self.lin_query) and is_plain(self.lin_value)):
            if edge_attr is None:
                products = self.lin_key(x_dst), self.lin_query(x_src), self.lin_value(x_src)
            else:
                refuse_hooks(self, "lin_key", "lin_query", "lin_value")
        if self.lin_skip is not None and not is_plain(self.lin_skip):
            skip = self.lin_skip(x_dst)
        rows = x_src, x_dst, edge_attr, products
        fuses = is_elementwise(self.act) or not divide(self.act, "act", self.out_channels).body
        gates = None if fuses else self.act(self._logits(graph, *rows))
        return self._convolve(graph, gates, skip, *rows)  # type: ignore[no-any-return]

    def _logit_and_value(
        self, e: Any, x_src: Tensor, x_dst: Tensor, edge_attr: Tensor | None, products: Any
    ) -> tuple[Tensor, Tensor]:
        if products is not None:
            key, query, value = products
            return key[e.dst] + query[e.src], value[e.src]
        extra = [] if edge_attr is None else [edge_attr[e]]
        source, destination = torch.cat([x_src[e.src], *extra]), torch.cat([x_dst[e.dst], *extra])
        return self.lin_key(destination) + self.lin_query(source), self.lin_value(source)

    @vc.edge
    def _logits(
        self, e: Any, x_src: Tensor, x_dst: Tensor, edge_attr: Tensor | None, products: Any
    ) -> Tensor:
        return self._logit_and_value(e, x_src, x_dst, edge_attr, products)[0]

    @vc.vertex
    def _convolve(
        self,
        v: Any,
        gates: Tensor | None,
        skip: Tensor | None,
        x_src: Tensor,
        x_dst: Tensor,
        edge_attr: Tensor | None,
        products: Any,
    ) -> Any:
        """`gates`, `skip` and `products` are given where PyTorch has had to compute them."""

        def message(e: Any) -> Any:
            logit, value = self._logit_and_value(e, x_src, x_dst, edge_attr, products)
            return (on_row([self.act], logit) if gates is None else gates[e]) * value

        out = aggregate(self.aggr, [message(e) for e in v.in_edges])
        if self.lin_skip is not None:
            out = out + (self.lin_skip(x_dst[v]) if skip is None else skip[v])
        return finish(out, self.bias, None)
