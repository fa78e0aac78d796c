"""Many graphs as one, so that a single call of a kernel serves them all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, cast, overload

import numpy as np
import torch
from torch import Tensor

from vicinal import _collation, _conversions
from vicinal._formats import check_format
from vicinal._host import from_numpy
from vicinal._sending import send_by_value
from vicinal._untraced import untraced
from vicinal.graph import ArrayLike, Graph, _as_count, _as_integers, _as_tensor, _positions

_PICKLE_FORMAT = 1


class Batch(Graph):
    """Graphs side by side, with no edge from one to another. `vc.batch` makes one from a list.

    Args:
        edge_index: as for `Graph`.
        batch: the number of each vertex's graph, in any order, on the device of `edge_index`.
        num_graphs: by default one more than the largest number, which misses empty graphs at the end.
    """

    __slots__ = ("_owners", "_readout")

    def __init__(
        self, edge_index: ArrayLike, batch: ArrayLike, num_graphs: SupportsIndex | None = None
    ) -> None:
        self._group_by(make_readout(batch, num_graphs))
        super().__init__(edge_index, self._readout.num_src)
        if self._readout.device != self.device:
            raise ValueError(f"edge_index is on {self.device}, but batch is on {self._readout.device}")
        owners = self._owners.take(self.edge_index)
        if not torch.equal(owners[0], owners[1]):
            edge = int(_positions(owners[0] != owners[1])[0])
            first, second = owners[:, edge].tolist()
            raise ValueError(f"edge {edge} leads from graph {first} of the batch to graph {second}")

    @classmethod
    def from_pyg(cls, data: Any, edge_type: tuple[str, str, str] | str | None = None) -> Batch:
        """The graphs of one of PyG's `Batch`es, or of an edge type within one type of node."""
        edges, counts = _conversions.pyg_edges(data, edge_type)
        if isinstance(counts, tuple):
            raise ValueError("these edges are bipartite, and a batch has one set of vertices")
        is_typed = hasattr(type(data), "edge_types")
        nodes = data[_conversions._choose(data.edge_types, edge_type)[0]] if is_typed else data
        if getattr(nodes, "batch", None) is None:
            raise ValueError("data has no batch vector; Graph.from_pyg takes any other graph")
        return cls(edges, nodes.batch, getattr(data, "num_graphs", None))

    @property
    def readout(self) -> Graph:
        """The bipartite graph whose edge i leads from vertex i to its graph."""
        return self._readout

    @property
    def num_graphs(self) -> int:
        return self._readout.num_dst

    @property
    def batch(self) -> Tensor:
        """The number of each vertex's graph, as a fresh int64 tensor."""
        return self._owners.clone()

    @property
    def ptr(self) -> Tensor:
        """Graph i has the vertices from `ptr[i]` up to `ptr[i + 1]`."""
        if not _ascends(self._owners):
            raise ValueError("this batch has no ptr, since its vertices are not sorted by graph")
        return offsets_of(self._readout.in_degree)

    def to(self, device: torch.device | str | int) -> Batch:
        return cast(Batch, super().to(device))

    def _group_by(self, readout: Graph) -> None:
        self._readout = readout
        with torch.inference_mode(False):  # it may be trained with later
            self._owners = readout.edge_index[1]

    def _with_edges(self, edges: Tensor) -> Batch:
        return unchecked_batch(edges, self._readout.to(edges.device))

    def __repr__(self) -> str:
        return f"Batch(num_graphs={self.num_graphs}, {super().__repr__().removeprefix('Graph(')}"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _PICKLE_FORMAT,
            "edge_index": self.edge_index.int(),
            "batch": self._owners.int(),
            "num_graphs": self.num_graphs,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format("batch", state["format"], _PICKLE_FORMAT)
        Batch.__init__(self, state["edge_index"], state["batch"], state["num_graphs"])


torch.serialization.add_safe_globals([Batch])
send_by_value(Batch)


@untraced
def batch(graphs: Iterable[Graph]) -> Batch:
    """One graph with the vertices and the edges of each in turn, so `torch.cat` joins their tensors."""
    if isinstance(graphs, Graph):
        raise TypeError("batch takes a list of graphs, not one graph")
    graphs = list(graphs)
    _check_members(graphs)
    sizes = np.array([graph.num_dst for graph in graphs])
    num_vertices = _as_count(sizes.sum(), "the number of vertices in a batch")
    shifts = np.repeat(sizes.cumsum() - sizes, [graph.num_edges for graph in graphs])
    members = np.stack([np.arange(num_vertices), np.repeat(np.arange(len(graphs)), sizes)])
    parts: list[Any] = [graph._handle.edge_index() for graph in graphs]
    counts, device = (num_vertices, len(graphs)), graphs[0].device
    if device.type == "cpu":
        return unchecked_batch(np.concatenate(parts, 1) + shifts, Graph(members, counts))
    edges = torch.cat(parts, 1) + torch.from_numpy(shifts).to(device)
    return unchecked_batch(edges, Graph(torch.from_numpy(members).to(device), counts))


@overload
def unbatch(batch: Batch) -> list[Graph]: ...
@overload
def unbatch(batch: Batch, vertex_rows: Tensor) -> list[Tensor]: ...
@overload
def unbatch(batch: Batch, *, edge_rows: Tensor) -> list[Tensor]: ...
def unbatch(
    batch: Batch, vertex_rows: Tensor | None = None, *, edge_rows: Tensor | None = None
) -> list[Graph] | list[Tensor]:
    """The graphs of a batch, or each graph's part of a tensor. Vertices and edges keep their order."""
    if not isinstance(batch, Batch):
        raise TypeError(f"unbatch takes a vc.Batch first, not {type(batch).__name__}")
    if vertex_rows is not None and edge_rows is not None:
        raise TypeError("unbatch splits either vertex_rows or edge_rows; call it once for each")
    owners, count = batch._owners, batch.num_graphs
    if vertex_rows is not None:
        return _split("vertex_rows", vertex_rows, owners, count)
    edges = batch.edge_index
    if edge_rows is not None:
        return _split("edge_rows", edge_rows, owners[edges[0]], count)
    sizes = batch.readout.in_degree
    places = owners.argsort(stable=True).argsort() - offsets_of(sizes)[owners]
    parts = _split("edges", places[edges].T, owners[edges[0]], count)
    return [Graph(part.T, size) for part, size in zip(parts, sizes.tolist(), strict=True)]


def collate(samples: Sequence[Any]) -> Any:
    """For `DataLoader(collate_fn=vc.collate)`. A sample is a graph, or tuples, lists and dicts that hold one.

    A field's type alone decides what is done. Graphs become a `Batch`. Tensors and arrays are concatenated,
    and have a row for each vertex, for each edge, or one for the graph. Numbers and 0-d tensors become a
    vector, and strings a list.
    """
    if len(samples) == 0:
        raise ValueError("collate needs at least one sample")
    return _collation.collate(samples, batch)


def check_owners(batch: ArrayLike, num_graphs: SupportsIndex | None) -> tuple[Tensor, int]:
    """A batch vector as int64, and the number of graphs."""
    if isinstance(batch, Tensor) and batch.dtype == torch.int64:
        owners = batch
    else:
        owners = _as_tensor(_as_integers(batch, "batch"))
    if owners.ndim != 1:
        raise ValueError(f"batch must be a vector with each vertex's graph, not {list(owners.shape)}")
    lowest, highest = map(int, owners.aminmax()) if owners.shape[0] else (0, -1)
    count = _as_count(max(highest, -1) + 1 if num_graphs is None else num_graphs, "the number of graphs")
    if lowest < 0 or highest >= count:
        stray = lowest if lowest < 0 else highest
        raise ValueError(f"batch names graph {stray}, but there are {count} graphs")
    return owners, count


def make_readout(batch: ArrayLike, num_graphs: SupportsIndex | None) -> Graph:
    """`Batch.readout` for a batch vector."""
    owners, count = check_owners(batch, num_graphs)
    vertices = torch.arange(owners.shape[0], device=owners.device)
    return Graph(torch.stack([vertices, owners]), (owners.shape[0], count))


def unchecked_batch(edges: ArrayLike, readout: Graph) -> Batch:
    """For edges that are known to stay within their graphs."""
    made = Batch.__new__(Batch)
    Graph.__init__(made, edges, readout.num_src)
    made._group_by(readout)
    return made


def offsets_of(sizes: Tensor) -> Tensor:
    """Where each of some consecutive ranges starts, and where the last ends."""
    return torch.nn.functional.pad(sizes.cumsum(0), (1, 0))


def _ascends(ids: Tensor) -> bool:
    return bool((ids[1:] >= ids[:-1]).all())


def _check_members(graphs: Sequence[Graph]) -> None:
    if not graphs:
        raise ValueError("a batch needs at least one graph")
    for index, graph in enumerate(graphs):
        if not isinstance(graph, Graph):
            raise TypeError(f"a batch is made of vc.Graphs, but item {index} is a {type(graph).__name__}")
        if graph.is_bipartite:
            raise ValueError(f"graph {index} is bipartite, and a batch has one set of vertices")
        if graph.device != graphs[0].device:
            raise ValueError(f"graph {index} is on {graph.device}, but graph 0 is on {graphs[0].device}")


def _split(name: str, rows: Tensor, owners: Tensor, num_graphs: int) -> list[Tensor]:
    rows = from_numpy(rows, name) if isinstance(rows, np.ndarray) else torch.as_tensor(rows)
    if rows.shape[:1] != owners.shape:
        raise ValueError(f"{name} must have {len(owners)} rows for this batch, not shape {list(rows.shape)}")
    if not _ascends(owners):
        rows = rows[owners.argsort(stable=True).to(rows.device)]
    return list(torch.split(rows, owners.bincount(minlength=num_graphs).tolist())) if num_graphs else []
