"""When kernels compile, what the caches keep, and what `explain` and the log show."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import vicinal as vc

pytestmark = pytest.mark.cpu_only

SOURCE = "def scaled(v, x, scale):\n    return sum(x[u].exp() * scale for u in v.in_neighbors)"
PREAMBLE = f"import torch, vicinal as vc\nkernel = vc.vertex({SOURCE!r})\n"
GRAPH = vc.Graph([[0], [1]], 2)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VICINAL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run_new_kernel():
    kernel = vc.vertex(SOURCE)
    assert kernel(GRAPH, torch.zeros(2), 7.0).tolist() == [0, 7]
    return tuple(kernel.cache_info())


def run_python(*arguments, **environment):
    """In a fresh process, which can import what this one can."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    child = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120
    )
    assert child.returncode == 0, child.stderr
    return child


def test_sizes_and_floats_do_not_recompile_but_shapes_and_gradients_do(cache):
    kernel = vc.vertex(SOURCE)
    for size in range(1, 1001):
        kernel(vc.Graph(torch.randint(size, [2, 3 * size]), size), torch.zeros(size, 4), 1 / size)
    assert tuple(kernel.cache_info()) == (1, 0)
    kernel(GRAPH, torch.zeros(2, 5), 1.0)
    kernel(GRAPH, torch.zeros(2, 5, requires_grad=True), 1.0).sum().backward()
    assert tuple(kernel.cache_info()) == (3, 0)


def test_another_process_loads_from_disk_and_logs_it(cache):
    assert run_new_kernel() == (1, 0)
    code = "print(kernel(vc.Graph([[0], [1]], 2), torch.zeros(2), 3.0).tolist(), tuple(kernel.cache_info()))"
    child = run_python("-c", PREAMBLE + code, VICINAL_LOG="debug")
    assert child.stdout == "[0.0, 3.0] (0, 1)\n"
    assert "[vicinal] [debug] loaded" in child.stderr


def test_a_damaged_entry_is_compiled_again(cache):
    run_new_kernel()
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [run_new_kernel(), run_new_kernel()] == [(1, 0), (0, 1)]


def test_code_for_other_vectors_is_not_reused(cache, use_vectors):
    for size in [16, 64]:
        use_vectors(size)
        assert run_new_kernel() == (1, 0)


def test_threads_share_one_compilation(cache):
    kernel = vc.vertex(SOURCE)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda scale: kernel(GRAPH, torch.zeros(2), float(scale))[1].item(), range(32))
    assert list(results) == list(range(32))
    assert kernel.cache_info().compiles == 1


def test_a_forked_child_compiles_and_runs(cache):
    code = """
import os
torch.set_num_threads(2)
graph, x = vc.Graph(torch.randint(999, [2, 99_999]), 999), torch.zeros(999, 16)
narrow = torch.zeros(999, 8)
kernel(graph, x, 1.0)
if os.fork() == 0:
    os._exit(int(kernel(graph, narrow, 1.0)[:, 0].sum() != 99_999))
print(os.wait()[1])
"""
    assert run_python("-c", PREAMBLE + code).stdout == "0\n"


def test_explain_shows_every_level():
    report = vc.vertex(SOURCE).explain(GRAPH, torch.zeros(2, 32, requires_grad=True), 2.0)
    assert "exp" in report.ir["kernel: frontend"]
    assert "exp" not in report.ir["forward stage0: vectorize"]
    assert "define void @stage0" in report.llvm and "stage0:" in report.asm
    assert "by dst over vertex" in str(report) and "by src over vertex" in str(report)
    assert "scale" not in report.llvm


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the processors are x86's")
@pytest.mark.parametrize(
    ("cpu", "widest"), [("x86-64-v2", "xmm"), ("x86-64-v3", "ymm"), ("x86-64-v4", "zmm")]
)
def test_each_processor_gets_its_widest_vectors(cpu, widest):
    asm = vc.vertex(SOURCE).explain(GRAPH, torch.zeros(2, 100), 2.0, target=f"cpu:{cpu}").asm
    assert max(name for name in ["xmm", "ymm", "zmm"] if f"%{name}" in asm) == widest
    assert "prefetch" in asm and "expf" not in asm
