"""Reuses what layers derive from their edges, for as long as those have the same contents."""

import functools
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from vicinal._contents import Contents, by_identity, find_contents
from vicinal.pyg._status import attempt


class _Result:
    def __init__(self, value: Any) -> None:
        self.value = value
        self.parts = [by_identity.get(id(x)) or Contents(x) for x in _items(value) if isinstance(x, Tensor)]


_results: WeakValueDictionary[Hashable, _Result] = WeakValueDictionary()


def contents_of(tensor: Tensor) -> Contents:
    """The same object for equal tensors, which the running layer keeps for its next call."""
    found = find_contents(tensor)
    _keep(found)
    return found


def reusing(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a pure function of edges and their weights, which returns a tensor or a tuple."""

    @functools.wraps(function)
    def reuse(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if attempt.get() is None or not all(map(_is_comparable, given)):
            return function(*args, **kwargs)
        key = function, torch.get_default_dtype(), *kwargs, *map(_key_of, given)
        result = _results.get(key)
        if not (result and all(part.is_intact for part in result.parts)):
            with torch.inference_mode(False):
                value = function(*map(_own, args), **{name: _own(x) for name, x in kwargs.items()})
            result = _results[key] = _Result(value)
        _keep(result)
        # Layers often change weights in place.
        lent = [x.clone() if _is_weights(x) else x for x in _items(result.value)]
        return tuple(lent) if isinstance(result.value, tuple) else lent[0]

    return reuse


def released(tensor: Tensor) -> Tensor:
    """What the caller may have of a layer's result."""
    return tensor.clone() if id(tensor) in by_identity else tensor


def _keep(thing: object) -> None:
    if running := attempt.get():
        running.reused.append(thing)


def _items(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _is_weights(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout == torch.strided and x.is_floating_point()


def _is_comparable(x: Any) -> bool:
    """Rows of edge features would cost more to copy and compare than they save."""
    if not isinstance(x, Tensor):
        return x is None or isinstance(x, int | float | str | torch.dtype)
    if type(x) is not Tensor or x.requires_grad:
        return False
    if x.layout == torch.strided:
        return x.dim() == 1 or (x.dim() == 2 and len(x) == 2)
    return x.layout in (torch.sparse_coo, torch.sparse_csr) and x.dim() == 2


def _key_of(x: Any) -> object:
    if not isinstance(x, Tensor):
        return type(x), x
    if x.layout == torch.strided:
        return contents_of(x)
    if x.layout == torch.sparse_csr:
        return x.shape, *map(contents_of, (x.crow_indices(), x.col_indices(), x.values()))
    return x.shape, x.is_coalesced(), *map(contents_of, (x._indices(), x._values()))


def _own(x: Any) -> Any:
    """A copy, since the result may share memory with an argument."""
    if not isinstance(x, Tensor):
        return x
    return contents_of(x).tensor if x.layout == torch.strided else x.clone()
