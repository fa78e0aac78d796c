"""Defers computations in which each edge's or vertex's result depends on its own rows alone."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from vicinal.kernel import draw_seed
from vicinal.pyg._deferred import Deferred, State, defer, defer_node, deferred_in, is_stored_by_edge, real
from vicinal.pyg._nodes import Expression, Node, Points, Unsupported
from vicinal.pyg._operands import converted, from_the_right, leader_of, node_of, reshaped, row_of, without
from vicinal.pyg._status import Reach, attempt
from vicinal.pyg._views import Args, Keywords

_ACROSS = "across the edges"


def elementwise(name: str, args: Args, kwargs: Keywords) -> Deferred:
    given = [*args, *kwargs.values()]
    leader = leader_of(given)
    points, axis = node_of(leader)[0].points, from_the_right(leader)
    rows = _promoted(given, [row_of(x, points, axis) for x in given])
    # A constant exponent becomes multiplications.
    expression = Expression(has_literals=name.endswith("pow"))
    node = expression.call(points, name, rows[: len(args)], dict(zip(kwargs, rows[len(args) :])))
    if not isinstance(node, Node):
        raise Unsupported("to find positions")
    return defer_node(node, axis + len(node.shape) + 1)


def _promoted(whole: Sequence[Any], rows: list[Any]) -> list[Any]:
    """A tensor without axes yields to the dtype of one with them, but a row may have lost its only axis."""
    for is_float in True, False:
        places = [
            place
            for place, row in enumerate(rows)
            if isinstance(row, Node | Tensor)
            and row.dtype != torch.bool
            and row.dtype.is_floating_point == is_float
        ]
        if len({rows[place].dtype for place in places}) > 1:
            deciding = [place for place in places if whole[place].dim()] or places
            dtype = functools.reduce(torch.promote_types, [rows[place].dtype for place in deciding])
            rows = [converted(row, dtype) if place in places else row for place, row in enumerate(rows)]
    return rows


def dropout(name: str, args: Args, kwargs: Keywords) -> Deferred:
    given = {"p": 0.5, "training": True} | dict(zip(("input", "p", "training"), args)) | kwargs
    x: Any = given["input"]
    if not given.get("train", given["training"]) or given["p"] == 0:
        return x  # type: ignore[no-any-return]
    node, axis = node_of(x)
    if node.points.edges is None:
        raise Unsupported("")  # bound to the edges, a vertex's row would get a mask for each
    operands = node, given["p"], draw_seed(x.device)
    return defer_node(
        Node(node.points, "dropout({0}, {1}, True, {2})", operands, (node.shape, node.dtype)), axis
    )


def convert(func: Any, args: Args, kwargs: Keywords) -> Deferred:
    node, axis = node_of(args[0])
    result = func(*map(_empty_like, args), **{name: _empty_like(x) for name, x in kwargs.items()})
    if not isinstance(result, Tensor) or result.device != args[0].device:
        raise Unsupported("to change the device")
    if result.dtype == node.dtype and not kwargs.get("copy"):
        return args[0]  # type: ignore[no-any-return]
    cast = converted(node, result.dtype)
    if result.dtype in (torch.int32, torch.int64):
        cast.id_of = node.id_of
    return defer_node(cast, axis)


def _empty_like(x: Any) -> Any:
    return torch.empty(0, dtype=x.dtype, device=x.device) if isinstance(x, Deferred) else x


def create(func: Any, args: Args, kwargs: Keywords) -> Any:
    """`new_zeros`, `ones_like` and so on, which need no element of their model."""
    model, name = args[0], func.__name__
    fill = 0 if "zeros" in name else 1 if "ones" in name else None
    if fill is None or set(kwargs) - {"dtype"}:
        blank = (
            _empty_like(model)
            if name.startswith("new_")
            else _empty_like(model).new_empty(()).expand(model.shape)
        )
        return func(blank, *real(args[1:]), **kwargs)
    shape = model.shape if name.endswith("_like") else args[1] if isinstance(args[1], Sequence) else args[1:]
    state = State()
    state.fill = fill
    return defer(state, shape, kwargs.get("dtype") or model.dtype, model.device, False)


def along(position: int, default: int | None = None) -> Callable[[str, Args, Keywords], Any]:
    """For an operation along the axes `dim`, which is its argument at `position`."""

    def rule(name: str, args: Args, kwargs: Keywords) -> Any:
        dim = args[position] if len(args) > position else kwargs.get("dim", default)
        if name.endswith((".max", ".min")) and (isinstance(dim, Tensor) or "other" in kwargs):
            return elementwise(name + "imum", args, kwargs)
        if any(isinstance(x, Tensor) for x in kwargs.values()):
            raise Unsupported("with a tensor by keyword")
        leader = leader_of(args)
        node, axis = node_of(leader)
        is_stacked = name.endswith("stack")
        rank = len(node.shape) + 1 + is_stacked
        dims = [dim] if type(dim) is int else dim
        if not (
            isinstance(dims, list | tuple)
            and dims
            and all(type(each) is int and -rank <= each < rank for each in dims)
        ):
            raise Unsupported(_ACROSS)
        dims = [each % rank for each in dims]
        place = axis + (is_stacked and dims[0] <= axis)
        if place in dims:
            raise Unsupported(_ACROSS)
        shifted: Any = [each - (each > place) for each in dims]
        shifted = shifted[0] if type(dim) is int else shifted
        rows = [_rows_of(x, node.points, from_the_right(leader), leader.dim()) for x in args]
        if len(args) > position:
            rows[position] = shifted
        result = Expression(True).call(
            node.points, name, rows, kwargs | ({} if len(args) > position else {"dim": shifted})
        )

        def placed(part: Node) -> Deferred:
            is_reduced = len(part.shape) < rank - 1
            return defer_node(part, place - is_reduced * sum(each < place for each in dims))

        return placed(result) if isinstance(result, Node) else type(result)([placed(part) for part in result])

    return rule


def _rows_of(x: Any, points: Points, axis: int, rank: int) -> Any:
    if isinstance(x, list | tuple):
        return [_rows_of(item, points, axis, rank) for item in x]
    if isinstance(x, Tensor) and x.dim() != rank:
        raise Unsupported("with tensors of different ranks")
    return row_of(x, points, axis)


def _as_batch_of_one(
    name: str, args: Sequence[Any], axes: dict[int, int], kwargs: Keywords, result_axis: int
) -> Deferred:
    """Runs an operation as it was written. `axes` has the negative axis of the points in some of `args`."""
    points = node_of(leader_of([args[place] for place in axes]))[0].points
    running = attempt.get()
    if not points.are_edges and not (running and running.reach is Reach.FORWARD):
        raise Unsupported("")  # PyTorch does as well with small matrices
    shared = [x for place, x in enumerate(args) if place not in axes]
    if any(map(is_stored_by_edge, deferred_in([shared, list(kwargs.values())]))):
        raise Unsupported(_ACROSS)
    operands = [real(x) if place not in axes else None for place, x in enumerate(args)]
    for place, axis in axes.items():
        row, shape = row_of(args[place], points, axis), list(args[place].shape)
        if isinstance(row, Node):
            shape[axis] = 1
        operands[place] = reshaped(row, shape) if isinstance(row, Node) else real(args[place])
    keywords = {key: real(x) for key, x in kwargs.items()}
    if running and name.endswith("linear") and args[1].requires_grad:
        running.kept_anyway.add(id(args[0].state.value))
    device = points.device.type
    if torch.is_autocast_enabled(device) and name.endswith(("linear", "matmul", "mm", "einsum")):
        dtype = torch.get_autocast_dtype(device)
        operands = [
            converted(x, dtype) if getattr(x, "dtype", None) == torch.float32 else x for x in operands
        ]
    node = Expression(True).call(points, name, operands, keywords)
    return defer_node(reshaped(node, without(node.shape, result_axis)), result_axis % len(node.shape))


def on_last_axes(name: str, args: Args, kwargs: Keywords) -> Deferred:
    """`linear` works on one, and the norms on those of their `normalized_shape`."""
    _, axis = node_of(args[0])
    mixed = 1 if name.endswith("linear") else len(args[1])
    if axis >= args[0].dim() - mixed:
        raise Unsupported(_ACROSS)
    return _as_batch_of_one(name, args, {0: from_the_right(args[0])}, kwargs, axis)


def on_a_batch(name: str, args: Args, kwargs: Keywords) -> Deferred:
    if kwargs.get("training"):
        raise Unsupported("in training, where it needs the statistics of them all")
    if node_of(args[0])[1] != 0:
        raise Unsupported(_ACROSS)
    return _as_batch_of_one(name, args, {0: from_the_right(args[0])}, kwargs, 0)


def matmul(name: str, args: Args, kwargs: Keywords) -> Deferred:
    if len(args) != 2:
        raise Unsupported("with keywords")
    leader = leader_of(args)
    axis = from_the_right(leader)
    if axis < -2:
        lost = any(x.dim() == 1 for x in args)
        return _as_batch_of_one(name, args, {0: axis, 1: axis}, kwargs, axis + lost)
    if axis == -1 or leader is not args[0]:
        raise Unsupported(_ACROSS)
    return _as_batch_of_one(name, args, {0: axis}, kwargs, axis + (args[1].dim() == 1))


def einsum(name: str, args: Args, kwargs: Keywords) -> Deferred:
    equation, *tensors = args
    tensors = list(tensors[0]) if isinstance(tensors[0], list | tuple) else tensors
    if not isinstance(equation, str) or "." in equation or "->" not in equation:
        raise Unsupported("without an explicit equation")
    inputs, _, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    leader = leader_of(tensors)
    letter = next(term for term, x in zip(terms, tensors) if x is leader)[node_of(leader)[1]]
    if letter not in output or any(term.count(letter) > 1 for term in terms):
        raise Unsupported(_ACROSS)
    axes = {1 + place: term.index(letter) - len(term) for place, term in enumerate(terms) if letter in term}
    return _as_batch_of_one(name, [equation, *tensors], axes, kwargs, output.index(letter))
