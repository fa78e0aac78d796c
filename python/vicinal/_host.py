"""What the frontend asks about Python objects, where the answer is easier to give in Python."""

import builtins
import functools
import inspect
import math
import pkgutil
from collections.abc import Callable, Sized
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.nn.modules import module as torch_module
from torch.nn.modules.batchnorm import _BatchNorm

from vicinal import _core

# Past this, Python would spend minutes on an integer that no kernel can hold.
_MAX_EXPONENT = 64
_MAX_STRING = 4096

# What a kernel reads as a dict. Python 3.12, which the GPU tests run on, has no `frozendict`.
DICT_TYPES: tuple[type, ...] = (dict, getattr(builtins, "frozendict", dict))

resolve: Callable[[str], Any] = functools.cache(pkgutil.resolve_name)


@functools.cache
def _operations() -> dict[int, str]:
    # `resolve` keeps the objects alive, so their ids are never reused. A colon spares it failing imports.
    return {id(resolve(name.replace(".", ":", 1))): name for name in _core.operation_names()}


def operation_name(callee: object) -> str | None:
    """Its entry in the frontend's table, by identity, so an alias matches and a namesake does not."""
    return _operations().get(id(callee))


def is_inlined(function: FunctionType) -> bool:
    """PyTorch's layers are plain code, but its other functions lead only to its internals."""
    module = str(function.__globals__.get("__name__"))
    return module.split(".")[0] not in ("torch", "numpy") or module.startswith("torch.nn.modules.")


def holds_constants(owner: object) -> bool:
    """Whether its floats, such as `math.inf`, are as fixed as literals."""
    return owner is math or owner is torch or owner is np


def clamp_favours_its_input() -> bool:
    """With the whole gradient at a bound. Later releases give none at a number, and half at a tensor."""
    return torch.__version__ < "2.14"


def describe(thing: object) -> str:
    if isinstance(thing, ModuleType):
        return "a module"
    return "an integer beyond 64 bits" if isinstance(thing, int) else f"of type {type(thing).__name__}"


def length_of(thing: object) -> int | None:
    return len(thing) if isinstance(thing, Sized) else None


def method_behind(thing: Any) -> Any:
    """The method that calling `thing` runs, or else a string that says why it cannot be inlined."""
    call = type(thing).__call__
    if call is torch.nn.Module.__call__:
        return _forward_of(thing)
    if inspect.isfunction(call) and not isinstance(thing, type):
        from vicinal.kernel import Kernel

        if isinstance(thing, Kernel):
            return "it is a kernel itself; call it outside and pass its result, or leave it undecorated"
        return thing.__call__
    if thing is print or thing is breakpoint:
        return "a kernel is compiled, so it has no side effects; run it under `with vc.interpret():`"
    if thing is map or thing is filter:
        return "it is not a supported operation; write a comprehension"
    if isinstance(thing, np.ufunc):
        return "it is NumPy's; use the function of that name in `math` or `torch`"
    if not callable(thing):
        return f"it is {describe(thing)}, which is not callable"
    return "it is not a supported operation; compose it from supported ones, or call it outside the kernel"


def as_parent(instance: object, child: type[Any]) -> object:
    """`super`, with the instance first, since messages call a result by its first argument's name."""
    return super(child, instance)


def _forward_of(module: torch.nn.Module) -> Any:
    if has_hooks(module):
        return "it has hooks, which a kernel would skip; remove them, or if it is lazy, run it once first"
    if isinstance(module, _BatchNorm) and module.training:
        return "a kernel sees one row, so it has no batch statistics; call `.eval()`, or normalise outside it"
    return _batch_norm.__get__(module) if isinstance(module, torch.nn.BatchNorm1d) else module.forward


def _batch_norm(self: torch.nn.Module, input: torch.Tensor) -> Any:
    """With fixed statistics, a plain row of channels is a batch of one."""
    return self.forward(input[None])[0] if input.dim() == 1 else self.forward(input)


def has_hooks(module: torch.nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def fold(name: str, arguments: list[Any]) -> Any:
    """Calls a pure function on constants."""
    if _is_huge(name, arguments):
        raise _core.CompileError("this constant is too large for a kernel; write it with floats")
    try:
        return resolve(name)(*arguments)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise _core.CompileError(f"Python raises {type(error).__name__} here: {error}") from None


def _is_huge(name: str, arguments: list[Any]) -> bool:
    match name, arguments:
        case "operator.pow" | "builtins.pow", [int(base), int(exponent)]:
            return abs(base) > 1 and exponent > _MAX_EXPONENT
        case "operator.lshift", [_, int(count)]:
            return count > _MAX_EXPONENT
        case "math.factorial" | "math.perm", [*_, int(count)]:
            return count > _MAX_EXPONENT
        case "math.comb", [int(total), int(count)]:
            return min(count, total - count) > _MAX_EXPONENT
        case "builtins.round", [int(), int(digits)]:
            return -digits > _MAX_EXPONENT
        case ("operator.mul", [str(text), int(count)] | [int(count), str(text)]):
            return len(text) * count > _MAX_STRING
        case "operator.add", [str(first), str(second)]:
            return len(first) + len(second) > _MAX_STRING
    return False


def seeded_dropout(input: torch.Tensor, p: float, training: bool, seed: torch.Tensor) -> torch.Tensor:
    """In a kernel, dropout whose mask follows from `seed` alone, so that another kernel can draw it again."""
    return torch.nn.functional.dropout(input, p, training)


def check_placement(tensor: torch.Tensor, device: torch.device, path: str) -> None:
    """Raises unless a kernel whose graph is on `device` can take this tensor."""
    if tensor.is_nested or tensor.layout != torch.strided:
        layout = "nested" if tensor.is_nested else tensor.layout
        raise ValueError(f"`{path}` must be a dense tensor, but is {layout}; see `.to_dense()`")
    if tensor.device != device and not (tensor.is_cpu and tensor.dim() == 0):
        raise ValueError(
            f"`{path}` is on {tensor.device}, but the graph is on {device}; "
            "put both on one device, with `tensor.to(device)` or `graph.to(device)`"
        )


def destination_rows(tensor: torch.Tensor, graph: Any) -> torch.Tensor:
    """A block's destinations are its first sources, so a tensor with a row for each source has theirs too."""
    if not getattr(graph, "dst_is_prefix", False):
        return tensor
    _, num_dst, num_src, _ = graph._ticket.counts.shape  # which torch.compile keeps symbolic
    return tensor[:num_dst] if tensor.shape[0] == num_src else tensor


def scalar_on(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """PyTorch passes a 0-d CPU operand by value, so unlike a copy this neither waits nor ends a capture."""
    return torch.ones((), dtype=tensor.dtype, device=device) * tensor


def from_numpy(thing: Any, path: str) -> Any:
    """A NumPy scalar as a Python number, and an array as a tensor on the same memory where that can be."""
    if isinstance(thing, np.generic):
        return thing.item()
    if thing.dtype.kind not in "biuf" or thing.dtype.itemsize > 8 or np.ma.isMaskedArray(thing):
        raise TypeError(
            f"`{path}` is a {type(thing).__name__} of {thing.dtype}; pass a plain array of numbers"
        )
    # PyTorch has no read-only tensors, negative strides or foreign byte orders.
    shareable = thing.flags.writeable and thing.flags.aligned and thing.dtype.isnative
    if not shareable or any(stride < 0 or stride % thing.itemsize for stride in thing.strides):
        thing = np.array(thing, dtype=thing.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(thing)
