"""One matrix for the neighbours and one for the vertex: GraphSAGE, and Morris and others, 2019."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._activation import check_activation, place_activation
from vicinal.nn._dense import multiplies_first, multiply, multiply_without_bias, rowwise
from vicinal.nn._inputs import Edges, Features, Size, check_input, edge_scalars, sides, vertices_last
from vicinal.nn._neighbors import pool, pooled_row
from vicinal.nn._options import Activation, Aggregation, Channels, finish


class _NeighborsAndRoot(nn.Module):
    aggr: Aggregation
    activation: Activation
    normalize = False

    def _convolve(
        self,
        graph: vc.Graph,
        x_src: Tensor,
        x_dst: Tensor | None,
        w: Tensor | None,
        lin: nn.Linear,
        lin_root: nn.Linear | None,
    ) -> Tensor:
        if lin_root is None or x_dst is None:
            lin_root = x_dst = None
        else:
            check_input("x", x_dst, lin_root)
        fused, later = place_activation(self.activation)

        def transform(pooled: Tensor, own: Tensor | None) -> Tensor:
            return self._finish(lin(pooled) if lin_root is None else lin(pooled) + lin_root(own), fused)

        if self.aggr in ("sum", "add", "mean") and multiplies_first(lin, x_src, graph):
            root = None if lin_root is None or x_dst is None else multiply(lin_root, x_dst)
            out = self._pool_products(graph, multiply_without_bias(lin, x_src), w, root, lin.bias, fused)
        else:
            out = rowwise(transform, [lin, lin_root], pool(graph, self.aggr, x_src, w), x_dst)
        return finish(vertices_last(out), None, later)

    @vc.vertex
    def _pool_products(
        self,
        v: Any,
        z: Tensor,
        w: Tensor | None,
        root: Tensor | None,
        bias: Tensor | None,
        activation: Activation,
    ) -> Tensor:
        out = pooled_row(v, self.aggr, z, w)
        return self._finish(finish(out if root is None else out + root[v], bias, None), activation)

    def _finish(self, out: Tensor, activation: Activation) -> Tensor:
        return finish(F.normalize(out, dim=-1) if self.normalize else out, None, activation)


class SAGEConv(_NeighborsAndRoot):
    """`lin_l(mean of x[u]) + lin_r(x[v])`: Hamilton, Ying and Leskovec, 2017."""

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        aggr: str | Sequence[str] = "mean",
        normalize: bool = False,
        root_weight: bool = True,
        project: bool = False,
        bias: bool = True,
        *,
        activation: Activation = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.aggr = _options.check_aggregation(self, aggr, several=True)
        self.normalize, self.root_weight, self.project = normalize, root_weight, project
        self.activation = check_activation(activation)
        src_width, dst_width = _options.pair(in_channels)
        self._parts = 1 if isinstance(self.aggr, str) else len(self.aggr)
        if project and src_width <= 0:
            raise ValueError("SAGEConv needs in_channels for project=True, and cannot infer it")
        self.lin = _options.linear(src_width, src_width) if project else None
        self.lin_l = _options.linear(self._parts * src_width, out_channels, bias)
        self.lin_r = _options.linear(dst_width, out_channels, bias=False) if root_weight else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.reset(self.lin, self.lin_l, self.lin_r, self.activation)

    def forward(self, x: Features, g: Edges, size: Size = None) -> Tensor:
        x_src, x_dst, graph = sides(x, g, size, batched=True)
        check_input("x", x_src, self.lin_l, repeats=self._parts)
        if self.lin is not None:
            x_src = rowwise(self._project, [self.lin], x_src)
        return self._convolve(graph, x_src, x_dst, None, self.lin_l, self.lin_r)

    def _project(self, x: Tensor) -> Tensor:
        return F.relu(self.lin(x))  # type: ignore[misc]


class GraphConv(_NeighborsAndRoot):
    """`lin_rel(Σ w[e] x[u]) + lin_root(x[v])`."""

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        aggr: str = "add",
        bias: bool = True,
        *,
        activation: Activation = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.aggr = _options.check_aggregation(self, aggr)
        self.activation = check_activation(activation)
        src_width, dst_width = _options.pair(in_channels)
        self.lin_rel = _options.linear(src_width, out_channels, bias)
        self.lin_root = _options.linear(dst_width, out_channels, bias=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.reset(self.lin_rel, self.lin_root, self.activation)

    def forward(self, x: Features, g: Edges, edge_weight: Tensor | None = None, size: Size = None) -> Tensor:
        x_src, x_dst, graph = sides(x, g, size, batched=True)
        check_input("x", x_src, self.lin_rel)
        weight = edge_scalars("edge_weight", edge_weight, graph)
        return self._convolve(graph, x_src, x_dst, weight, self.lin_rel, self.lin_root)
