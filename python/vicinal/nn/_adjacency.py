"""The normalised adjacency matrix, which GCN and its relatives multiply by."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import vicinal as vc
from vicinal.nn._inputs import derived_tensors, edge_scalars
from vicinal.nn._memo import Memo

_NO_MEMO = Memo(enabled=False)


class Adjacency(NamedTuple):
    """The entry for an edge u→v is `weight[e]`, or `scale[v] * scale[u]`, or with neither 1.

    Self loops are added as a `diagonal`, so no second graph is built for them.
    """

    weight: Tensor | None = None
    scale: Tensor | None = None
    diagonal: Tensor | None = None


def product_row(v: Any, a: Adjacency, x: Tensor) -> Any:
    """In a kernel, row `v` of the product of `a` and `x`."""
    weight, scale, diagonal = a
    row: Any
    if scale is not None:
        row = scale[v] * sum(scale[u] * x[u] for u in v.in_neighbors)
    elif weight is not None:
        row = sum(weight[e] * x[e.src] for e in v.in_edges)
    else:
        row = sum(x[u] for u in v.in_neighbors)
    return row if diagonal is None else row + diagonal[v] * x[v]


@vc.vertex
def propagate(v: Any, a: Adjacency, x: Tensor) -> Any:
    return product_row(v, a, x)


@vc.vertex
def restart(v: Any, a: Adjacency, x: Tensor, start: Tensor, alpha: float) -> Any:
    """A step of personalised PageRank."""
    return (1 - alpha) * product_row(v, a, x) + alpha * start[v]


def adjacency(
    graph: vc.Graph,
    edge_weight: Tensor | None,
    x: Tensor,
    *,
    normalize: bool = True,
    loop: float | None = 1.0,
    memo: Memo = _NO_MEMO,
) -> Adjacency:
    """D^-1/2 A D^-1/2, with in-degrees. Unless `loop` is `None`, each vertex has exactly one self loop.

    It keeps the weight of the vertex's last loop, or is `loop` where there was none. Without weights it is 1.
    """
    weight, dtype = edge_scalars("edge_weight", edge_weight, graph), coefficient_dtype(x)
    if not normalize:
        return Adjacency(None if weight is None else weight.to(dtype))
    if weight is not None:
        return memo.get(
            lambda: _normalize_weighted(graph, weight.to(dtype), loop), graph, edge_weight, dtype, loop
        )
    adds_loops = loop is not None
    return derived_tensors(
        graph, (adjacency, adds_loops, dtype), lambda: _normalize(graph, adds_loops, dtype)
    )


def with_edge_weights(graph: vc.Graph, a: Adjacency, x: Tensor) -> Adjacency:
    """The same matrix with a weight for each edge, and self loops wholly in the diagonal if it has one."""
    if a.weight is not None:
        return a
    ones = x.new_ones(graph.num_edges, dtype=coefficient_dtype(x))
    if a.scale is None:
        return Adjacency(ones)
    has_diagonal = a.diagonal is not None
    return Adjacency(_scaled(graph, ones, a.scale, has_diagonal), None, a.scale**2 if has_diagonal else None)


def coefficient_dtype(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def inverse_root(degree: Tensor) -> Any:
    return 0 if degree == 0 else degree.rsqrt()


def _normalize(graph: vc.Graph, adds_loops: bool, dtype: torch.dtype) -> Adjacency:
    scale, diagonal = _unweighted_scales(graph, adds_loops, dtype)
    return Adjacency(None, scale, diagonal if adds_loops else None)


def _normalize_weighted(graph: vc.Graph, weight: Tensor, loop: float | None) -> Adjacency:
    scale, diagonal = _weighted_scales(graph, weight, loop)
    return Adjacency(
        _scaled(graph, weight, scale, loop is not None), None, None if loop is None else diagonal
    )


@vc.vertex
def _unweighted_scales(v: Any, adds_loops: bool, dtype: torch.dtype) -> Any:
    # Loops that the graph has are summed with the other edges, so the diagonal makes up the difference.
    lacking = 1 - len([u for u in v.in_neighbors if u == v]) if adds_loops else 0
    scale = inverse_root((v.in_degree + lacking).to(dtype))
    return scale, lacking * scale * scale


@vc.vertex
def _weighted_scales(v: Any, w: Tensor, loop: float | None) -> Any:
    own: Any
    if loop is None:
        own, others = 0, sum(w[e] for e in v.in_edges)
    else:
        last = max((e.id for e in v.in_edges if e.src == v), default=-1)
        # As in PyG, the loops that the last one replaces share its gradient.
        kept = sum(w[e] if e.id == last else w[e] - w[e].detach() for e in v.in_edges if e.src == v)
        own, others = kept if last >= 0 else loop, sum(w[e] for e in v.in_edges if e.src != v)
    scale = inverse_root(own + others)
    return scale, own * scale * scale


@vc.edge
def _scaled(e: Any, w: Tensor, scale: Tensor, drops_loops: bool) -> Any:
    return 0 if drops_loops and e.src == e.dst else scale[e.src] * w[e] * scale[e.dst]
