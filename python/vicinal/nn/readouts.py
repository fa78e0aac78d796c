"""Functions over each graph of a batch.

`batch` is a `vc.Batch`, a vector with the graph of each vertex in any order, or `None` for a single graph.
`size` is the number of graphs, which a vector cannot tell if the last are empty. `dim` is the vertices' axis.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import vicinal as vc
from vicinal.nn._groups import (
    Groups,
    as_readout,
    count_top,
    readout_for,
    top_vertices,
    vertices_back,
    vertices_first,
)


@vc.vertex
def _sum(graph: Any, x: Tensor) -> Any:
    return sum(x[e] for e in graph.in_edges)


@vc.vertex
def _mean(graph: Any, x: Tensor) -> Any:
    return vc.mean(x[e] for e in graph.in_edges)


@vc.vertex
def _max(graph: Any, x: Tensor) -> Any:
    return max((x[e] for e in graph.in_edges), default=0)


@vc.vertex
def _softmax(graph: Any, x: Tensor) -> Any:
    return vc.softmax([x[e] for e in graph.in_edges])


@vc.edge
def _broadcast(e: Any, y: Tensor) -> Tensor:
    return y[e.dst]


def global_add_pool(x: Tensor, batch: Groups, size: int | None = None, *, dim: int = -2) -> Tensor:
    """The sum of each graph's rows."""
    return _pool(_sum, torch.sum, x, batch, size, dim)


def global_mean_pool(x: Tensor, batch: Groups, size: int | None = None, *, dim: int = -2) -> Tensor:
    """The mean of each graph's rows, or zeros if it has none."""
    return _pool(_mean, torch.mean, x, batch, size, dim)


def global_max_pool(x: Tensor, batch: Groups, size: int | None = None, *, dim: int = -2) -> Tensor:
    """The maximum of each graph's rows, or zeros if it has none. Of tied rows, the first gets the gradient."""
    return _pool(_max, lambda rows, axis: rows.max(axis).values, x, batch, size, dim)


def global_softmax(x: Tensor, batch: Groups, *, dim: int = -2) -> Tensor:
    """The softmax of each column over each graph's vertices, in the shape of `x`."""
    x = vertices_first("x", x, dim)
    return vertices_back(_softmax(readout_for(x, batch), x), dim)


def global_broadcast(y: Tensor, batch: Groups, *, dim: int = -2) -> Tensor:
    """For each vertex, its graph's row of `y`."""
    if batch is None:
        raise TypeError("global_broadcast needs a vc.Batch or a batch vector, to know the number of vertices")
    y = vertices_first("y", y, dim)
    return vertices_back(_broadcast(as_readout(batch, y.shape[0]), y), dim)


def global_top_k(score: Tensor, batch: Groups, k: int | None = None, *, ratio: float | None = None) -> Tensor:
    """The ids of each graph's highest-scoring vertices: graph by graph, best first, and the first of equals.

    A graph of n vertices gives `min(k, n)`, or `ceil(ratio * n)`. NaN is the highest score.
    """
    score = vertices_first("score", score, 0)
    if score.dim() != 1:
        raise ValueError(f"score must be a vector with a number for each vertex, not {list(score.shape)}")
    readout = readout_for(score, batch)
    return top_vertices(score, readout, count_top(readout, k, ratio, score.dtype))


def _pool(
    kernel: vc.Kernel, whole: Callable[..., Tensor], x: Tensor, batch: Groups, size: int | None, dim: int
) -> Tensor:
    """`whole` is PyTorch's own reduction, which serves a single graph unless it is empty."""
    x = vertices_first("x", x, dim)
    if batch is not None or size is not None:
        return vertices_back(kernel(readout_for(x, batch, size), x), dim)
    out = whole(x, 0) if x.shape[0] else x.sum(0)
    # PyG keeps the axis of a single graph only for vectors and matrices.
    return out if x.dim() > 2 else vertices_back(out.unsqueeze(0), dim)
