"""Checks what a layer is called with, and brings it into the form that kernels take."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from vicinal._contents import find_contents
from vicinal._host import from_numpy
from vicinal._untraced import untraced
from vicinal.graph import ArrayLike, Graph
from vicinal.nn._dense import is_plain

type Edges = Graph | ArrayLike
type Features = Tensor | tuple[Tensor, Tensor | None]
type Size = tuple[int | None, int | None] | None

# The graphs of an edge_index last as long as the caller's tensor does.
_contents_in_use = WeakIdKeyDictionary()
_derived: WeakKeyDictionary[Graph, dict[Hashable, Any]] = WeakKeyDictionary()


def as_graph(g: Edges, num_src: int, num_dst: int) -> Graph:
    """A graph of these sizes. One made from an `edge_index` is bipartite if they differ."""
    if isinstance(g, Graph):
        if g.num_src != num_src or g.num_dst != num_dst:
            raise ValueError(
                f"the features have rows for {_count(num_src, num_dst)}, "
                f"but the graph has {_count(g.num_src, g.num_dst)}"
            )
        return g
    return _graph_of_edges(g, num_src, num_dst)


@untraced
def _graph_of_edges(g: ArrayLike, num_src: int, num_dst: int) -> Graph:
    if isinstance(g, Tensor) and g.layout != torch.strided:
        raise TypeError("g must be a vc.Graph or an edge_index; convert a sparse adj_t with Graph.from_pyg")
    if not isinstance(g, Tensor) or g.dim() != 2 or len(g) != 2:
        return Graph(g, num_src if num_src == num_dst else (num_src, num_dst))
    contents = _contents_in_use[g] = find_contents(g)
    return contents.graph(1, num_src, num_dst)


def sides(
    x: Features, g: Edges, size: Size = None, *, batched: bool = False
) -> tuple[Tensor, Tensor | None, Graph]:
    """The sources' rows, the destinations' rows, and the graph between them.

    If `batched`, features may be `[..., N, F]`, and come back as `[N, ..., F]`; `vertices_last` undoes that.
    """
    x_dst: Tensor | None
    if isinstance(x, tuple | list):
        if len(x) != 2:
            raise ValueError(f"x must be a tensor or (x_src, x_dst), but has {len(x)} items")
        x_src = _vertices_first(x[0], batched)
        x_dst = None if x[1] is None else _vertices_first(x[1], batched)
    else:
        x_src = x_dst = _vertices_first(x, batched)
        if isinstance(g, Graph) and _is_block(g):
            x_dst = x_src[: g.num_dst]
    num_src = x_src.shape[0]
    if x_dst is not None:
        num_dst = x_dst.shape[0]
    elif isinstance(g, Graph):
        num_dst = g.num_dst
    else:
        num_dst = num_src if size is None or size[1] is None else size[1]
    if size is not None and (size[0] not in (None, num_src) or size[1] not in (None, num_dst)):
        raise ValueError(f"size is {tuple(size)}, but there are {_count(num_src, num_dst)}")
    return x_src, x_dst, as_graph(g, num_src, num_dst)


def both_sides(layer: object, x: Features, g: Edges) -> tuple[Tensor, Tensor, Graph]:
    """`sides`, for a layer that cannot do without the destinations' rows."""
    x_src, x_dst, graph = sides(x, g)
    if x_dst is None:
        raise ValueError(f"{type(layer).__name__} needs the destinations' features, but x[1] is None")
    return x_src, x_dst, graph


def one_side(layer: object, x: Tensor, g: Edges, *, batched: bool = False) -> tuple[Tensor, Graph]:
    """`sides`, for a layer whose sources and destinations are the same vertices."""
    has_two_sides = isinstance(g, Graph) and (g.num_src != g.num_dst or _is_block(g))
    if has_two_sides or isinstance(x, tuple | list):
        raise ValueError(
            f"{type(layer).__name__} needs one set of vertices, so it takes no bipartite graph, "
            "sampled block or pair of features"
        )
    x = _vertices_first(x, batched)
    graph = as_graph(g, x.shape[0], x.shape[0])
    if graph.is_bipartite:  # between a type of vertex and itself, since one x serves both sides
        return x, derived(graph, one_side, lambda: Graph(graph.edge_index, graph.num_dst))
    return x, graph


def vertices_last(out: Tensor) -> Tensor:
    """From `[N, ..., F]` back to `[..., N, F]`."""
    return out if out.dim() == 2 else out.movedim(0, -2)


def check_width(name: str, tensor: Tensor, expected: int) -> None:
    if tensor.shape[-1] != expected:
        raise ValueError(f"{name} has a feature width of {tensor.shape[-1]}, but the layer takes {expected}")


def check_dtype(name: str, tensor: Tensor, expected: torch.dtype) -> None:
    if tensor.dtype != expected and not torch.is_autocast_enabled(tensor.device.type):
        raise TypeError(f"{name} has dtype {tensor.dtype}, but the layer takes {expected}")


def check_input(name: str, tensor: Tensor, *linears: torch.nn.Linear | None, repeats: int = 1) -> None:
    """Checks that each of `linears` takes the rows of `tensor`, or that many `repeats` of them side by side.

    A lazy one gets its width here, since a kernel cannot give it one.
    """
    for linear in linears:
        if isinstance(linear, torch.nn.LazyLinear):
            is_loaded = not linear.has_uninitialized_params()
            width = linear.weight.shape[1] if is_loaded else repeats * tensor.shape[-1]
            with torch.inference_mode(False):  # it may be trained later
                linear(torch.empty(0, width, dtype=linear.weight.dtype, device=linear.weight.device))
        if linear is not None:
            check_width(name, tensor, linear.in_features // repeats)
            weight = linear._parameters.get("weight")  # reading the attribute would run a parametrization
            if weight is not None and weight.dtype != tensor.dtype and is_plain(linear):
                check_dtype(name, tensor, weight.dtype)


def edge_tensor(name: str, values: ArrayLike, graph: Graph) -> Tensor:
    if isinstance(values, Tensor):
        return values
    if not isinstance(values, np.ndarray):
        raise TypeError(f"{name} must be a tensor or a NumPy array, not {type(values).__name__}")
    return from_numpy(values, name).to(graph.device)  # type: ignore[no-any-return]


def edge_features(
    edge_attr: Tensor | None, graph: Graph, edge_dim: int | None, linear: torch.nn.Linear | None = None
) -> Tensor | None:
    """As `[E, edge_dim]`, or as `linear` takes them. They are given exactly if there is an `edge_dim`."""
    if edge_dim is None:
        if edge_attr is not None:
            raise ValueError("edge_attr is given, but the layer was built without edge_dim")
        return None
    if edge_attr is None:
        raise ValueError("edge_attr is missing, but the layer was built to take features for each edge")
    edge_attr = edge_rows("edge_attr", edge_attr, graph)
    if linear is None:
        check_width("edge_attr", edge_attr, edge_dim)
    check_input("edge_attr", edge_attr, linear)
    return edge_attr


def edge_rows(name: str, values: Tensor, graph: Graph) -> Tensor:
    """Features of the edges as `[E, F]`. A vector is one feature."""
    values = edge_tensor(name, values, graph)
    if values.dim() not in (1, 2) or values.shape[0] != graph.num_edges:
        raise ValueError(
            f"{name} must have a row for each of the {graph.num_edges} edges, not shape {list(values.shape)}"
        )
    return values.unsqueeze(1) if values.dim() == 1 else values


def edge_scalars(name: str, values: Tensor | None, graph: Graph) -> Tensor | None:
    """One number for each edge, as `[E]`."""
    if values is None:
        return None
    values = edge_tensor(name, values, graph)
    if values.shape == (graph.num_edges,):
        return values
    if values.shape != (graph.num_edges, 1):
        raise ValueError(
            f"{name} must have shape [{graph.num_edges}], one per edge, not {list(values.shape)}"
        )
    return values.squeeze(1)


@untraced  # or torch.compile would compile again for each graph
def derived[T](graph: Graph, key: Hashable, make: Callable[[], T]) -> T:
    """`make()`, once for each graph and key. The result must not hold `graph`, or neither is freed."""
    known = _derived.setdefault(graph, {})
    if key not in known:
        with torch.inference_mode(False):  # it may be trained with later
            known[key] = make()
    return known[key]  # type: ignore[no-any-return]


def derived_tensors[T](graph: Graph, key: Hashable, make: Callable[[], T]) -> T:
    """`derived`, for what is cheap enough to repeat where a look-up would break a compiled graph."""
    return make() if torch.compiler.is_dynamo_compiling() else derived(graph, key, make)


def _is_block(graph: Graph) -> bool:
    return getattr(graph, "dst_is_prefix", False)


def _vertices_first(x: Tensor, batched: bool) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"x must be a tensor, not {type(x).__name__}")
    if x.dim() == 2:
        return x
    if x.dim() < 2 or not batched:
        axes = "[..., vertices, features]" if batched else "[vertices, features]"
        raise ValueError(f"x must have shape {axes}, not {list(x.shape)}")
    return x.movedim(-2, 0)


def _count(num_src: int, num_dst: int) -> str:
    return f"{num_src} vertices" if num_src == num_dst else f"{num_src} sources and {num_dst} destinations"
