"""Decides where a layer's matrix products run: before or after its sum over edges, and in whose code."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import vicinal as vc
from vicinal._host import has_hooks

# Gathering one number along an edge takes as long as this many multiply-adds of a product.
_GATHER_COST = 10
# From here on, PyTorch loses more time to page faults on each fresh result than its shorter call saves.
_LEAST_BYTES_TO_FUSE = 8 << 20
# Beyond this, a weight's gradient no longer stays in the cache from one block of rows to the next.
_MOST_WEIGHTS_TO_FUSE = 512 * 512


def multiplies_first(linear: torch.nn.Linear, x: Tensor, graph: vc.Graph, hops: int = 1) -> bool:
    """Whether it is cheaper to apply `linear` to `x` and then sum over edges, than the other way round."""
    if not is_plain(linear):
        return False
    if x.layout != torch.strided:  # kernels take dense rows
        return True
    wide, narrow = linear.in_features, linear.out_features
    trains = torch.is_grad_enabled()
    to_x, to_weight = trains and x.requires_grad, trains and linear.weight.requires_grad
    product = wide * narrow * (1 + to_x + to_weight)
    gather = _GATHER_COST * hops * graph.num_edges
    # A product after the sum gets its weight's gradient without a way back along the edges.
    before = graph.num_src * product + gather * narrow * (1 + (to_x or to_weight))
    after = graph.num_dst * product + gather * wide * (1 + to_x)
    return before < after


def multiply(linear: torch.nn.Linear, x: Tensor) -> Tensor:
    """`linear(x)`."""
    return rowwise(linear, [linear], x)  # type: ignore[no-any-return]


def multiply_without_bias(linear: torch.nn.Linear, x: Tensor) -> Tensor:
    """For where `multiplies_first`, since the bias then comes after the sum."""
    weight = linear.weight
    return rowwise(lambda row: F.linear(row, weight), [linear], x)


def defer_product(linear: torch.nn.Linear | None, x: Tensor | None) -> tuple[Tensor | None, Any]:
    """The rows to give a kernel, and the `Linear` that it has yet to apply to them, if any."""
    return (x, linear) if x is None or linear is None or is_plain(linear) else (linear(x), None)


def through(linear: torch.nn.Linear | None, row: Any) -> Any:
    """In a kernel, the product that `defer_product` has left, if any."""
    return row if linear is None else linear(row)


def rowwise[T](function: Callable[..., T], linears: Sequence[Any], *tensors: Tensor | None) -> T:
    """`function(*tensors)`, which treats each row alike and calls `linears`.

    On large inputs it is one kernel, whose products take bias and activation along and write to the pool.
    """
    first = tensors[0]
    assert first is not None
    if fuses(linears, first):
        return _each_row(_no_edges(first.shape[0]), function, tensors)  # type: ignore[no-any-return]
    return function(*tensors)


def fuses(linears: Sequence[Any], x: Tensor) -> bool:
    """Whether `rowwise` runs as a kernel.

    A GPU's allocator has no page faults to save. Autocast, and the refusal of mixed dtypes, are PyTorch's.
    """
    is_matrix = x.layout == torch.strided and x.dim() == 2
    if not (x.is_cpu and is_matrix) or torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"):
        return False
    linears = [linear for linear in linears if linear is not None]
    given = x.shape[1]
    made = max((linear.out_features for linear in linears), default=given)
    fresh_bytes = x.shape[0] * max(made, given if x.requires_grad else 0) * x.itemsize
    gains = fresh_bytes >= _LEAST_BYTES_TO_FUSE and given * made <= _MOST_WEIGHTS_TO_FUSE
    return gains and all(is_plain(linear) and linear.weight.dtype == x.dtype for linear in linears)


def is_plain(module: torch.nn.Module, kind: type[torch.nn.Module] = torch.nn.Linear) -> bool:
    """Hooks, parametrizations and adapters may do anything, so they are called once, and in PyG's order."""
    is_altered = has_hooks(module) or "parametrizations" in module._modules
    return type(module).forward is kind.forward and not is_altered


def refuse_hooks(layer: torch.nn.Module, *children: str) -> None:
    """Names the first module with hooks among these children of `layer`, which its kernel cannot call."""
    for name, module in layer.named_modules():
        if name.partition(".")[0] in children and has_hooks(module):
            raise ValueError(
                f"{type(layer).__name__} compiles {name} into a kernel, which cannot run its hooks: "
                "remove them, or after pruning call torch.nn.utils.prune.remove"
            ) from None


@vc.vertex
def _each_row[T](v: Any, function: Callable[..., T], tensors: tuple[Tensor | None, ...]) -> T:
    return function(*[None if x is None else x[v] for x in tensors])


@functools.lru_cache(maxsize=16)
def _no_edges(num_vertices: int) -> vc.Graph:
    return vc.Graph([], num_vertices)
