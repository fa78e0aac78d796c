"""Graph convolutions: Kipf and Welling, 2017, and GCNII of Chen and others, 2020."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._activation import check_activation, place_activation
from vicinal.nn._adjacency import Adjacency, adjacency, product_row, propagate, restart
from vicinal.nn._dense import is_plain, multiplies_first, multiply, rowwise
from vicinal.nn._inputs import Edges, check_input, check_width, one_side, vertices_last
from vicinal.nn._memo import Memo
from vicinal.nn._options import Activation, finish


class GCNConv(nn.Module):
    """`Â x W + b`, where `Â` is the adjacency matrix with self loops, normalised by degree at both ends."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        *,
        activation: Activation = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.improved, self.cached, self.normalize = improved, cached, normalize
        self.add_self_loops = _options.check_self_loops(self, add_self_loops, normalize)
        if improved and not self.add_self_loops:
            raise ValueError(
                "improved=True weights the self loops that are added, and this GCNConv adds none"
            )
        self.activation = check_activation(activation)
        self.lin = _options.linear(in_channels, out_channels, bias=False, glorot=True)
        self.bias = _options.optional_bias(bias, out_channels)
        self._memo = Memo(cached)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.reset(self.lin, self.activation)
        _options.zero_(self.bias)
        self._memo.clear()

    def forward(self, x: Tensor, g: Edges, edge_weight: Tensor | None = None) -> Tensor:
        x, graph = one_side(self, x, g, batched=True)
        check_input("x", x, self.lin)
        if self.improved and edge_weight is None:
            warnings.warn(
                "as in PyG, improved=True needs an edge_weight to take effect; pass ones", stacklevel=2
            )
        loop = (2.0 if self.improved else 1.0) if self.add_self_loops else None
        a = adjacency(graph, edge_weight, x, normalize=self.normalize, loop=loop, memo=self._memo)
        fused, later = place_activation(self.activation)
        if multiplies_first(self.lin, x, graph) or not is_plain(self.lin):
            out = self._convolve(graph, a, multiply(self.lin, x), fused)
        else:
            pooled = propagate(graph, a, x)
            out = rowwise(lambda row: finish(self.lin(row), self.bias, fused), [self.lin], pooled)
        return finish(vertices_last(out), None, later)

    @vc.vertex
    def _convolve(self, v: Any, a: Adjacency, z: Tensor, activation: Activation) -> Tensor:
        return finish(product_row(v, a, z), self.bias, activation)


class GCN2Conv(nn.Module):
    """`((1 − alpha) Â x + alpha x₀) ((1 − beta) I + beta W)`, where `beta = log(theta / layer + 1)`."""

    def __init__(
        self,
        channels: int,
        alpha: float,
        theta: float | None = None,
        layer: int | None = None,
        shared_weights: bool = True,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        if (theta is None) != (layer is None):
            raise ValueError("GCN2Conv takes both of theta and layer, or neither")
        self.channels, self.alpha = _options.check_count("channels", channels), alpha
        self.beta = 1.0 if theta is None or layer is None else math.log(theta / layer + 1)
        self.cached, self.normalize = cached, normalize
        self.add_self_loops = _options.check_self_loops(self, add_self_loops, normalize)
        self.weight1 = nn.Parameter(torch.empty(channels, channels))
        self.weight2 = None if shared_weights else nn.Parameter(torch.empty(channels, channels))
        self._memo = Memo(cached)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.glorot_(self.weight1, self.weight2)
        self._memo.clear()

    def forward(self, x: Tensor, x_0: Tensor, g: Edges, edge_weight: Tensor | None = None) -> Tensor:
        if x_0.shape != x.shape:
            raise ValueError(f"x_0 must have the shape of x, {list(x.shape)}, not {list(x_0.shape)}")
        x, graph = one_side(self, x, g, batched=True)
        x_0, _ = one_side(self, x_0, graph, batched=True)
        check_width("x", x, self.channels)
        loop = 1.0 if self.add_self_loops else None
        a = adjacency(graph, edge_weight, x, normalize=self.normalize, loop=loop, memo=self._memo)
        first = self._with_identity(self.weight1)
        if self.weight2 is None:
            mixed = restart(graph, a, x, x_0, self.alpha)
            return vertices_last(rowwise(lambda row: row @ first, [], mixed))
        first, second = (1 - self.alpha) * first, self.alpha * self._with_identity(self.weight2)
        pooled = propagate(graph, a, x)
        return vertices_last(rowwise(lambda row, start: row @ first + start @ second, [], pooled, x_0))

    def _with_identity(self, weight: Tensor) -> Tensor:
        return torch.eye(self.channels, dtype=weight.dtype, device=weight.device).lerp(weight, self.beta)
