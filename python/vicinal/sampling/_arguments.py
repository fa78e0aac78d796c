"""The samplers' arguments, checked and in the forms that the core takes."""

import weakref

import numpy as np
import numpy.typing as npt
import torch

from vicinal import _core
from vicinal.graph import ArrayLike, Graph, _as_array
from vicinal.kernel import draw_seed

Ids = npt.NDArray[np.int64]

# Made on first need, and kept for as long as the graph lives.
_copies_on_cpu: weakref.WeakKeyDictionary[Graph, _core.Graph] = weakref.WeakKeyDictionary()
_links: weakref.WeakKeyDictionary[Graph, _core.Links] = weakref.WeakKeyDictionary()


def check_graph(graph: object, caller: str, may_be_bipartite: bool = False) -> None:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"{caller} takes a vc.Graph, but got {type(graph).__name__}; "
            "make one with vc.Graph(edge_index, num_vertices)"
        )
    if graph.is_bipartite and not may_be_bipartite:
        raise ValueError(f"{caller} needs one set of vertices, but this graph is bipartite")


def edges_on_cpu(graph: Graph) -> _core.Graph:
    if isinstance(graph._handle, _core.Graph):
        return graph._handle
    if graph not in _copies_on_cpu:
        edges = graph.edge_index.cpu().numpy()
        _copies_on_cpu[graph] = _core.Graph(edges, graph.num_src, graph.num_dst, torch.get_num_threads())
    return _copies_on_cpu[graph]


def links_of(graph: Graph) -> _core.Links:
    if graph not in _links:
        _links[graph] = _core.Links(edges_on_cpu(graph), graph.is_bipartite, torch.get_num_threads())
    return _links[graph]


def as_vertices(values: ArrayLike | int, name: str, graph: Graph) -> Ids:
    """From ids, one id, or a mask. It is a copy, which no other thread can change once it is checked."""
    given = (
        values.cpu() if isinstance(values, torch.Tensor) else [values] if isinstance(values, int) else values
    )
    ids = np.array(_as_array(given, name, kinds="iub", described="integers or booleans"), ndmin=1)
    if ids.ndim != 1:
        raise ValueError(f"{name} must be a vector, not of shape {list(ids.shape)}")
    if ids.dtype.kind == "b":
        if len(ids) != graph.num_dst:
            raise ValueError(f"as a mask, {name} must have {graph.num_dst} entries, not {len(ids)}")
        return np.flatnonzero(ids)
    if len(outside := np.flatnonzero((ids < 0) | (ids >= graph.num_dst))):
        raise ValueError(
            f"{name}[{outside[0]}] is {ids[outside[0]]}, but vertex ids must be in range({graph.num_dst})"
        )
    return ids.astype(np.int64, copy=False)


def device_of(generator: torch.Generator | None) -> torch.device:
    if generator is not None and not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator, not {type(generator).__name__}")
    return torch.device("cpu") if generator is None else generator.device


def random_seed(generator: torch.Generator | None) -> int:
    return int(draw_seed(device_of(generator), generator))
