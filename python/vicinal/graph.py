"""The graph that kernels run on."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, overload

import numpy as np
import numpy.typing as npt
import torch

from vicinal import _core

ArrayLike: TypeAlias = torch.Tensor | npt.NDArray[Any] | Sequence[Any]
GraphWithOrigins: TypeAlias = "tuple[Graph, torch.Tensor]"

_PICKLE_FORMAT = 1


class Graph:
    """An immutable snapshot of directed edges. Duplicates count, and self loops are kept as given.

    Args:
        edge_index: integers of shape `[2, E]`, with sources in row 0 and destinations in row 1.
        num_vertices: a count, or `(num_src, num_dst)` for a bipartite graph.
    """

    __slots__ = ("__weakref__", "_handle", "_is_bipartite", "_num_dst", "_num_edges", "_num_src")

    def __init__(
        self, edge_index: ArrayLike, num_vertices: SupportsIndex | tuple[SupportsIndex, SupportsIndex]
    ) -> None:
        ids = _as_edge_index(edge_index)
        if isinstance(num_vertices, tuple | list):
            if len(num_vertices) != 2:
                raise ValueError(f"num_vertices must be an int or (num_src, num_dst), not {num_vertices}")
            self._is_bipartite = True
            self._num_src = _as_count(num_vertices[0], "num_src")
            self._num_dst = _as_count(num_vertices[1], "num_dst")
        else:
            self._is_bipartite = False
            self._num_src = self._num_dst = _as_count(num_vertices, "num_vertices")
        self._num_edges: int = ids.shape[1]
        self._handle = _core.Graph(ids, self._num_src, self._num_dst, torch.get_num_threads())

    @classmethod
    def from_csr(cls, indptr: ArrayLike, indices: ArrayLike, num_src: SupportsIndex) -> Graph:
        """The graph in which vertex `v` has the sources `indices[indptr[v]:indptr[v + 1]]`.

        Edges are numbered as in `indices`. The graph is bipartite unless there are `num_src` rows.
        """
        offsets = _as_integers(indptr, "indptr").astype(np.int64)
        sources = _as_integers(indices, "indices").astype(np.int64)
        if offsets.ndim != 1 or sources.ndim != 1:
            raise ValueError(
                f"indptr and indices must be vectors, not {list(offsets.shape)} and {list(sources.shape)}"
            )
        if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != len(sources):
            raise ValueError(f"indptr must start at 0 and end at len(indices), which is {len(sources)}")
        if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
            raise ValueError(f"indptr must not decrease, but does after position {falls[0]}")
        num_src, num_dst = _as_count(num_src, "num_src"), len(offsets) - 1
        destinations = np.repeat(np.arange(num_dst), np.diff(offsets))
        return cls(np.stack([sources, destinations]), num_src if num_src == num_dst else (num_src, num_dst))

    @property
    def num_vertices(self) -> int | tuple[int, int]:
        """As given: a count, or `(num_src, num_dst)` for a bipartite graph."""
        return (self._num_src, self._num_dst) if self._is_bipartite else self._num_dst

    @property
    def num_src(self) -> int:
        return self._num_src

    @property
    def num_dst(self) -> int:
        return self._num_dst

    @property
    def num_edges(self) -> int:
        return self._num_edges

    @property
    def is_bipartite(self) -> bool:
        """Whether sources and destinations are separate sets, even if equally large."""
        return self._is_bipartite

    @property
    def edge_index(self) -> torch.Tensor:
        """A fresh int64 `[2, E]` copy of the edges, in the order given."""
        return torch.from_numpy(self._handle.edge_index())

    @property
    def in_degree(self) -> torch.Tensor:
        """How many edges end at each destination, as int64."""
        return torch.from_numpy(self._handle.degrees(_core.Side.DESTINATION, torch.get_num_threads()))

    @property
    def out_degree(self) -> torch.Tensor:
        """How many edges start at each source, as int64."""
        return torch.from_numpy(self._handle.degrees(_core.Side.SOURCE, torch.get_num_threads()))

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def to(self, device: torch.device | str) -> Graph:
        """This graph on `device`, which must be the CPU."""
        if torch.device(device).type != "cpu":
            raise ValueError(f"Vicinal runs on the CPU only, so a graph cannot move to '{device}'")
        return self

    def reverse(self) -> Graph:
        """Every edge turned round, in the same order."""
        counts = (self._num_dst, self._num_src) if self._is_bipartite else self._num_dst
        return Graph(self._handle.edge_index()[::-1], counts)

    @overload
    def add_self_loops(self, *, return_edge_ids: Literal[False] = False) -> Graph: ...
    @overload
    def add_self_loops(self, *, return_edge_ids: Literal[True]) -> GraphWithOrigins: ...
    def add_self_loops(self, *, return_edge_ids: bool = False) -> Graph | GraphWithOrigins:
        """Appends a loop for each vertex that has none. The origin of a new loop is -1."""
        edges = self._edges_within_one_set("add_self_loops")
        lacks_loop = np.ones(self._num_dst, dtype=bool)
        lacks_loop[edges[0, edges[0] == edges[1]]] = False
        vertices = np.flatnonzero(lacks_loop)
        origins = np.concatenate([np.arange(self._num_edges), np.full_like(vertices, -1)])
        return self._derive(np.hstack([edges, [vertices, vertices]]), origins, return_edge_ids)

    @overload
    def remove_self_loops(self, *, return_edge_ids: Literal[False] = False) -> Graph: ...
    @overload
    def remove_self_loops(self, *, return_edge_ids: Literal[True]) -> GraphWithOrigins: ...
    def remove_self_loops(self, *, return_edge_ids: bool = False) -> Graph | GraphWithOrigins:
        """Keeps the edges between different vertices, in order."""
        edges = self._edges_within_one_set("remove_self_loops")
        kept = np.flatnonzero(edges[0] != edges[1])
        return self._derive(edges.take(kept, axis=1), kept, return_edge_ids)

    @overload
    def to_undirected(self, *, return_edge_ids: Literal[False] = False) -> Graph: ...
    @overload
    def to_undirected(self, *, return_edge_ids: Literal[True]) -> GraphWithOrigins: ...
    def to_undirected(self, *, return_edge_ids: bool = False) -> Graph | GraphWithOrigins:
        """Appends reversed copies until u→v and v→u are equally many. A copy's origin is its original."""
        edges = self._edges_within_one_set("to_undirected")
        mirrored = _edges_without_opposite(edges, self._num_dst)
        origins = np.concatenate([np.arange(self._num_edges), mirrored])
        return self._derive(np.hstack([edges, edges[::-1, mirrored]]), origins, return_edge_ids)

    @overload
    def edge_subgraph(self, mask: ArrayLike, *, return_edge_ids: Literal[False] = False) -> Graph: ...
    @overload
    def edge_subgraph(self, mask: ArrayLike, *, return_edge_ids: Literal[True]) -> GraphWithOrigins: ...
    def edge_subgraph(self, mask: ArrayLike, *, return_edge_ids: bool = False) -> Graph | GraphWithOrigins:
        """Keeps every vertex, and in order the edges where the boolean `mask` is true."""
        keep = _as_array(mask, "mask", kinds="b", described="booleans")
        if keep.shape != (self._num_edges,):
            raise ValueError(
                f"mask must have shape [{self._num_edges}], one per edge, not {list(keep.shape)}"
            )
        kept = np.flatnonzero(keep)
        return self._derive(self._handle.edge_index().take(kept, axis=1), kept, return_edge_ids)

    def _edges_within_one_set(self, method: str) -> npt.NDArray[np.int64]:
        if self._is_bipartite:
            raise ValueError(f"{method} needs one set of vertices, but this graph is bipartite")
        return self._handle.edge_index()

    def _derive(
        self, edges: npt.NDArray[np.int64], origins: npt.NDArray[np.int64], return_edge_ids: bool
    ) -> Graph | GraphWithOrigins:
        graph = Graph(edges, self.num_vertices)
        return (graph, torch.from_numpy(origins)) if return_edge_ids else graph

    def __repr__(self) -> str:
        return f"Graph(num_vertices={self.num_vertices}, num_edges={self._num_edges})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Graph:
        # Nothing can change a graph, so copies of a model may share it and its sorted forms.
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _PICKLE_FORMAT,
            "edge_index": self.edge_index.int(),
            "num_vertices": self.num_vertices,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] != _PICKLE_FORMAT:
            raise ValueError(
                f"this graph was saved in format {state['format']}, and this version of Vicinal reads "
                f"format {_PICKLE_FORMAT}: upgrade Vicinal to load it"
            )
        Graph.__init__(self, state["edge_index"], state["num_vertices"])


# Loading checks every id again, so `torch.load` may build graphs under its default `weights_only=True`.
torch.serialization.add_safe_globals([Graph])


def _as_array(values: ArrayLike, name: str, kinds: str, described: str) -> npt.NDArray[Any]:
    """`values` as an array whose dtype is of one of NumPy's `kinds`, without a copy where possible."""
    try:
        array = np.asarray(values.detach() if isinstance(values, torch.Tensor) else values)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a rectangular array of {described} on the CPU: {error}") from None
    if array.size == 0 and isinstance(values, Sequence):
        return array.astype(np.int64)  # NumPy guesses float64 for an empty list
    if array.dtype.kind not in kinds:
        found = array.dtype if array.ndim else type(values).__name__
        raise TypeError(f"{name} must be an array of {described}, not {found}")
    return array


def _as_integers(values: ArrayLike, name: str) -> npt.NDArray[Any]:
    return _as_array(values, name, kinds="iu", described="integers")


def _as_edge_index(edge_index: ArrayLike) -> npt.NDArray[Any]:
    ids = _as_integers(edge_index, "edge_index")
    if ids.shape == (0,):
        ids = ids.reshape(2, 0)
    if ids.ndim != 2 or ids.shape[0] != 2:
        hint = "; transpose a list of pairs" if ids.shape[1:] == (2,) else ""
        raise ValueError(f"edge_index must have shape [2, E], not {list(ids.shape)}{hint}")
    if ids.shape[1] > _core.MAX_COUNT:
        raise ValueError(f"edge_index has {ids.shape[1]} edges, and the limit is {_core.MAX_COUNT}")
    return np.require(ids, requirements=("C", "A"))


def _as_count(value: SupportsIndex, name: str) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        count = None
    if count is None or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {value!r}")
    if not 0 <= count <= _core.MAX_COUNT:
        raise ValueError(f"{name} must be between 0 and {_core.MAX_COUNT}, not {count}")
    return count


def _edges_without_opposite(edges: npt.NDArray[np.int64], num_vertices: int) -> npt.NDArray[np.int64]:
    """Pairs the k-th copy of u→v with the k-th copy of v→u, and returns the ids of the edges left over."""
    keys = edges[0] * num_vertices + edges[1]
    order = np.argsort(keys, kind="stable")
    keys, opposite_keys = keys[order], (edges[1] * num_vertices + edges[0])[order]
    earlier_copies = np.arange(len(keys)) - np.searchsorted(keys, keys)
    opposites = np.searchsorted(keys, opposite_keys, side="right") - np.searchsorted(keys, opposite_keys)
    return np.sort(order[earlier_copies >= opposites])
