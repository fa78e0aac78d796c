"""Defers the operations that go between vertices, tables and edges."""

from typing import Any

import torch
from torch import Tensor

from vicinal.pyg import _views
from vicinal.pyg._deferred import Deferred, State, defer, defer_node, is_stored_by_edge, real
from vicinal.pyg._nodes import Node, Points, Unsupported, as_it_is_now, bound
from vicinal.pyg._operands import converted, is_loose, node_of, read_rows, row_of, without
from vicinal.pyg._reuse import contents_of
from vicinal.pyg._views import Args, Keywords

_REDUCERS = {"sum": "sum({0})", "amax": "max({0}, default=%s)", "amin": "min({0}, default=%s)"}


def defer_edges(edge_index: Tensor) -> Deferred:
    state = State(value=edge_index)
    state.edges = Points(contents_of(edge_index), edge_index.shape[1])
    return defer(state, edge_index.shape, edge_index.dtype, edge_index.device, False)


def defer_features(tensor: Tensor, edge_index: Deferred) -> Deferred:
    """A tensor with a row for each edge, so that the work on it is deferred too."""
    assert edge_index.state.edges
    return defer_node(read_rows(edge_index.state.edges, "e", tensor, 0), 0, tensor)


def defer_loose(tensor: Tensor) -> Deferred:
    return defer_node(read_rows(Points(None, len(tensor)), "v", tensor, 0), 0, tensor)


def _endpoints(edge_index: Deferred, edges: Points, end: int) -> Deferred:
    node = converted(Node(edges, f"{{end{end}}}.id", (), ((), torch.int64)), real(edge_index).dtype)
    node.id_of = end
    return defer_node(node, 0, real(edge_index)[end])


def unbind_edges(edge_index: Deferred, edges: Points) -> tuple[Deferred, ...]:
    return _endpoints(edge_index, edges, 0), _endpoints(edge_index, edges, 1)


def get_item(_: Any, args: Args, kwargs: Keywords) -> Deferred:
    x, items = args[0], args[1] if isinstance(args[1], tuple) else (args[1],)
    whole = slice(None)
    places = [place for place, item in enumerate(items) if not (type(item) is slice and item == whole)]
    if (
        isinstance(x, Deferred)
        and x.state.edges
        and places == [0]
        and type(items[0]) is int
        and -2 <= items[0] < 2
    ):
        return _endpoints(x, x.state.edges, items[0] % 2)
    if len(places) == 1 and isinstance(items[places[0]], Deferred):
        return _take(x, places[0], items[places[0]])
    return _views.select(x, items)


def index_select(_: Any, args: Args, kwargs: Keywords) -> Deferred:
    given = dict(zip(("input", "dim", "index"), args)) | kwargs
    if "out" in given:
        raise Unsupported("with `out`")
    return _take(given["input"], given["dim"], given["index"])


def embedding(_: Any, args: Args, kwargs: Keywords) -> Deferred:
    if any(value is not None and value is not False for name, value in kwargs.items() if name != "norm_type"):
        raise Unsupported("with such options")
    return _take(args[1], 0, args[0])


def _take(source: Tensor, dim: int, index: Any) -> Deferred:
    key, _ = node_of(index)
    if key.shape or key.dtype not in (torch.int32, torch.int64) or not -source.dim() <= dim < source.dim():
        raise Unsupported("with such an index")
    dim %= source.dim()
    held = source.state.node if isinstance(source, Deferred) and source.state.value is None else None
    if (
        held
        and held.points.edges is key.points.edges
        and key.id_of is not None
        and held.points.end == key.id_of
        and node_of(source)[1] == dim
    ):
        node = Node(key.points, "{0}", (held,), (held.shape, held.dtype))
    elif isinstance(source, Deferred) and is_stored_by_edge(source):
        raise Unsupported("to read other edges' rows")
    elif key.id_of is None:
        node = read_rows(key.points, "{1}", as_it_is_now(real(source)), dim, key)
    else:
        handle = f"{{end{key.id_of}}}"
        if held and is_loose(source, source.shape[dim]) and node_of(source)[1] == dim:
            node = bound(held, key.points, handle, {})
        else:
            node = read_rows(key.points, handle, real(source), dim)
        node.length = key.id_of, source.shape[dim]
    node.is_costly = True
    return defer_node(node, dim)


def gather(_: Any, args: Args, kwargs: Keywords) -> Deferred:
    """Only the choice of columns within each row."""
    given = dict(zip(("input", "dim", "index"), args)) | kwargs
    rows, axis = node_of(given["input"])
    if len(rows.shape) != 1 or axis != 0 or given["dim"] not in (1, -1) or given["index"].dim() != 2:
        raise Unsupported("other than along the columns of a matrix")
    columns = row_of(given["index"], rows.points, -2)
    if len(given["index"]) != rows.points.count:
        raise Unsupported("with an index of another length")
    return defer_node(Node(rows.points, "{0}[{1}]", (rows, columns), (tuple(columns.shape), rows.dtype)), 0)


def scatter(func: Any, args: Args, kwargs: Keywords) -> Deferred:
    """`scatter_add`, `scatter_reduce` and `index_add`, out of place."""
    given = dict(zip(("input", "dim", "index", "src", "reduce"), args)) | kwargs
    base, index, terms = given["input"], given["index"], given["src" if "src" in given else "source"]
    how, includes_base = given.get("reduce", "sum"), given.get("include_self", True)
    key, axis = node_of(index)
    dim = given["dim"] % base.dim()
    is_vector = func.__name__.startswith("index_")
    if key.id_of is None or given.get("alpha", 1) != 1 or how not in _REDUCERS:
        raise Unsupported(
            f"with reduce={how!r}" if how not in _REDUCERS else "with an index that is no end of the edges"
        )
    fits = not key.shape if is_vector else axis == dim and index.shape == terms.shape
    if (
        not fits
        or without(base.shape, dim) != without(terms.shape, dim)
        or base.dtype != terms.dtype
        or terms.shape[dim] != key.points.count
    ):
        raise Unsupported("with such shapes")
    if not isinstance(base, Deferred) and not isinstance(terms, Deferred):
        raise Unsupported("")  # nothing to fuse, as in counting degrees
    vertices = Points(key.points.edges, base.shape[dim], key.id_of)
    operands = [row_of(terms, key.points, dim - base.dim())]
    is_zero = isinstance(base, Deferred) and base.state.fill == 0
    code = _REDUCERS[how].replace("%s", "0" if is_zero else "{1}")
    if not is_zero:
        operands.append(row_of(base, vertices, dim - base.dim()))
    if how == "sum" and not is_zero:
        code = f"{{1}} + {code}" if includes_base else f"{code} if v.in_degree > 0 else {{1}}"
    elif how != "sum" and includes_base:
        code = f"{code}.clamp({'min' if how == 'amax' else 'max'}={'0' if is_zero else '{1}'})"
    return _reduction(vertices, code, operands, dim)


def aggregate(how: str, terms: Tensor, index: Tensor, dim: int, count: int) -> Deferred:
    """What PyG's `scatter` comes to, in one step. On a small graph its dozen take longer than the kernel."""
    (rows, axis), (key, _) = node_of(terms), node_of(index)
    if (
        key.id_of is None
        or key.shape
        or not rows.points.matches(key.points)
        or axis != dim % terms.dim()
        or not rows.dtype.is_floating_point
    ):
        raise Unsupported("")
    code = "mean({0})" if how == "mean" else _REDUCERS[how].replace("%s", "0")
    return _reduction(Points(key.points.edges, count, key.id_of), code, [rows], axis)


def _reduction(vertices: Points, code: str, operands: list[Any], axis: int) -> Deferred:
    node = Node(vertices, code, operands, (tuple(operands[0].shape), operands[0].dtype))
    node.is_costly = True
    return defer_node(node, axis)
