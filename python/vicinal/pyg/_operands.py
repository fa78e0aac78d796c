"""Lines up the tensors of one operation, so that it can run on one row of each."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vicinal.pyg._deferred import Deferred, deferred_in, is_stored_by_edge, real
from vicinal.pyg._nodes import Node, Points, Unsupported, bound, derive


def node_of(x: Any) -> tuple[Node, int]:
    """With the axis of its points."""
    if not isinstance(x, Deferred) or x.state.node is None:
        raise Unsupported("in that place")
    return x.state.node, x.state.axis


def leader_of(things: Sequence[Any]) -> Deferred:
    """The operand whose points the result has: one that must not be stored, if there is any."""
    candidates = [x for x in deferred_in(things) if x.state.node is not None]
    if not candidates:
        raise Unsupported("")
    return max(
        candidates,
        key=lambda x: (is_stored_by_edge(x), node_of(x)[0].points.edges is not None, x.state.value is None),
    )


def from_the_right(x: Deferred) -> int:
    """The axis of its points, as a negative number, which broadcasting leaves as it is."""
    node, axis = node_of(x)
    return axis - len(node.shape) - 1


def row_of(x: Any, points: Points, axis: int) -> Any:
    """What each point has of `x`: a node if its negative `axis` runs over them, or else what they share."""
    if not isinstance(x, Tensor):
        return x
    if isinstance(x, Deferred):
        state = x.state
        if state.node is not None and state.node.points.matches(points) and from_the_right(x) == axis:
            return state.node
        if is_loose(x, points.count) and from_the_right(x) == axis:
            return bound(node_of(x)[0], points, points.handle, {})
        if is_stored_by_edge(x):
            raise Unsupported("with the edges along different axes")
        if state.fill is not None and x.dim() >= -axis and x.shape[axis] == points.count:
            shape = without(x.shape, axis)
            return Node(points, f"torch.full({shape}, {state.fill}, dtype={x.dtype})", (), (shape, x.dtype))
        x = real(x)
    if x.dim() < -axis:
        return x
    if x.shape[axis] == 1:
        return x.squeeze(axis)
    if x.shape[axis] != points.count:
        raise Unsupported("with a tensor of another length")
    return read_rows(points, points.handle, x, axis)


def is_loose(x: Any, count: int) -> bool:
    node = x.state.node if isinstance(x, Deferred) else None
    return node is not None and node.points.edges is None and node.points.count == count


def read_rows(points: Points, handle: str, tensor: Tensor, axis: int, *operands: Node) -> Node:
    rows = tensor.movedim(axis, 0) if axis % tensor.dim() else tensor
    return Node(points, f"{{0}}[{handle}]", (rows, *operands), (tuple(rows.shape[1:]), rows.dtype))


def reshaped(x: Any, shape: Sequence[int]) -> Any:
    return x if x.shape == tuple(shape) else derive(x, f"{{0}}.reshape({tuple(shape)})", shape)


def converted(x: Any, dtype: torch.dtype) -> Any:
    if not isinstance(x, Node):
        return x.to(dtype)
    return x if x.dtype == dtype else Node(x.points, f"{{0}}.to({dtype})", (x,), (x.shape, dtype))


def without(items: Sequence[int], axis: int) -> tuple[int, ...]:
    axis %= len(items)
    return *items[:axis], *items[axis + 1 :]
