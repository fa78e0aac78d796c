"""Graphs that join points to those near them."""

import math
import numbers
from typing import Any, SupportsFloat, SupportsIndex

import numpy as np
import numpy.typing as npt
import torch

from vicinal import _core
from vicinal._untraced import untraced
from vicinal.batches import Batch
from vicinal.graph import ArrayLike, Graph, _as_array, _as_count, _as_integers

# Squared distances stay finite.
_MAX_COORDINATE = 1e150


@untraced
def knn_graph(
    pos: ArrayLike,
    k: SupportsIndex,
    batch: Batch | ArrayLike | None = None,
    *,
    loop: bool = False,
    query: ArrayLike | None = None,
    query_batch: Batch | ArrayLike | None = None,
) -> Graph:
    """Gives each point an edge from each of its `k` nearest, or from all if there are fewer.

    Edges come by destination, nearest first. Of equally distant points, the lower id comes first.

    Args:
        pos: `[N, D]` coordinates. The graph is on their device.
        batch: a `Batch`, or an integer for each point, in any order. Only points of one graph are joined.
        loop: whether a point is its own first neighbour, which counts toward `k`.
        query: `[M, D]` destinations other than `pos`, which make the graph bipartite.
        query_batch: what `batch` is to `pos`.
    """
    return _join(pos, batch, query, query_batch, math.inf, _as_count(k, "k"), loop)


@untraced
def radius_graph(
    pos: ArrayLike,
    r: SupportsFloat,
    batch: Batch | ArrayLike | None = None,
    *,
    loop: bool = False,
    max_neighbors: SupportsIndex | None = None,
    query: ArrayLike | None = None,
    query_batch: Batch | ArrayLike | None = None,
) -> Graph:
    """Gives each point an edge from every point at most `r` away, or from the nearest `max_neighbors`.

    Edges come by destination. The other arguments are those of `knn_graph`.
    """
    if not isinstance(r, numbers.Real) and getattr(r, "ndim", None) != 0:
        raise TypeError(f"r must be one number, not {type(r).__name__}")
    if not float(r) >= 0:
        raise ValueError(f"r must be zero or more, not {float(r)}")
    most = None if max_neighbors is None else _as_count(max_neighbors, "max_neighbors")
    return _join(pos, batch, query, query_batch, float(r), most, loop)


def _join(
    pos: ArrayLike,
    batch: Batch | ArrayLike | None,
    query: ArrayLike | None,
    query_batch: Batch | ArrayLike | None,
    radius: float,
    most: int | None,
    loop: bool,
) -> Graph:
    device, rows = _device_of(pos), _as_points(pos, "pos")
    labels = _as_labels(batch, "batch", len(rows))
    queries = None
    if query is None:
        if query_batch is not None:
            raise ValueError("query_batch needs a query")
    else:
        if loop:
            raise ValueError("loop needs one set of points, but a query makes the graph bipartite")
        if (batch is None) != (query_batch is None):
            raise ValueError("with a query, pass both batch and query_batch, or neither")
        if _device_of(query) != device:
            raise ValueError(f"query is on {_device_of(query)}, but pos is on {device}")
        queries = _as_points(query, "query")
        if queries.shape[1] != rows.shape[1]:
            raise ValueError(f"query has {queries.shape[1]} columns, but pos has {rows.shape[1]}")
        labels = np.concatenate([labels, _as_labels(query_batch, "query_batch", len(queries))])
    distinct, clouds = ([0], labels) if batch is None else np.unique(labels, return_inverse=True)
    handle = _core.join_nearby(
        (rows, clouds[: len(rows)]),
        None if queries is None else (queries, clouds[len(rows) :]),
        len(distinct),
        radius,
        most,
        loop,
        torch.get_num_threads(),
    )
    return Graph._adopt(handle, is_bipartite=queries is not None).to(device)


def _device_of(values: ArrayLike) -> torch.device:
    return values.device if isinstance(values, torch.Tensor) else torch.device("cpu")


def _as_points(values: ArrayLike, name: str) -> npt.NDArray[np.float64]:
    """A copy, which no other thread can change once it is checked."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        values = values.float() if values.dtype == torch.bfloat16 else values
    rows = np.array(_as_array(values, name, kinds="fiu", described="real numbers"), np.float64, order="C")
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise ValueError(f"{name} must have shape [N, D], a row for each point, not {list(rows.shape)}")
    if not -_MAX_COORDINATE <= rows.min(initial=0) <= rows.max(initial=0) <= _MAX_COORDINATE:
        point, axis = np.argwhere(~(abs(rows) <= _MAX_COORDINATE))[0]
        raise ValueError(
            f"{name}[{point}, {axis}] is {rows[point, axis]}, but coordinates must be finite, not NaN, "
            f"and within ±{_MAX_COORDINATE}"
        )
    return rows


def _as_labels(values: Batch | ArrayLike | None, name: str, count: int) -> npt.NDArray[Any]:
    if values is None:
        return np.zeros(count, np.int64)
    values = values.batch if isinstance(values, Batch) else values
    labels = np.asarray(_as_integers(values.cpu() if isinstance(values, torch.Tensor) else values, name))
    if labels.shape != (count,):
        raise ValueError(f"{name} must have shape [{count}], one per point, not {list(labels.shape)}")
    return labels.astype(np.int64, copy=False)
