"""Connects Vicinal to the emulator, and stands in for the few parts of `torch.cuda` that it uses."""

import contextlib
import functools
from dataclasses import dataclass, field

import pytest
import torch

from tests.cuda.emulator import emulator
from vicinal import _core
from vicinal._cuda import faults, libraries


@dataclass
class Stream:
    cuda_stream: int = 0
    #: The addresses of the tensors that `record_stream` has tied to it.
    recorded: set[int] = field(default_factory=set)

    def synchronize(self):
        pass


@dataclass
class Runtime:
    """What `torch.cuda` answers. Tests may change it."""

    stream: Stream = field(default_factory=Stream)
    is_capturing: bool = False


@functools.cache
def _open_device(index):
    return _core.CudaDevice(emulator().path, index or 0, emulator().path)


@contextlib.contextmanager
def emulating():
    runtime = Runtime()
    with pytest.MonkeyPatch.context() as patch, _garbage_in_fresh_tensors():
        patch.setattr(libraries, "open_device", _open_device)
        patch.setattr(libraries, "_require_gpu", lambda: None)
        patch.setattr(faults, "_flags", {})
        patch.setattr(torch.cuda, "current_device", lambda: 0)
        patch.setattr(torch.cuda, "current_stream", lambda device=None: runtime.stream)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: runtime.is_capturing)
        patch.setattr(torch.cuda, "synchronize", lambda device=None: runtime.stream.synchronize())
        patch.setattr(
            torch._C, "_cuda_getCurrentRawStream", lambda index: runtime.stream.cuda_stream, raising=False
        )
        patch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
        patch.setattr(torch.Tensor, "record_stream", lambda tensor, s: s.recorded.add(tensor.data_ptr()))
        yield runtime
    assert emulator().library.emulator_context_depth() == 0, "a context was pushed and never popped"


@contextlib.contextmanager
def _garbage_in_fresh_tensors():
    """In this mode `torch.empty` gives NaN, or the largest integer."""
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)
