"""Defers operations that rearrange a tensor and leave the axis of its points whole."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vicinal.pyg._deferred import Deferred, defer_node, real, share_memory
from vicinal.pyg._nodes import Node, Unsupported, derive
from vicinal.pyg._operands import node_of, reshaped, without

type Args = tuple[Any, ...]
type Keywords = dict[str, Any]
_MIXES = "in a way that mixes edges"


def _viewing(
    arrange: Callable[[Node, int, Tensor], tuple[Node, int]],
) -> Callable[[Any, Args, Keywords], Any]:
    """`arrange` sees what the operation makes of a tensor without elements."""

    def rule(func: Any, args: Args, kwargs: Keywords) -> Deferred:
        node, axis = node_of(args[0])
        if kwargs.get("dtype") or any(isinstance(x, torch.dtype) for x in args):
            raise Unsupported("to change the dtype")
        others = [_blank(x) if isinstance(x, Tensor) else x for x in args[1:]]
        view = defer_node(*arrange(node, axis, func(_blank(args[0]), *others, **kwargs)))
        if args[0].state.value is not None:
            view.state.value = func(real(args[0]), *others, **kwargs)
        return share_memory(view, args[0])

    return rule


def _blank(x: Tensor) -> Tensor:
    return torch.empty(x.shape, device="meta")


@_viewing
def reshape(node: Node, axis: int, result: Tensor) -> tuple[Node, int]:
    shape, before = result.shape, math.prod(node.shape[:axis])
    for place, length in enumerate(shape):
        if length == node.points.count and math.prod(shape[:place]) == before:
            return reshaped(node, without(shape, place)), place
    raise Unsupported(_MIXES)


@_viewing
def expand(node: Node, axis: int, result: Tensor) -> tuple[Node, int]:
    place = axis + result.dim() - len(node.shape) - 1
    if result.shape[place] != node.points.count:
        raise Unsupported(_MIXES)
    shape = without(result.shape, place)
    return derive(node, f"{{0}}.expand({shape})", shape), place


def permute(func: Any, args: Args, kwargs: Keywords) -> Deferred:
    node, axis = node_of(args[0])
    # Where each axis goes shows in a shape that numbers them.
    order = func(torch.empty(list(range(len(node.shape) + 1)), device="meta"), *args[1:], **kwargs).shape
    rest = tuple(old - (old > axis) for old in order if old != axis)
    moved = (
        derive(node, f"{{0}}.permute({rest})", [node.shape[old] for old in rest]) if len(rest) > 1 else node
    )
    return share_memory(defer_node(moved, order.index(axis)), args[0])


def repeat(func: Any, args: Args, kwargs: Keywords) -> Deferred:
    node, axis = node_of(args[0])
    result = func(_blank(args[0]), *args[1:], **kwargs).shape
    place = axis + len(result) - len(node.shape) - 1
    if result[place] != node.points.count or 0 in node.shape:
        raise Unsupported(_MIXES)
    shape = without(result, place)
    counts = tuple(new // old for new, old in zip(shape, (1,) * (place - axis) + node.shape))
    return defer_node(derive(node, f"{{0}}.repeat({counts})", shape) if shape else node, place)


def select(x: Deferred, items: Args) -> Deferred:
    """Indexing by integers, slices, `None` and `...`."""
    node, axis = node_of(x)
    if not all(item is None or item is ... or type(item) in (int, slice) for item in items):
        raise Unsupported("with a tensor or a list as the index")
    shape = _blank(x)[items].shape
    rest = (slice(None),) * (x.dim() - sum(item is not None and item is not ... for item in items))
    split = items.index(...) if ... in items else len(items)
    texts: list[str] = []
    old = new = place = 0
    for item in (*items[:split], *rest, *items[split + 1 :]):
        if item is not None and old == axis:
            if type(item) is not slice or item.indices(node.points.count) != (0, node.points.count, 1):
                raise Unsupported(_MIXES)
            place = new
        else:
            texts.append(":".join(map(str, item.indices(x.shape[old]))) if type(item) is slice else str(item))
        old += item is not None
        new += type(item) is not int
    chosen = derive(node, f"{{0}}[{', '.join(texts)}]", without(shape, place)) if texts else node
    value = None if x.state.value is None else x.state.value[items]
    return share_memory(defer_node(chosen, place, value), x)
