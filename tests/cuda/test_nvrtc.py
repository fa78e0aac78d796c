"""The real NVRTC, which needs no GPU, and the errors for libraries that are missing."""

import re
import subprocess
import sys

import pytest
import torch
from cuda import pathfinder

from tests.cuda.emulator import emulator
from tests.cuda.routing import ARCHITECTURES
from tests.small_kernels import GRAPH, add_up
from tests.test_workloads import each_workload, inputs_for
from vicinal import _core
from vicinal._cuda import libraries

pytestmark = pytest.mark.cpu_only


@each_workload
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_workloads_spill_no_registers_and_use_no_atomics(workload, architecture):
    inputs = inputs_for(workload, GRAPH, (8, 16), torch.float32)
    report = workload.kernel.explain(GRAPH, *inputs, target=f"cuda:{architecture}")
    assert report.target == architecture and f".target {architecture}" in report.ptx
    spills = re.findall(r"(\d+) bytes spill (?:stores|loads)", report.ptxas)
    assert set(spills) == {"0"}
    assert len(spills) >= 2 * report.cuda.count("__global__")
    assert not re.search(r"\b(atom|red)\.", report.ptx)
    assert re.search(r"ld\.global[.\w]*\.(v4\.[bfu]32|v2\.[bu]64)", report.ptx)


def test_a_report_prints_its_stages():
    report = add_up.explain(GRAPH, torch.ones(4, 8, requires_grad=True), target="cuda:sm_90")
    assert all(part in str(report) for part in ["add_up on sm_90", "by dst over", "by src over"])


@pytest.mark.parametrize("target", ["cuda:sm_1", "cuda:hopper", "gpu"])
def test_an_unknown_target_is_named(target):
    with pytest.raises(ValueError, match=target.removeprefix("cuda:")):
        add_up.explain(GRAPH, torch.ones(4), target=target)


def test_the_cpu_needs_nothing_of_cuda():
    code = """
import sys, torch
sys.modules["cuda"] = sys.modules["cuda.pathfinder"] = None
import vicinal as vc
kernel, graph = vc.vertex("lambda v: v.in_degree"), vc.Graph([[0], [1]], 2)
print(kernel(graph).tolist())
vc.synchronize()
kernel.explain(graph, target="cuda:sm_90")
"""
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert child.stdout == "[0, 1]\n"
    assert child.stderr.endswith("RuntimeError: finding NVRTC needs `pip install cuda-pathfinder`\n")


def test_an_nvrtc_that_was_loaded_first_by_another_library():
    code = f"""
import ctypes, vicinal as vc
ctypes.CDLL({libraries.nvrtc_path()!r})
print(vc.vertex("lambda v: v.in_degree").explain(vc.Graph([], 2), target="cuda:sm_80").ptx)
"""
    assert ".target sm_80" in subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120)


@pytest.fixture
def _no_libraries(monkeypatch):
    def fail(name):
        raise pathfinder.DynamicLibNotFoundError(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", fail)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name in ["driver_path", "nvrtc_path"]:
        monkeypatch.setattr(libraries, name, getattr(libraries, name).__wrapped__)


@pytest.mark.usefixtures("_no_libraries")
@pytest.mark.parametrize(
    ("version", "to_move", "to_explain"),
    [
        (None, "built without CUDA", "nvidia-cuda-nvrtc'"),
        ("12.8", r"driver \(libcuda.so.1\) was not found", "nvidia-cuda-nvrtc-cu12"),
        ("13.0", r"driver \(libcuda.so.1\) was not found", r"nvidia-cuda-nvrtc==13\.\*"),
    ],
)
def test_what_is_missing_is_named(version, to_move, to_explain, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", version)
    with pytest.raises(RuntimeError, match=to_move):
        GRAPH.to("cuda")
    with pytest.raises(RuntimeError, match=f"NVRTC was not found.*{to_explain}"):
        add_up.explain(GRAPH, torch.ones(4), target="cuda:sm_90")


def test_nvrtc_must_be_of_pytorchs_major_version(monkeypatch):
    path = libraries.nvrtc_path()
    monkeypatch.setattr(torch.version, "cuda", f"{libraries._version(path)[0]}.0")
    assert libraries.nvrtc_path.__wrapped__() == path
    monkeypatch.setattr(torch.version, "cuda", "99.0")
    with pytest.raises(RuntimeError, match=r"uses CUDA 99, but the only NVRTC found is .*libnvrtc"):
        libraries.nvrtc_path.__wrapped__()


def test_the_core_names_what_it_cannot_load(tmp_path):
    stand_in, absent = emulator().path, str(tmp_path / "absent.so")
    for arguments, message in [
        ((absent, 0, stand_in), "absent.so"),
        ((stand_in, 0, absent), "absent.so"),
        ((libraries.nvrtc_path(), 0, stand_in), r"cu[A-Z]\w+"),
        ((stand_in, 2, stand_in), "CUDA_ERROR_INVALID_DEVICE"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            _core.CudaDevice(*arguments)
