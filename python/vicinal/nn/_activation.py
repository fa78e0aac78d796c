"""Decides where a layer's `activation` runs. Wherever that is, the result is `activation(layer(x))`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vicinal._host import has_hooks
from vicinal.nn._dense import rowwise
from vicinal.nn._options import Activation

# These give one row what they give it among all rows. Of other code, that cannot be known.
_FUNCTIONS = (
    *(torch.relu, torch.sigmoid, torch.tanh, torch.selu, torch.celu),
    *(F.relu, F.relu6, F.leaky_relu, F.elu, F.celu, F.selu, F.gelu, F.silu, F.mish, F.softplus, F.hardswish),
)
_MODULES = (
    *(nn.Sigmoid, nn.Tanh, nn.Identity, nn.Dropout, nn.Hardswish),
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.CELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish, nn.Softplus),
)


def check_activation(activation: Activation) -> Activation:
    if activation is not None and (not callable(activation) or isinstance(activation, type)):
        raise TypeError(f"activation must be a function or a module, such as torch.relu, not {activation!r}")
    return activation


def find_activation(option: str, act: str | Callable[[Tensor], Tensor], **options: Any) -> Any:
    """`act` itself, or the module of `torch.nn` that it names, made with `options`."""
    if callable(act) and not options:
        return act
    for name in nn.modules.activation.__all__:
        if isinstance(act, str) and name.lower() == act.lower().replace("_", ""):
            return getattr(nn, name)(**options)
    alternative = ", since it has options" if options else " or be one"
    raise ValueError(f"{option} must name an activation of torch.nn{alternative}, not {act!r}")


def is_elementwise(act: Callable[[Tensor], Tensor]) -> bool:
    """Whether it is known to be, without a trial."""
    return type(act) in _MODULES and not has_hooks(act) if isinstance(act, nn.Module) else act in _FUNCTIONS


def place_activation(activation: Activation) -> tuple[Activation, Activation]:
    """What the layer's last kernel applies to each row, and what is left to apply to the layer's result."""
    if not isinstance(activation, nn.Module):
        return (activation, None) if activation is None or activation in _FUNCTIONS else (None, activation)
    modules = list(activation.modules())
    if not all(map(_keeps_rows_apart, modules)):
        return None, activation
    # Which code ends a layer depends on the gradients that are needed, and kernels draw other masks than
    # PyTorch. A checkpoint must draw the same ones without gradients as with them.
    if any(type(module) is nn.Dropout and module.training for module in modules):
        return None, functools.partial(rowwise, activation, [])
    return activation, None


def _keeps_rows_apart(module: nn.Module) -> bool:
    if has_hooks(module):
        return False
    if type(module) is nn.LayerNorm or type(module) is nn.RMSNorm:
        return len(module.normalized_shape) == 1
    return type(module) is nn.Sequential or type(module) in _MODULES
