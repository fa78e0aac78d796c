"""The constructor options that layers share."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from vicinal import reducers

type Activation = Callable[[Tensor], Tensor] | None
type Aggregation = str | tuple[str, ...]
type Channels = int | tuple[int, int]

_AGGREGATIONS = ("sum", "add", "mean", "max", "min", "var", "std")

# For each option of PyG's MessagePassing, the values that ask for what Vicinal does, and advice for the rest.
_INHERITED: dict[str, tuple[tuple[Any, ...], str]] = {
    "aggr": (("add", "sum"), "this layer sums its messages"),
    "aggr_kwargs": ((None, {}), "aggregations are chosen by name alone"),
    "flow": (("source_to_target",), "pass g.reverse() instead"),
    "node_dim": ((-2,), "vertices are on the axis before the features"),
    "decomposed_layers": ((1,), "messages are not stored, so there is no memory to save"),
}


def refuse_options(layer: object, options: Mapping[str, Any]) -> None:
    """For the `**kwargs` that PyG hands on to `MessagePassing`."""
    for name, value in options.items():
        if name not in _INHERITED:
            raise TypeError(f"{type(layer).__name__} has no option {name!r}")
        supported, advice = _INHERITED[name]
        if value not in supported:
            raise ValueError(f"{type(layer).__name__} does not support {name}={value!r}: {advice}")


def check_aggregation(layer: object, aggr: str | Sequence[str], *, several: bool = False) -> Aggregation:
    """`aggr` as `aggregate` takes it. With `several`, it may be a list of names."""
    names = tuple(aggr) if several and isinstance(aggr, list | tuple) else (aggr,)
    if not names or any(name not in _AGGREGATIONS for name in names):
        raise ValueError(
            f"{type(layer).__name__} does not support aggr={aggr!r}: "
            f"choose {'one or more' if several else 'one'} of {', '.join(_AGGREGATIONS)}"
        )
    return aggr if isinstance(aggr, str) else tuple(aggr)


def aggregate(aggr: Aggregation, messages: Any) -> Any:
    """In a kernel, reduces a per-edge list as PyG does, to zero over no edges. Several are concatenated."""
    if isinstance(aggr, tuple):
        return torch.cat([aggregate(name, messages) for name in aggr], -1)
    if aggr == "mean":
        return reducers.mean(messages)
    if aggr == "max":
        return max(messages, default=0)
    if aggr == "min":
        return min(messages, default=0)
    if aggr == "var":
        return reducers.var(messages)
    if aggr == "std":
        variance = reducers.var(messages)
        return torch.where(variance > 1e-5, variance.clamp(min=1e-5).sqrt(), 0)
    return sum(messages)


def finish(out: Tensor, bias: Tensor | None, activation: Activation) -> Tensor:
    """The end of a layer, in a kernel or outside."""
    if bias is not None:
        out = out + bias
    return out if activation is None else activation(out)


def check_self_loops(layer: object, add_self_loops: bool | None, normalize: bool) -> bool:
    """Whether to add them. By default, a layer that normalises does."""
    if add_self_loops and not normalize:
        raise ValueError(
            f"{type(layer).__name__} adds self loops as it normalises: add_self_loops needs normalize=True"
        )
    return normalize if add_self_loops is None else add_self_loops


def check_count(name: str, value: int, least: int = 1) -> int:
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return value


def check_probability(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return value


def pair(channels: Channels) -> tuple[int, int]:
    """The widths of the sources and of the destinations."""
    return (channels[0], channels[1]) if isinstance(channels, tuple | list) else (channels, channels)


def linear(
    in_channels: int, out_channels: int, bias: bool = True, *, glorot: bool = False
) -> torch.nn.Linear:
    """Initialised as PyG's `Linear` is. With `in_channels=-1`, `check_input` sets the width."""
    if isinstance(in_channels, tuple | list):
        raise TypeError(f"in_channels must be one width for a layer without two sides, not {in_channels}")
    check_count("out_channels", out_channels)
    if in_channels > 0:
        return (_GlorotLinear if glorot else torch.nn.Linear)(in_channels, out_channels, bias)
    return (_LazyGlorotLinear if glorot else torch.nn.LazyLinear)(out_channels, bias)


def optional_bias(wanted: bool, width: int) -> torch.nn.Parameter | None:
    return torch.nn.Parameter(torch.zeros(width)) if wanted else None


def zero_(tensor: Tensor | None) -> None:
    if tensor is not None:
        torch.nn.init.zeros_(tensor)


def glorot_(*tensors: Tensor | None) -> None:
    """Glorot's uniform initialisation, with the last two axes as the fans."""
    for tensor in tensors:
        if tensor is not None:
            bound = math.sqrt(6 / (tensor.shape[-2] + tensor.shape[-1]))
            torch.nn.init.uniform_(tensor, -bound, bound)


def reset(*modules: object) -> None:
    """Initialises each again, or if it cannot, its children. `None` and functions are passed over."""
    for module in modules:
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
        elif isinstance(module, torch.nn.Module):
            reset(*module.children())


class _GlorotLinear(torch.nn.Linear):
    def reset_parameters(self) -> None:
        if self.in_features:  # which is 0 until a lazy layer has run
            glorot_(self.weight)
            if self.bias is not None:
                torch.nn.init.uniform_(self.bias, -(self.in_features**-0.5), self.in_features**-0.5)


class _LazyGlorotLinear(torch.nn.LazyLinear, _GlorotLinear):
    cls_to_become = _GlorotLinear
