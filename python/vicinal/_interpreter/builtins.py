"""Python's builtins as a kernel sees them: over edges, they are reducers or give per-edge sequences."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vicinal._core import CompileError
from vicinal._interpreter.values import PerEdge, blank, evaluated, reduced, widened


def _sum(terms: PerEdge, /, start: Any = 0) -> Any:
    return start + reduced(
        terms, lambda rows: rows.sum(0, dtype=None if rows.dtype is torch.bool else rows.dtype)
    )


def _extreme(pick: Callable[[Tensor, int], Any], terms: PerEdge, /, **options: Any) -> Any:
    if set(options) != {"default"}:
        raise CompileError("a vertex may have no edges, so this needs `default=`, and takes nothing else")
    if not terms:
        return widened(options["default"], blank(terms.sample))
    # Along an axis, PyTorch gives the whole gradient to the first winner.
    return widened(reduced(terms, lambda rows: pick(rows, 0).values), options["default"])


def _zip(*sequences: Any, strict: bool = False) -> PerEdge:
    first = sequences[0]
    if not all(isinstance(each, PerEdge) and each.edges == first.edges for each in sequences):
        raise CompileError("these sequences are not over the same edges; zip first, then filter")
    return PerEdge(zip(*sequences), first.edges, lambda: tuple(each.sample for each in sequences))


def _enumerate(items: PerEdge, start: int = 0) -> PerEdge:
    return PerEdge(enumerate(items, start), items.edges, lambda: (start, items.sample))


def _same(items: PerEdge) -> PerEdge:
    return items


def _over_edges(builtin: Callable[..., Any], replacement: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(evaluated, args))
        return (replacement if args and isinstance(args[0], PerEdge) else builtin)(*args, **kwargs)

    return call


_REPLACEMENTS: dict[Callable[..., Any], Callable[..., Any]] = {
    sum: _sum,
    max: functools.partial(_extreme, torch.max),
    min: functools.partial(_extreme, torch.min),
    any: lambda terms: reduced(terms, lambda rows: rows.any(0)),
    all: lambda terms: reduced(terms, lambda rows: rows.all(0)),
    zip: _zip,
    enumerate: _enumerate,
    list: _same,
    tuple: _same,
}

# By `id`, since a callee need not be hashable.
OVER_EDGES = {id(builtin): _over_edges(builtin, each) for builtin, each in _REPLACEMENTS.items()}
