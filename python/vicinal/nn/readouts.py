"""Functions over each graph of a batch.

`batch` is a `vc.Batch`, a vector with the graph of each vertex in any order, or `None` for a single graph.
`size` is the number of graphs, which a vector cannot tell if the last are empty. `dim` is the vertices' axis.
"""

from typing import Any, Literal

import torch
from torch import Tensor

import vicinal as vc
from vicinal._untraced import untraced
from vicinal.batches import Batch, check_owners
from vicinal.nn._groups import (
    Groups,
    as_readout,
    check_rows,
    count_top,
    readout_for,
    top_vertices,
    vertices_back,
    vertices_first,
)
from vicinal.nn._options import aggregate

_Reduction = Literal["sum", "mean", "max"]

# In elements. Below this, the fixed cost of a kernel exceeds what it saves on one indexing operation.
_SMALL = 1 << 19


@vc.vertex
def _reduce(graph: Any, x: Tensor, how: _Reduction) -> Any:
    return aggregate(how, [x[e] for e in graph.in_edges])


@vc.vertex
def _softmax(graph: Any, x: Tensor) -> Any:
    return vc.softmax([x[e] for e in graph.in_edges])


@vc.edge
def _broadcast(e: Any, y: Tensor) -> Tensor:
    return y[e.dst]


def global_add_pool(x: Tensor, batch: Groups, size: int | None = None, *, dim: int = -2) -> Tensor:
    """The sum of each graph's rows."""
    return _pool("sum", x, batch, size, dim)


def global_mean_pool(x: Tensor, batch: Groups, size: int | None = None, *, dim: int = -2) -> Tensor:
    """The mean of each graph's rows, or zeros if it has none."""
    return _pool("mean", x, batch, size, dim)


def global_max_pool(x: Tensor, batch: Groups, size: int | None = None, *, dim: int = -2) -> Tensor:
    """The maximum of each graph's rows, or zeros if it has none. The first of equals gets the gradient."""
    return _pool("max", x, batch, size, dim)


def global_softmax(x: Tensor, batch: Groups, *, dim: int = -2) -> Tensor:
    """The softmax of each column over each graph's vertices, in the shape of `x`."""
    x = vertices_first("x", x, dim)
    return vertices_back(_softmax(readout_for(x, batch), x), dim)


def global_broadcast(y: Tensor, batch: Groups, *, dim: int = -2) -> Tensor:
    """For each vertex, its graph's row of `y`."""
    if batch is None:
        raise TypeError("global_broadcast needs a vc.Batch or a batch vector, to know the number of vertices")
    y = vertices_first("y", y, dim)
    if isinstance(batch, (Tensor, Batch)) and _suits_pytorch(y):
        num_vertices = batch.num_dst if isinstance(batch, Batch) else batch.numel()
        if num_vertices * y.numel() <= _SMALL * y.shape[0]:
            return vertices_back(y.index_select(0, _owners(batch, y.shape[0])[0]), dim)
    return vertices_back(_broadcast(as_readout(batch, y.shape[0]), y), dim)


@untraced
def global_top_k(score: Tensor, batch: Groups, k: int | None = None, *, ratio: float | None = None) -> Tensor:
    """The ids of each graph's highest-scoring vertices: graph by graph, best first, and the first of equals.

    A graph of n vertices gives `min(k, n)`, or `ceil(ratio * n)`. NaN is the highest score.
    """
    score = vertices_first("score", score, 0)
    if score.dim() != 1:
        raise ValueError(f"score must be a vector with a number for each vertex, not {list(score.shape)}")
    readout = readout_for(score, batch)
    return top_vertices(score, readout, count_top(readout, k, ratio, score.dtype))


def _pool(how: _Reduction, x: Tensor, batch: Groups, size: int | None, dim: int) -> Tensor:
    x = vertices_first("x", x, dim)
    if batch is None and size is None:
        out = _reduce_all(how, x)
        # PyG keeps the axis of a single graph only for vectors and matrices.
        return out if x.dim() > 2 else vertices_back(out.unsqueeze(0), dim)
    # A `Batch` has its readout already, on which a mean is faster at any size.
    may_index = how == "sum" if isinstance(batch, Batch) else how != "max" and isinstance(batch, Tensor)
    if may_index and _suits_pytorch(x):
        return vertices_back(_add_up(how, x, *_owners(batch, size)), dim)
    return vertices_back(_reduce(readout_for(x, batch, size), x, how), dim)


def _reduce_all(how: _Reduction, x: Tensor) -> Tensor:
    if how == "sum" or x.shape[0] == 0:
        return x.sum(0)
    return x.mean(0, dtype=torch.result_type(x, 1.0)) if how == "mean" else x.max(0).values


def _suits_pytorch(x: Tensor) -> bool:
    """Whether one indexing operation is faster than a kernel, and as exact and repeatable."""
    if torch.compiler.is_compiling():
        return False
    return x.is_cpu and x.dtype in (torch.float32, torch.float64) and x.numel() <= _SMALL


def _owners(batch: Any, size: int | None) -> tuple[Tensor, int]:
    if isinstance(batch, Batch):
        return batch._owners, as_readout(batch, size).num_dst
    return check_owners(batch, size)


def _add_up(how: _Reduction, x: Tensor, owners: Tensor, count: int) -> Tensor:
    check_rows(x, owners.shape[0])
    column = -1, *[1] * (x.dim() - 1)
    sums = x.new_zeros(count, *x.shape[1:]).scatter_add_(0, owners.view(column).expand_as(x), x)
    if how == "sum":
        return sums
    return sums / owners.bincount(minlength=count).clamp_(min=1).to(x.dtype).view(column)
