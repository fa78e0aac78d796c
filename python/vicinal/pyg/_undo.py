"""Lets an attempt at a layer's call be taken back."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy


class Undo:
    """The layer's buffers. For a new form of call, which is likeliest to fail, also the random generators."""

    def __init__(
        self, layer: torch.nn.Module, arguments: Sequence[Any], is_new: bool, has_buffers: bool
    ) -> None:
        self._name = type(layer).__name__
        tensors = [x for x in arguments if isinstance(x, Tensor)]
        self._versions = [(x, x._version) for x in tensors if not x.is_inference()]
        self._buffers = [
            (module, name, x, x.clone())
            for module in (layer.modules() if has_buffers else ())
            for name, x in module.named_buffers(recurse=False)
            if not is_lazy(x)
        ]
        self._cpu = torch.get_rng_state() if is_new else None
        self._gpus = {x.device: torch.cuda.get_rng_state(x.device) for x in tensors if is_new and x.is_cuda}

    def restore(self) -> None:
        if any(x._version != version for x, version in self._versions):
            raise RuntimeError(
                f"{self._name} has to run again in PyG, but has already changed an argument in place; "
                "let it change a copy, or do not accelerate this layer"
            )
        for module, name, buffer, kept in self._buffers:
            setattr(module, name, buffer)
            if not torch.equal(buffer, kept):
                buffer.data.copy_(kept)
        if self._cpu is not None:
            torch.set_rng_state(self._cpu)
        for device, state in self._gpus.items():
            torch.cuda.set_rng_state(state, device)


class Copies:
    """Stand in for a call's features until it has succeeded, in case it changes them in place."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[Tensor, Tensor]] = {}

    def of(self, x: Any) -> Any:
        if type(x) is tuple:
            return tuple(map(self.of, x))
        if (
            type(x) is not Tensor
            or x.layout != torch.strided
            or not x.is_floating_point()
            or torch.is_inference_mode_enabled()
        ):
            return x
        if id(x) not in self._made:
            self._made[id(x)] = x, x.clone()
        return self._made[id(x)][1]

    def write_back(self) -> None:
        for original, copy in self._made.values():
            if copy._version > 0:
                original.copy_(copy)
