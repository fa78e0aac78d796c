"""Filters that are polynomials of the graph: Du and others, 2017; Defferrard and others, 2016."""

import math
from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._adjacency import Adjacency, adjacency, coefficient_dtype, product_row
from vicinal.nn._dense import is_plain, multiplies_first, multiply, rowwise
from vicinal.nn._inputs import Edges, check_input, derived_tensors, edge_scalars, one_side, vertices_last
from vicinal.nn._laplacian import check_normalization, laplacian_entries, out_degree
from vicinal.nn._options import finish


class _Polynomial(nn.Module):
    """`Σ P_k(A) x W_k + b`, where `P_0 = I`, `P_1 = A`, and the rest are powers or Chebyshev's."""

    def __init__(self, in_channels: int, out_channels: int, terms: int, bias: bool, glorot: bool) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lins: Any = nn.ModuleList(
            _options.linear(in_channels, out_channels, bias=False, glorot=glorot) for _ in range(terms)
        )
        self.bias = _options.optional_bias(bias, out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.reset(self.lins)
        _options.zero_(self.bias)

    def _filter(self, x: Tensor, graph: vc.Graph, a: Adjacency, chebyshev: bool) -> Tensor:
        lins = list(self.lins)
        check_input("x", x, *lins)
        if multiplies_first(lins[0], x, graph) and all(map(is_plain, lins)):
            # The recurrence runs backwards on the narrower products, by Horner's rule or Clenshaw's.
            out, earlier = multiply(lins[-1], x), None
            for k in reversed(range(len(lins) - 1)):
                following = _step(graph, a, out, chebyshev and k > 0, multiply(lins[k], x), earlier)
                out, earlier = following, out if chebyshev else None
            return vertices_last(finish(out, self.bias, None))
        terms = [x]
        for k in range(1, len(lins)):
            doubles = chebyshev and k > 1
            terms.append(_step(graph, a, terms[-1], doubles, None, terms[-2] if doubles else None))
        return vertices_last(rowwise(self._combine, lins, *terms))

    def _combine(self, *terms: Tensor) -> Tensor:
        out = self.lins[0](terms[0])
        for k in range(1, len(terms)):
            out = out + self.lins[k](terms[k])
        return finish(out, self.bias, None)


@vc.vertex
def _step(v: Any, a: Adjacency, x: Tensor, doubles: bool, plus: Tensor | None, minus: Tensor | None) -> Any:
    row = 2 * product_row(v, a, x) if doubles else product_row(v, a, x)
    if plus is not None:
        row = row + plus[v]
    return row if minus is None else row - minus[v]


class TAGConv(_Polynomial):
    """`Σ A^k x W_k + b` for `k` from 0 to `K`, where `A` is normalised by degree, without added loops."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int = 3,
        bias: bool = True,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            in_channels, out_channels, _options.check_count("K", K, least=0) + 1, bias, glorot=False
        )
        _options.refuse_options(self, kwargs)
        self.K, self.normalize = K, normalize

    def forward(self, x: Tensor, g: Edges, edge_weight: Tensor | None = None) -> Tensor:
        x, graph = one_side(self, x, g, batched=True)
        a = adjacency(graph, edge_weight, x, normalize=self.normalize, loop=None)
        return self._filter(x, graph, a, chebyshev=False)


class ChebConv(_Polynomial):
    """`Σ T_k(2 L / λ − I) x W_k + b` for `k` below `K`, where `L` is the Laplacian."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int,
        normalization: str | None = "sym",
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, _options.check_count("K", K), bias, glorot=True)
        _options.refuse_options(self, kwargs)
        self.normalization = check_normalization(normalization)

    def forward(
        self,
        x: Tensor,
        g: Edges,
        edge_weight: Tensor | None = None,
        batch: Tensor | None = None,
        lambda_max: Tensor | float | None = None,
    ) -> Tensor:
        """`lambda_max` is λ, or with `batch` one for each graph. By default it is twice the largest entry."""
        x, graph = one_side(self, x, g, batched=True)
        weight, dtype = edge_scalars("edge_weight", edge_weight, graph), coefficient_dtype(x)
        if weight is None and lambda_max is None:
            key = ChebConv, self.normalization, dtype
            a = derived_tensors(graph, key, lambda: self._rescaled_laplacian(graph, None, dtype, None))
        else:
            a = self._rescaled_laplacian(graph, weight, dtype, _for_each_vertex(lambda_max, batch, x))
        return self._filter(x, graph, a, chebyshev=True)

    def _rescaled_laplacian(
        self, graph: vc.Graph, weight: Tensor | None, dtype: torch.dtype, lambda_max: Tensor | None
    ) -> Adjacency:
        weight = (
            torch.ones(graph.num_edges, dtype=dtype, device=graph.device)
            if weight is None
            else weight.to(dtype)
        )
        degree = out_degree(graph, weight)
        entries = laplacian_entries(graph, weight, degree, self.normalization)
        diagonal = degree if self.normalization is None else torch.ones_like(degree)
        if lambda_max is None:
            lambda_max = 2 * torch.cat([entries, diagonal]).max() if graph.num_dst else diagonal
            lambda_max = lambda_max.expand(graph.num_dst)
        # A graph without edges has λ = 0, and a Laplacian of zeros at any scale.
        factor = 2 / lambda_max.masked_fill(lambda_max == 0, math.inf)
        return Adjacency(_times_source(graph, entries, factor), None, factor * diagonal - 1)


@vc.edge
def _times_source(e: Any, w: Tensor, factor: Tensor) -> Any:
    return w[e] * factor[e.src]


def _for_each_vertex(lambda_max: Tensor | float | None, batch: Tensor | None, x: Tensor) -> Tensor | None:
    if lambda_max is None:
        return None
    values = torch.as_tensor(lambda_max, dtype=coefficient_dtype(x), device=x.device).flatten()
    if len(values) == 1:
        return values.expand(len(x))
    if batch is None or batch.shape != (len(x),):
        raise ValueError(f"lambda_max has {len(values)} values, so batch must name each vertex's graph")
    return values[batch]
