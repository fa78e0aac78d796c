"""Sends the calls of a test that was written for the CPU through the CUDA back end."""

import contextlib
import functools
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import vicinal as vc
from tests.cuda.emulation import emulating
from tests.cuda.emulator import emulator
from vicinal import _core
from vicinal._cuda import libraries
from vicinal._cuda.graph import DeviceGraph
from vicinal._program import Program
from vicinal.kernel import _Trace

ARCHITECTURES = ["sm_80", "sm_90"]


@contextlib.contextmanager
def through_a_gpu():
    with _routed("cuda", lambda graph: graph.to("cuda")):
        yield


@contextlib.contextmanager
def through_the_emulator():
    """Tensors stay where they are."""
    with emulating(), _routed("cpu", _emulated_graph):
        yield


@contextlib.contextmanager
def through_the_emulator_and_nvrtc():
    """Afterwards, the real NVRTC must accept every source that was run."""
    with through_the_emulator(), emulator().recording() as record:
        yield
    for source in record.sources:
        _compile_for_real(source)


@functools.cache
def _compile_for_real(source):
    targets = [_core.CudaTarget(libraries.nvrtc_path(), architecture) for architecture in ARCHITECTURES]
    with ThreadPoolExecutor(len(targets)) as pool:
        list(pool.map(lambda target: target.listing(source), targets))


def _emulated_graph(graph):
    twin = vc.Graph(graph.edge_index, graph.num_vertices)
    twin._handle = DeviceGraph(graph.edge_index, graph.num_src, graph.num_dst)
    return twin


@contextlib.contextmanager
def _routed(device, move_graph):
    """Intercepts calls once their tensors are gathered, so that captured ones and parameters move too."""
    twins = weakref.WeakKeyDictionary()

    def intercepted(call):
        def on_the_device(self, graph, inputs):
            if graph not in twins:
                twins[graph] = move_graph(graph)
            outputs = call(self, twins[graph], [x.to(device) if torch.is_tensor(x) else x for x in inputs])
            vc.synchronize()
            return tuple(output.cpu() for output in outputs)

        return on_the_device

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_Trace, "run", intercepted(_Trace.run))
        patch.setattr(Program, "__call__", intercepted(Program.__call__))
        yield
