"""The graph that kernels run on."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, Self, SupportsIndex, overload

import numpy as np
import numpy.typing as npt
import torch

from vicinal import _conversions, _core
from vicinal._compile.ticket import Handle, Ticket
from vicinal._cuda import libraries
from vicinal._cuda.graph import DeviceGraph
from vicinal._display import graph_html
from vicinal._formats import check_format
from vicinal._labels import Labels, number_endpoints
from vicinal._sending import send_by_value

type ArrayLike = torch.Tensor | npt.NDArray[Any] | Sequence[Any]
type GraphWithOrigins = tuple[Graph, torch.Tensor]

# What a caller gave, once checked: an array, or a tensor that stays on its GPU.
type _Checked = npt.NDArray[Any] | torch.Tensor

_PICKLE_FORMAT = 1
_CPU = torch.device("cpu")


class Graph:
    """An immutable snapshot of directed edges. Duplicates count, and self loops are kept as given.

    Args:
        edge_index: integers of shape `[2, E]`, with sources in row 0 and destinations in row 1. The graph
            is on their device.
        num_vertices: a count, or `(num_src, num_dst)` for a bipartite graph.
    """

    __slots__ = (
        "__weakref__",
        "_device",
        "_handle",
        "_is_bipartite",
        "_num_dst",
        "_num_edges",
        "_num_src",
        "_ticket",
    )

    def __init__(
        self, edge_index: ArrayLike, num_vertices: SupportsIndex | tuple[SupportsIndex, SupportsIndex]
    ) -> None:
        ids = _as_edge_index(edge_index)
        if isinstance(num_vertices, tuple | list):
            if len(num_vertices) != 2:
                raise ValueError(f"num_vertices must be an int or (num_src, num_dst), not {num_vertices}")
            num_src, num_dst = _as_count(num_vertices[0], "num_src"), _as_count(num_vertices[1], "num_dst")
        else:
            num_src = num_dst = _as_count(num_vertices, "num_vertices")
        handle: Handle
        if isinstance(ids, torch.Tensor):
            handle = DeviceGraph(ids, num_src, num_dst)
        else:
            ids = np.require(ids, requirements=("C", "A"))
            handle = _core.Graph(ids, num_src, num_dst, torch.get_num_threads())
        self._hold(handle, isinstance(num_vertices, tuple | list))

    @classmethod
    def _adopt(cls, handle: _core.Graph, *, is_bipartite: bool) -> Self:
        """For edges that the core has made itself. A subclass's own fields are left to the caller."""
        graph = cls.__new__(cls)
        graph._hold(handle, is_bipartite)
        return graph

    def _hold(self, handle: Handle, is_bipartite: bool) -> None:
        self._handle, self._is_bipartite = handle, is_bipartite
        self._device = handle.device if isinstance(handle, DeviceGraph) else _CPU
        self._num_src, self._num_dst, self._num_edges = handle.num_src, handle.num_dst, handle.num_edges
        self._ticket = Ticket(handle, self._num_dst, self._num_src, self._num_edges)

    @classmethod
    def from_csr(cls, indptr: ArrayLike, indices: ArrayLike, num_src: SupportsIndex) -> Graph:
        """The graph in which vertex `v` has the sources `indices[indptr[v]:indptr[v + 1]]`.

        Edges are numbered as in `indices`, on whose device the graph is. It is bipartite unless there are
        `num_src` rows.
        """
        offsets = _as_tensor(_as_integers(indptr, "indptr"))
        sources = _as_tensor(_as_integers(indices, "indices"))
        if offsets.ndim != 1 or sources.ndim != 1:
            raise ValueError(
                f"indptr and indices must be vectors, not {list(offsets.shape)} and {list(sources.shape)}"
            )
        if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != len(sources):
            raise ValueError(f"indptr must start at 0 and end at len(indices), which is {len(sources)}")
        if len(falls := _positions(offsets[1:] < offsets[:-1])):
            raise ValueError(f"indptr must not decrease, but does after position {int(falls[0])}")
        num_src, num_dst = _as_count(num_src, "num_src"), len(offsets) - 1
        destinations = torch.repeat_interleave(offsets.diff().to(sources.device), output_size=len(sources))
        return cls(
            torch.stack([sources, destinations]), num_src if num_src == num_dst else (num_src, num_dst)
        )

    @classmethod
    def from_scipy(cls, matrix: Any) -> Graph:
        """Each stored entry (i, j) of a sparse matrix is the edge i→j, in the order of `matrix.tocoo()`.

        Duplicates and stored zeros count, except the zeros that pad the BSR and DIA formats. The graph is
        bipartite unless the matrix is square.
        """
        return cls(*_conversions.scipy_edges(matrix))

    @overload
    @classmethod
    def from_networkx(cls, network: Any, *, return_edge_ids: Literal[False] = False) -> Graph: ...
    @overload
    @classmethod
    def from_networkx(cls, network: Any, *, return_edge_ids: Literal[True]) -> GraphWithOrigins: ...
    @classmethod
    def from_networkx(cls, network: Any, *, return_edge_ids: bool = False) -> Graph | GraphWithOrigins:
        """Vertices are in the order of `network.nodes`, whatever their labels, and edges in that of `edges`.

        Undirected edges, other than loops, then follow once more, reversed. An edge's origin is its position
        in `network.edges`.
        """
        graph = cls(_conversions.networkx_edges(network), len(network))
        if network.is_directed():
            origins = graph._edge_ids()
        else:
            graph, origins = graph.to_undirected(return_edge_ids=True)
        return (graph, origins) if return_edge_ids else graph

    @classmethod
    def from_pyg(cls, data: Any, edge_type: tuple[str, str, str] | str | None = None) -> Graph:
        """The graph of a `Data`, a `Batch`, one edge type of a `HeteroData`, or a sparse `adj_t`.

        Edges are in the order of `edge_index`, or else of the values that `adj_t` stores.
        """
        return cls(*_conversions.pyg_edges(data, edge_type))

    @overload
    @classmethod
    def from_labels(
        cls, src: Any, dst: Any, *, bipartite: Literal[False] = False
    ) -> tuple[Graph, Labels]: ...
    @overload
    @classmethod
    def from_labels(
        cls, src: Any, dst: Any, *, bipartite: Literal[True]
    ) -> tuple[Graph, tuple[Labels, Labels]]: ...
    @classmethod
    def from_labels(cls, src: Any, dst: Any, *, bipartite: bool = False) -> tuple[Graph, Any]:
        """The graph with an edge for each row of two columns of ids or names, and each vertex's label.

        Labels ascend, or if they cannot be compared, are in order of appearance in `src` and then `dst`.
        With `bipartite`, each column has vertices of its own, and the labels are a pair.
        """
        edges, labels = number_endpoints(src, dst, apart=bipartite)
        if bipartite:
            return cls(edges, (len(labels[0]), len(labels[1]))), tuple(labels)
        return cls(edges, len(labels[0])), labels[0]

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
        return torch.as_tensor(self._handle.edge_index(), device=self._device)

    @property
    def in_degree(self) -> torch.Tensor:
        """How many edges end at each destination, as int64."""
        return self._degrees(_core.Side.DESTINATION)

    @property
    def out_degree(self) -> torch.Tensor:
        """How many edges start at each source, as int64."""
        return self._degrees(_core.Side.SOURCE)

    @property
    def device(self) -> torch.device:
        return self._device

    def to(self, device: torch.device | str | int) -> Graph:
        """This graph on the CPU or on a CUDA device. If it is there already, it is not copied."""
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"Vicinal runs on the CPU and on CUDA, so a graph cannot move to '{device}'")
        device = _CPU if device.type == "cpu" else libraries.find_gpu(device)
        return self if device == self._device else self._with_edges(self.edge_index.to(device))

    def reverse(self) -> Graph:
        """Every edge turned round, in the same order."""
        edges = self.edge_index.flip(0)
        return Graph(edges, (self._num_dst, self._num_src)) if self._is_bipartite else self._with_edges(edges)

    @overload
    def add_self_loops(self, *, return_edge_ids: Literal[False] = False) -> Graph: ...
    @overload
    def add_self_loops(self, *, return_edge_ids: Literal[True]) -> GraphWithOrigins: ...
    def add_self_loops(self, *, return_edge_ids: bool = False) -> Graph | GraphWithOrigins:
        """Appends a loop for each vertex that has none. The origin of a new loop is -1."""
        edges = self._edges_within_one_set("add_self_loops")
        lacks_loop = edges.new_ones(self._num_dst, dtype=torch.bool)
        lacks_loop[edges[0, edges[0] == edges[1]]] = False
        vertices = _positions(lacks_loop)
        origins = torch.cat([self._edge_ids(), torch.full_like(vertices, -1)])
        return self._derive(torch.hstack([edges, vertices.expand(2, -1)]), origins, return_edge_ids)

    @overload
    def remove_self_loops(self, *, return_edge_ids: Literal[False] = False) -> Graph: ...
    @overload
    def remove_self_loops(self, *, return_edge_ids: Literal[True]) -> GraphWithOrigins: ...
    def remove_self_loops(self, *, return_edge_ids: bool = False) -> Graph | GraphWithOrigins:
        """Keeps the edges between different vertices, in order."""
        edges = self._edges_within_one_set("remove_self_loops")
        kept = _positions(edges[0] != edges[1])
        return self._derive(edges[:, kept], kept, return_edge_ids)

    @overload
    def to_undirected(self, *, return_edge_ids: Literal[False] = False) -> Graph: ...
    @overload
    def to_undirected(self, *, return_edge_ids: Literal[True]) -> GraphWithOrigins: ...
    def to_undirected(self, *, return_edge_ids: bool = False) -> Graph | GraphWithOrigins:
        """Appends reversed copies until u→v and v→u are equally many. A copy's origin is its original."""
        edges = self._edges_within_one_set("to_undirected")
        mirrored = _edges_without_opposite(edges, self._num_dst)
        origins = torch.cat([self._edge_ids(), mirrored])
        return self._derive(torch.hstack([edges, edges[:, mirrored].flip(0)]), origins, return_edge_ids)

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
        kept = _positions(_as_tensor(keep)).to(self._device)
        return self._derive(self.edge_index[:, kept], kept, return_edge_ids)

    def _degrees(self, side: _core.Side) -> torch.Tensor:
        return torch.as_tensor(self._handle.degrees(side, torch.get_num_threads()), device=self._device)

    def _edge_ids(self) -> torch.Tensor:
        return torch.arange(self._num_edges, device=self._device)

    def _edges_within_one_set(self, method: str) -> torch.Tensor:
        if self._is_bipartite:
            raise ValueError(f"{method} needs one set of vertices, but this graph is bipartite")
        return self.edge_index

    def _derive(
        self, edges: torch.Tensor, origins: torch.Tensor, return_edge_ids: bool
    ) -> Graph | GraphWithOrigins:
        graph = self._with_edges(edges)
        return (graph, origins) if return_edge_ids else graph

    def _with_edges(self, edges: torch.Tensor) -> Graph:
        """The same vertices on the device of `edges`. A subclass adds what it knows about them."""
        return Graph(edges, self.num_vertices)

    def __repr__(self) -> str:
        device = "" if self._device == _CPU else f", device='{self._device}'"
        return f"Graph(num_vertices={self.num_vertices}, num_edges={self._num_edges}{device})"

    def _repr_html_(self) -> str:
        sizes = [(self._num_dst, "vertex", "vertices"), (self._num_edges, "edge", "edges")]
        if self._is_bipartite:
            sizes[:1] = (self._num_src, "source", "sources"), (self._num_dst, "destination", "destinations")
        counts = ", ".join(f"{count:,} {one if count == 1 else many}" for count, one, many in sizes)
        degrees = self.in_degree.cpu().numpy(), self.out_degree.cpu().numpy()
        return graph_html.render(
            f"{type(self).__name__} on {self._device}: {counts}", *degrees, self._is_bipartite
        )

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
        check_format("graph", state["format"], _PICKLE_FORMAT)
        Graph.__init__(self, state["edge_index"], state["num_vertices"])


# Loading checks every id again, so `torch.load` may build graphs under its default `weights_only=True`.
torch.serialization.add_safe_globals([Graph])
send_by_value(Graph)


def _as_array(values: ArrayLike, name: str, kinds: str, described: str) -> _Checked:
    """`values` with a dtype of one of NumPy's `kinds`, and without a copy where possible."""
    if isinstance(values, torch.Tensor) and values.is_cuda and values.layout == torch.strided:
        _as_array(torch.empty(0, dtype=values.dtype, device=_CPU), name, kinds, described)
        return values
    try:
        array = np.asarray(values.detach() if isinstance(values, torch.Tensor) else values)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a rectangular array of {described} on the CPU or a CUDA device: {error}"
        ) from None
    if array.size == 0 and isinstance(values, Sequence):
        return array.astype(np.int64)  # NumPy guesses float64 for an empty list
    if array.dtype.kind not in kinds:
        found = array.dtype if array.ndim else type(values).__name__
        raise TypeError(f"{name} must be an array of {described}, not {found}")
    return array


def _as_integers(values: ArrayLike, name: str) -> _Checked:
    return _as_array(values, name, kinds="iu", described="integers")


def _as_tensor(values: _Checked) -> torch.Tensor:
    """As int64, on the device where they are."""
    return values.long() if isinstance(values, torch.Tensor) else torch.from_numpy(values.astype(np.int64))


def _positions(mask: torch.Tensor) -> torch.Tensor:
    return mask.nonzero().flatten()


def _as_edge_index(edge_index: ArrayLike) -> _Checked:
    ids = _as_integers(edge_index, "edge_index")
    if ids.shape == (0,):
        ids = ids.reshape(2, 0)
    if ids.ndim != 2 or ids.shape[0] != 2:
        hint = "; transpose a list of pairs" if ids.shape[1:] == (2,) else ""
        raise ValueError(f"edge_index must have shape [2, E], not {list(ids.shape)}{hint}")
    if ids.shape[1] > _core.MAX_COUNT:
        raise ValueError(f"edge_index has {ids.shape[1]} edges, and the limit is {_core.MAX_COUNT}")
    return ids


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


def _edges_without_opposite(edges: torch.Tensor, num_vertices: int) -> torch.Tensor:
    """Pairs the k-th copy of u→v with the k-th copy of v→u, and returns the ids of the edges left over."""
    keys, order = (edges[0] * num_vertices + edges[1]).sort(stable=True)
    opposite_keys = (edges[1] * num_vertices + edges[0])[order]
    earlier_copies = torch.arange(len(keys), device=keys.device) - torch.searchsorted(keys, keys)
    opposites = torch.searchsorted(keys, opposite_keys, right=True) - torch.searchsorted(keys, opposite_keys)
    return order[earlier_copies >= opposites].sort().values
