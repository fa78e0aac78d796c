"""Graph attention: Veličković and others, 2018, and Brody, Alon and Yahav, 2022."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _attention, _options
from vicinal.nn._activation import check_activation, place_activation
from vicinal.nn._attention import Attended, Fill, dropped, join_heads
from vicinal.nn._dense import defer_product, fuses, multiply, rowwise, through
from vicinal.nn._inputs import Edges, Features, Size, both_sides, check_input, edge_features, sides
from vicinal.nn._options import Activation, Channels, finish


class _Projected(NamedTuple):
    """The rows of one side, and if they are known already, its two shares of GATConv's scores."""

    z: Tensor
    as_source: Tensor | None = None
    as_destination: Tensor | None = None


class _GraphAttention(nn.Module):
    """A weighted sum of the neighbours' rows, by the softmax of a `_score`."""

    lin_edge: nn.Linear | None
    res: nn.Linear | None
    bias: nn.Parameter | None

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        heads: int,
        concat: bool,
        negative_slope: float,
        dropout: float,
        add_self_loops: bool,
        edge_dim: int | None,
        fill_value: Fill,
        activation: Activation,
        options: dict[str, Any],
    ) -> None:
        super().__init__()
        _options.refuse_options(self, options)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.heads, self.concat = _options.check_count("heads", heads), concat
        self.negative_slope, self.dropout = negative_slope, _options.check_probability("dropout", dropout)
        self.add_self_loops, self.edge_dim = add_self_loops, edge_dim
        self.fill_value = _attention.check_fill(fill_value, edge_dim, add_self_loops)
        self.activation = check_activation(activation)

    def _to_heads(self, width: int, bias: bool = False) -> nn.Linear:
        return _options.linear(width, self.heads * self.out_channels, bias, glorot=True)

    def _add_edges_residual_and_bias(self, residual: bool, bias: bool) -> None:
        self.residual = residual
        width = self.out_channels * (self.heads if self.concat else 1)
        self.lin_edge = None if self.edge_dim is None else self._to_heads(self.edge_dim)
        dst_width = _options.pair(self.in_channels)[1]
        self.res = _options.linear(dst_width, width, bias=False, glorot=True) if residual else None
        self.bias = _options.optional_bias(bias, width)

    def _convolve(
        self,
        graph: vc.Graph,
        x_src: Tensor,
        x_dst: Tensor | None,
        lin_src: nn.Linear,
        lin_dst: nn.Linear,
        edge_attr: Tensor | None,
        returns_weights: bool,
    ) -> Attended:
        check_input("x", x_src, lin_src)
        if x_dst is not None:
            check_input("x", x_dst, lin_dst, self.res)
        # Where both sides have the same rows they are passed once, so that they get one gradient.
        ends: list[_Projected | None] = [self._project(lin_src, x_src)]
        if x_dst is not x_src or lin_dst is not lin_src:
            ends.append(None if x_dst is None else self._project(lin_dst, x_dst))
        residual = None if x_dst is None or self.res is None else multiply(self.res, x_dst)
        if edge_attr is not None:
            edge_attr = edge_features(edge_attr, graph, self.edge_dim, self.lin_edge)
        if self.add_self_loops:
            graph, edge_attr = _attention.with_one_loop_each(graph, edge_attr, self.fill_value)
        dropout = _attention.dropout_in_force(self)
        edges = defer_product(self.lin_edge, edge_attr)
        fused, later = place_activation(self.activation)
        result = self._attend(graph, ends, *edges, residual, dropout, fused, returns_weights)
        return _attention.attended(graph, result, later)

    def _project(self, lin: nn.Linear, x: Tensor) -> _Projected:
        return _Projected(multiply(lin, x))

    @vc.vertex
    def _attend(
        self,
        v: Any,
        ends: list[Any],
        edge_attr: Tensor | None,
        lin_edge: nn.Linear | None,
        residual: Tensor | None,
        dropout: float | None,
        activation: Activation,
        returns_weights: bool,
    ) -> Any:
        src, dst = ends[0], ends[-1]
        scores = [self._score(e, src, dst, edge_attr, lin_edge) for e in v.in_edges]
        alpha = dropped(vc.softmax(scores), dropout)
        out = join_heads(alpha, [src.z[u].view(self.heads, -1) for u in v.in_neighbors], self.concat)
        out = finish(out if residual is None else out + residual[v], self.bias, activation)
        return (out, alpha) if returns_weights else out

    def _score(self, e: Any, src: _Projected, dst: Any, edge_attr: Tensor | None, lin_edge: Any) -> Tensor:
        """For each head. Without `lin_edge`, `edge_attr` has been through it."""
        raise NotImplementedError


def _dot(row: Tensor, att: Any) -> Tensor:
    """For each head, where `att` is `[1, heads, width]`."""
    return (row.view(att[0].shape) * att[0]).sum(-1)  # type: ignore[no-any-return]


class GATConv(_GraphAttention):
    """Attention with the scores `leaky_relu(att_src · z[u] + att_dst · z[v])`, where `z = lin(x)`."""

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: Fill = "mean",
        bias: bool = True,
        residual: bool = False,
        *,
        activation: Activation = None,
        **kwargs: Any,
    ) -> None:
        shared = heads, concat, negative_slope, dropout, add_self_loops, edge_dim, fill_value
        super().__init__(in_channels, out_channels, *shared, activation, kwargs)
        self.lin = self.lin_src = self.lin_dst = None
        if isinstance(in_channels, tuple | list):
            self.lin_src, self.lin_dst = map(self._to_heads, in_channels)
        else:
            self.lin = self._to_heads(in_channels)
        self.att_src = nn.Parameter(torch.empty(1, heads, out_channels))
        self.att_dst = nn.Parameter(torch.empty(1, heads, out_channels))
        self.att_edge = None if edge_dim is None else nn.Parameter(torch.empty(1, heads, out_channels))
        self._add_edges_residual_and_bias(residual, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.reset(self.lin, self.lin_src, self.lin_dst, self.lin_edge, self.res, self.activation)
        _options.glorot_(self.att_src, self.att_dst, self.att_edge)
        _options.zero_(self.bias)

    def forward(
        self,
        x: Features,
        g: Edges,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        x_src, x_dst, graph = sides(x, g, size)
        lins: Any = (self.lin_src, self.lin_dst) if self.lin is None else (self.lin, self.lin)
        return self._convolve(
            graph, x_src, x_dst, lins[0], lins[1], edge_attr, bool(return_attention_weights)
        )

    def _project(self, lin: nn.Linear, x: Tensor) -> _Projected:
        if not fuses([lin], x):
            return super()._project(lin, x)

        # The product's kernel has each row at hand, forward and backward, which saves passes over all rows.
        def with_scores(row: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            z = lin(row)
            return z, _dot(z, self.att_src), _dot(z, self.att_dst)

        return _Projected(*rowwise(with_scores, [lin], x))

    def _score(self, e: Any, src: _Projected, dst: Any, edge_attr: Tensor | None, lin_edge: Any) -> Tensor:
        def share(z: Tensor, known: Tensor | None, att: Tensor, vertex: Any) -> Tensor:
            return _dot(z[vertex], att) if known is None else known[vertex]

        score = share(src.z, src.as_source, self.att_src, e.src)
        if dst is not None:
            score = score + share(dst.z, dst.as_destination, self.att_dst, e.dst)
        if edge_attr is not None and lin_edge is None:
            score = score + _dot(edge_attr[e], self.att_edge)
        elif edge_attr is not None and self.att_edge is not None:
            # With the two matrices multiplied first, an edge makes one number for each head, and no row.
            weight = lin_edge.weight.view(self.heads, self.out_channels, -1)
            score = score + (weight * self.att_edge[0].unsqueeze(-1)).sum(1) @ edge_attr[e]
        return F.leaky_relu(score, self.negative_slope)


class GATv2Conv(_GraphAttention):
    """Attention with the scores `att · leaky_relu(lin_l(x[u]) + lin_r(x[v]))`."""

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: Fill = "mean",
        bias: bool = True,
        share_weights: bool = False,
        residual: bool = False,
        *,
        activation: Activation = None,
        **kwargs: Any,
    ) -> None:
        shared = heads, concat, negative_slope, dropout, add_self_loops, edge_dim, fill_value
        super().__init__(in_channels, out_channels, *shared, activation, kwargs)
        self.share_weights = share_weights
        src_width, dst_width = _options.pair(in_channels)
        if share_weights and src_width != dst_width:
            raise ValueError(f"share_weights=True needs one width for both sides, not {in_channels=}")
        self.lin_l = self._to_heads(src_width, bias)
        self.lin_r = self.lin_l if share_weights else self._to_heads(dst_width, bias)
        self.att = nn.Parameter(torch.empty(1, heads, out_channels))
        self._add_edges_residual_and_bias(residual, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.reset(self.lin_l, self.lin_r, self.lin_edge, self.res, self.activation)
        _options.glorot_(self.att)
        _options.zero_(self.bias)

    def forward(
        self,
        x: Features,
        g: Edges,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        x_src, x_dst, graph = both_sides(self, x, g)
        return self._convolve(
            graph, x_src, x_dst, self.lin_l, self.lin_r, edge_attr, bool(return_attention_weights)
        )

    def _score(self, e: Any, src: _Projected, dst: Any, edge_attr: Tensor | None, lin_edge: Any) -> Tensor:
        total = src.z[e.src].view(self.heads, -1) + dst.z[e.dst].view(self.heads, -1)
        if edge_attr is not None:
            total = total + through(lin_edge, edge_attr[e]).view(self.heads, -1)
        return _dot(F.leaky_relu(total, self.negative_slope), self.att)
