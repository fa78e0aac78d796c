"""Dot-product attention over the edges: Shi and others, 2021."""

import functools
import math
from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _attention, _options
from vicinal.nn._activation import check_activation, place_activation
from vicinal.nn._attention import Attended, dropped, join_heads
from vicinal.nn._dense import defer_product, is_plain, multiply, through
from vicinal.nn._inputs import Edges, Features, both_sides, check_input, edge_features
from vicinal.nn._options import Activation, Channels, finish


class TransformerConv(nn.Module):
    """`lin_skip(x[v]) + Σ softmax(query[v] · key[u] / √d) value[u]`. Edge features add to keys and values."""

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        beta: bool = False,
        dropout: float = 0.0,
        edge_dim: int | None = None,
        bias: bool = True,
        root_weight: bool = True,
        *,
        activation: Activation = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        if beta and not root_weight:
            raise ValueError("beta=True gates the skip connection, which root_weight=False leaves out")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.heads, self.concat = _options.check_count("heads", heads), concat
        self.beta, self.root_weight, self.edge_dim = beta, root_weight, edge_dim
        self.dropout = _options.check_probability("dropout", dropout)
        self.activation = check_activation(activation)
        src_width, dst_width = _options.pair(in_channels)
        inner, outer = heads * out_channels, heads * out_channels if concat else out_channels
        self.lin_key = _options.linear(src_width, inner, bias)
        self.lin_query = _options.linear(dst_width, inner, bias)
        self.lin_value = _options.linear(src_width, inner, bias)
        self.lin_edge = None if edge_dim is None else _options.linear(edge_dim, inner, bias=False)
        self.lin_skip = _options.linear(dst_width, outer, bias)  # PyG's state_dict has it even if unused
        self.lin_beta = _options.linear(3 * outer, 1, bias=False) if beta else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.reset(*self.children())

    def forward(
        self,
        x: Features,
        g: Edges,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        x_src, x_dst, graph = both_sides(self, x, g)
        check_input("x", x_src, self.lin_key, self.lin_value)
        check_input("x", x_dst, self.lin_query, self.lin_skip)
        edge_attr = edge_features(edge_attr, graph, self.edge_dim, self.lin_edge)
        skip = multiply(self.lin_skip, x_dst) if self.root_weight else None
        if self.lin_beta is None or is_plain(self.lin_beta):
            fused, later = place_activation(self.activation)
        else:  # the gate has to be called in PyTorch
            fused, later, skip = None, functools.partial(self._finish, skip, self.activation), None
        result = self._attend(
            graph,
            multiply(self.lin_query, x_dst),
            multiply(self.lin_key, x_src),
            multiply(self.lin_value, x_src),
            skip,
            *defer_product(self.lin_edge, edge_attr),
            _attention.dropout_in_force(self),
            fused,
            bool(return_attention_weights),
        )
        return _attention.attended(graph, result, later)

    @vc.vertex
    def _attend(
        self,
        v: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        skip: Tensor | None,
        edge_attr: Tensor | None,
        lin_edge: nn.Linear | None,
        dropout: float | None,
        activation: Activation,
        returns_weights: bool,
    ) -> Any:
        def with_edge(rows: Tensor, e: Any) -> Tensor:
            row = rows[e.src]
            if edge_attr is not None:
                row = row + through(lin_edge, edge_attr[e])
            return row.view(self.heads, -1)

        own = query[v].view(self.heads, -1)
        alpha = vc.softmax(
            [(own * with_edge(key, e)).sum(-1) / math.sqrt(self.out_channels) for e in v.in_edges]
        )
        out = join_heads(dropped(alpha, dropout), [with_edge(value, e) for e in v.in_edges], self.concat)
        out = self._finish(None if skip is None else skip[v], activation, out)
        return (out, alpha) if returns_weights else out

    def _finish(self, skip: Tensor | None, activation: Activation, out: Tensor) -> Tensor:
        if skip is not None and self.lin_beta is not None:
            gate = self.lin_beta(torch.cat([out, skip, out - skip], -1)).sigmoid()
            out = gate * skip + (1 - gate) * out
        elif skip is not None:
            out = out + skip
        return finish(out, None, activation)
