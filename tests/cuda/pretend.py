"""Lets a PyTorch without CUDA hold tensors that say they are on a GPU, while their memory is the host's.

As with real ones, they do not mix with tensors on other devices, and reading one waits for the device.
"""

import contextlib
import functools

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.cuda.emulation import emulating

_CPU = torch.device("cpu")
_PROPERTIES = {
    Tensor.device.__get__: lambda device: device,
    Tensor.is_cuda.__get__: lambda device: device != _CPU,
    Tensor.is_cpu.__get__: lambda device: device == _CPU,
}
_WAITING = {"item", "tolist", "nonzero", "unique", "equal", "__bool__", "__int__", "__float__", "__index__"}
_MIXING = {"copy_", "__getitem__", "__set__", "grad", "backward"}


def _tensors(values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def _device_of(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "pretended_device", _CPU)


def _place(values, device):
    with torch._C.DisableTorchFunction():
        for tensor in _tensors(values):
            tensor.untyped_storage().pretended_device = device
    return values


def _indexed(device):
    device = torch.device(device)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else _CPU


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, device):
        ctx.origin = _device_of(tensor)
        return _place(tensor.clone(), device)

    @staticmethod
    def backward(ctx, gradient):
        return _Move.apply(gradient, ctx.origin), None


def _beside(device, operand):
    """Autograd returns the gradient of a 0-d CPU operand to the CPU."""
    return _Move.apply(operand, device) if operand.requires_grad and _device_of(operand) == _CPU else operand


class _Inheritance(TorchDispatchMode):
    """Results are where their operands are. This level also sees the operations of a backward pass."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        gpus = {_device_of(each) for each in _tensors([args, kwargs])} - {_CPU}
        return _place(result, gpus.pop()) if gpus else result


class _Placement(TorchFunctionMode):
    forbids_waiting = False

    def wait(self):
        if self.forbids_waiting:
            raise RuntimeError("called a synchronizing CUDA operation")

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        if func in _PROPERTIES:
            return _PROPERTIES[func](_device_of(args[0]))
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda):
            return self._move(func, *args, **kwargs)
        devices = {_device_of(x) for x in _tensors([args, kwargs]) if x.dim() or _device_of(x) != _CPU}
        if len(devices) > 1 and name not in _MIXING:
            raise RuntimeError(f"{name} expected all tensors to be on the same device, not on {devices}")
        if devices - {_CPU} and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda device type tensor to numpy")
        if devices - {_CPU} and name in _WAITING:
            self.wait()
        if devices - {_CPU} and name not in _MIXING:
            args = tree_map_only(Tensor, functools.partial(_beside, *devices), args)
        if func is Tensor.copy_:
            if len(devices) > 1 and not kwargs.get("non_blocking"):
                self.wait()
            device = _device_of(args[0])
            return _place(func(*args, **kwargs), device)
        if kwargs.get("device") is not None and _indexed(kwargs["device"]) != _CPU:
            return _place(func(*args, **kwargs | {"device": _CPU}), _indexed(kwargs["device"]))
        return func(*args, **kwargs)

    def _move(self, func, tensor, *args, copy=False, **kwargs):
        if func is Tensor.to:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        else:
            device, dtype = func.__name__, None
        if device is not None and torch.device(device).type == "meta":
            return tensor.to(device)
        layout = kwargs.get("memory_format", torch.preserve_format)
        tensor = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout)
        if device is None or _indexed(device) == _device_of(tensor):
            return tensor
        self.wait()
        return _Move.apply(tensor, _indexed(device))


@contextlib.contextmanager
def pretending():
    """Within this, on this thread, "cuda:0" and "cuda:1" are the emulator's devices."""
    placement, run_backward = _Placement(), torch.autograd._engine_run_backward

    def run_backward_in_the_mode(*args, **kwargs):
        with placement:
            return run_backward(*args, **kwargs)

    def set_sync_debug_mode(mode):
        placement.forbids_waiting = mode == "error"

    with emulating() as runtime, pytest.MonkeyPatch.context() as patch, _Inheritance(), placement:
        patch.setattr(torch.autograd, "_engine_run_backward", run_backward_in_the_mode)
        patch.setattr(torch.cuda, "set_sync_debug_mode", set_sync_debug_mode)
        patch.setattr(torch.cuda, "device_count", lambda: 2)
        patch.setattr(type(runtime.stream), "synchronize", lambda stream: placement.wait())
        yield runtime
