"""Compiles the message passing of existing PyTorch Geometric models."""

from collections.abc import Iterator

from torch.nn import Module
from torch_geometric.nn import MessagePassing

from vicinal.pyg._layers import Accelerated, convert
from vicinal.pyg._status import Record

__all__ = ["Record", "accelerate", "report"]


def accelerate[Model: Module](model: Model, *, strict: bool = False) -> Model:
    """Makes each `MessagePassing` layer of `model` run as compiled kernels, in place, and returns the model.

    A layer is compiled when it is called. One that cannot be runs in PyG and warns once, or with `strict`
    raises a `vc.CompileError`.
    """
    for name, layer in _layers_of(model):
        convert(layer, name, strict)
    return model


def report(model: Module) -> dict[str, Record]:
    """For each `MessagePassing` layer, by name, whether its latest call was compiled, and if not, why."""
    return {
        name: layer._vicinal.record
        if isinstance(layer, Accelerated)
        else Record(False, "it is not accelerated")
        for name, layer in _layers_of(model)
    }


def _layers_of(model: Module) -> Iterator[tuple[str, MessagePassing]]:
    if not isinstance(model, Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    return ((name, layer) for name, layer in model.named_modules() if isinstance(layer, MessagePassing))
