"""The few ways in which PyTorch's operations differ inside a kernel."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from vicinal import _host
from vicinal._interpreter.rehearsal import Rehearsal

_CASTS = (Tensor.to, Tensor.type, Tensor.float, Tensor.double, Tensor.half, Tensor.bfloat16)
_NORMS = (Tensor.norm, torch.norm, torch.linalg.norm, torch.linalg.vector_norm)
_BEATS = {"maximum": torch.gt, "max": torch.gt, "minimum": torch.lt, "min": torch.lt}


class TensorRules(TorchFunctionMode):
    """Follows where each tensor comes from. Its tables hold the tensors, so that no `id` is reused."""

    def __init__(self, rehearsal: Rehearsal, widest_float: torch.dtype) -> None:
        super().__init__()
        self.widest_float = widest_float
        self.rounded_a_count = False
        self.inputs: dict[int, tuple[Tensor, str]] = {}
        self.accumulators: dict[int, Tensor] = {}
        self._rehearsal = rehearsal
        self._arrays: dict[int, tuple[object, Tensor]] = {}
        self._made: dict[int, Tensor] = {}
        self._counts: dict[int, Tensor] = {}

    @property
    def has_only_arrays(self) -> bool:
        return 0 < len(self._arrays) == len(self.inputs)

    def read(self, value: Any, name: str) -> Any:
        """`value` as the kernel sees it. A tensor or array that the kernel did not make is an input."""
        if isinstance(value, np.generic):
            return _host.from_numpy(value, name)
        if isinstance(value, np.ndarray):
            if id(value) not in self._arrays:
                self._arrays[id(value)] = value, _host.from_numpy(value, name)
            value = self._arrays[id(value)][1]
        if isinstance(value, Tensor) and id(value) not in self._made:
            self.inputs[id(value)] = value, name
            if value.dtype == torch.float64:
                self.widest_float = torch.float64
        return value

    def counted(self, tensor: Tensor) -> Tensor:
        """Marks a degree or an id, from which floats are made in the widest dtype."""
        self._counts[id(tensor)] = tensor
        return tensor

    def forget_intermediates(self) -> None:
        self._made.clear()
        self._counts.clear()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        run = self._rehearse if self._rehearsal.active else self._run
        result = run(func, args, kwargs or {})
        self._made.update((id(each), each) for each in _tensors_in(result))
        return result

    def _run(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if func is Tensor.__getitem__:
            return self._index(*args)
        operands = _tensors_in([*args, *kwargs.values()])
        beats = _BEATS.get(func.__name__)
        if beats and len(operands) == 2 and any(id(each) in self.accumulators for each in operands):
            return self._keep_first_winner(beats, *operands)
        result = func(*args, **kwargs)
        if func in _NORMS and args and result.requires_grad and not result.all():
            return _flat_at_zero(lambda x: func(x, *args[1:], **kwargs), args[0], result == 0)
        if not isinstance(result, Tensor) or not any(id(each) in self._counts for each in operands):
            return result
        if not result.is_floating_point():
            return self.counted(result)
        if func in _CASTS or kwargs.get("dtype") or any(each.is_floating_point() for each in operands):
            return result
        self.rounded_a_count |= self.widest_float != torch.float64
        args, kwargs = tree_map_only(Tensor, self._as_widest_float, (args, kwargs))
        return func(*args, **kwargs)

    def _index(self, tensor: Tensor, key: Any) -> Tensor:
        first = key[0] if isinstance(key, tuple) and key else key
        if hasattr(first, "check_rows") and id(tensor) in self.inputs:
            first.check_rows(*self.inputs[id(tensor)])
        return self.counted(tensor[key]) if id(tensor) in self._counts else tensor[key]

    def _as_widest_float(self, tensor: Tensor) -> Tensor:
        is_condition = tensor.dtype == torch.bool and id(tensor) not in self._counts
        return tensor if is_condition else tensor.to(self.widest_float)

    def _keep_first_winner(self, beats: Callable[..., Tensor], best: Tensor, term: Tensor) -> Tensor:
        if id(best) not in self.accumulators:
            best, term = term, best
        result = torch.where(beats(term, best) | term.isnan(), term, best)
        self.accumulators[id(result)] = result
        return result

    def _rehearse(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Stand-ins hold arbitrary values, so what fails on account of a value gets a harmless one."""
        if func is Tensor.__bool__:
            return self._rehearsal.decide(func(*args))
        if func in (Tensor.item, Tensor.__float__, Tensor.__int__):
            return func(torch.ones_like(args[0]))
        with contextlib.suppress(IndexError, RuntimeError):
            return self._run(func, args, kwargs)
        with contextlib.suppress(IndexError, RuntimeError):
            return self._run(func, _filled(args, 0), kwargs)  # an index outside its table
        return self._run(func, _filled(args, 1), kwargs)  # a divisor of zero


def _flat_at_zero(norm: Callable[[Tensor], Tensor], x: Tensor, is_zero: Tensor) -> Tensor:
    """`norm(x)`, with zero derivatives where it is zero. PyTorch's second ones are NaN there."""
    probe = torch.ones_like(x, requires_grad=True)
    (feeds_a_zero,) = torch.autograd.grad(norm(probe)[is_zero].sum(), probe)
    return norm(x.masked_fill(feeds_a_zero != 0, 1)).masked_fill(is_zero, 0)


def _tensors_in(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def _filled(args: Any, value: int) -> Any:
    """The arguments with `value` in every tensor, and a row in those that have none."""

    def fill(tensor: Tensor) -> Tensor:
        shape = (1, *tensor.shape[1:]) if tensor.shape[:1] == (0,) else tensor.shape
        return tensor.new_full(shape, value, requires_grad=tensor.requires_grad)

    return tree_map_only(Tensor, fill, args)
