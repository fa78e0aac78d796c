"""Vicinal as a guest in a process that forks, is interrupted, runs short of things and loads other compilers.

What needs no such process is in `test_compiling.py` and `frontend/`.
"""

import copy
import multiprocessing
import os
import pickle
import resource
import runpy
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import vicinal as vc
from tests.small_kernels import GRAPH, add_up, gradients, no_edges, randn, star
from tests.test_compiling import cache, run_new_kernel, run_python  # noqa: F401
from vicinal import _core, _program

pytestmark = [pytest.mark.cpu_only, pytest.mark.usefixtures("cache")]


def in_forks(check, count=1):
    """Runs `check` in child processes, all at once."""
    context = multiprocessing.get_context("fork")
    ready = context.Barrier(count)
    children = [context.Process(target=lambda: (ready.wait(), check()), daemon=True) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(timeout=120)
        child.kill()
    assert [child.exitcode for child in children] == [0] * count


def in_a_fresh_process(check, *arguments):
    """`check` is a function of this module, and its arguments are literals."""
    run_python("-c", f"import {__name__} as tests; tests.{check.__name__}(*{arguments!r})")


def regular_graph(vertices, degree):
    edges = torch.arange(vertices * degree)
    return vc.Graph(torch.stack([edges % vertices, edges // degree]), vertices)


SCRIPT = """
import torch, vicinal as vc

COLUMN = {0}

def helper(row):
    return row[{0}]

def picking(column):
    return vc.vertex(lambda v, x: x[v][column] + 10)

class Layer(torch.nn.Module):
    @vc.vertex
    def forward(self, v, x):
        return x[v][1 if self.training else 0] + 30

kernels = [
    vc.vertex(lambda v, x: x[v][COLUMN]),
    picking({0}),
    vc.vertex(lambda v, x: helper(x[v]) + 20),
    Layer().train({0} == 1).forward,
]
print(*(kernel(vc.Graph([[], []], 1), torch.tensor([[0, 1]])).item() for kernel in kernels))
"""


def test_a_global_cell_helper_or_attribute_changes_between_two_processes(tmp_path, capsys):
    script = tmp_path / "model.py"
    script.write_text(SCRIPT.format(0))
    runpy.run_path(str(script))
    assert capsys.readouterr().out == "0 10 20 30\n"
    script.write_text(SCRIPT.format(1))
    assert run_python(script).stdout == "1 11 21 31\n"


def test_eight_cold_processes_share_one_cache(cache):  # noqa: F811
    in_forks(run_new_kernel, count=8)
    assert len(list(cache.iterdir())) == 1
    assert run_new_kernel() == (0, 1)


def test_a_read_only_cache_is_a_miss(cache):  # noqa: F811
    def check():
        vc.vertex(lambda v: v.id)(GRAPH)
        os.chdir(cache)
        os.environ["VICINAL_CACHE_DIR"] = "."
        cache.chmod(0o555)
        if os.geteuid() == 0:
            os.seteuid(65534)  # since root writes anywhere
        assert [run_new_kernel(), run_new_kernel()] == [(1, 0), (1, 0)]

    in_forks(check)


def test_a_full_cache_is_a_miss_and_keeps_no_fragment(cache):  # noqa: F811
    def check():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        assert [run_new_kernel(), run_new_kernel()] == [(1, 0), (1, 0)]

    in_forks(check)
    assert list(cache.iterdir()) == []


def test_an_entry_from_another_processor_is_a_miss(monkeypatch):
    # Both have the same vectors, and are part of every processor of their family.
    for cpu in {"x86_64": ["x86-64", "nocona"], "aarch64": ["generic", "cortex-a53"]}[os.uname().machine]:
        monkeypatch.setattr(_program, "host_target", lambda cpu=cpu: _core.Target(cpu))
        assert [run_new_kernel(), run_new_kernel()] == [(1, 0), (0, 1)]


def sample(degree):
    """Large enough for threads, and for the result to live in the pool."""
    graph = regular_graph(20_000, degree)
    return graph, add_up(graph, torch.ones(20_000, 16 + degree))


@pytest.mark.parametrize("threads", [2], indirect=True)
def test_forked_loader_workers_build_graphs_and_run_kernels(threads):
    sample(4)
    degrees = [4, 5, 6, 4]
    loader = DataLoader(
        degrees, None, collate_fn=sample, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    for degree, (graph, sums) in zip(degrees, loader, strict=True):
        assert graph.num_edges == 20_000 * degree
        assert sums.unique().tolist() == [degree]


@pytest.mark.parametrize("threads", [1], indirect=True)
def test_python_runs_while_a_kernel_does(threads):
    graph, counter, done = star(1_000_000).reverse(), np.zeros(1), threading.Event()

    def count():
        while not done.is_set():
            counter[0] += 1

    counting = threading.Thread(target=count)
    counting.start()
    try:
        # Every vertex reads the one counter, which can change only if the call has let go of the GIL.
        assert any(np.ptp(add_up(graph, counter)) > 0 for _ in range(1000))
    finally:
        done.set()
        counting.join()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.graph = GRAPH
        self.linear = nn.Linear(3, 2)
        self.spread = add_up.with_schedule(vc.Schedule(prefetch=False))

    @vc.vertex
    def gather(self, v, x):
        return sum(self.linear(x[u]).tanh() for u in v.in_neighbors)

    def forward(self, x):
        return self.spread(self.graph, self.gather(self.graph, x))


def check_own_weights(model):
    x, adjacency = randn(4, 3), torch.zeros(4, 4)
    adjacency.index_put_(tuple(GRAPH.edge_index.flip(0)), torch.ones(()), accumulate=True)
    nn.init.normal_(model.linear.weight)
    found, expected = model(x), adjacency @ adjacency @ model.linear(x).tanh()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(gradients(each, list(model.parameters())) for each in (found, expected)))


def check_saved_models(folder):
    expected, _ = torch.load(Path(folder, "result and graph"))
    for model in (
        pickle.loads(Path(folder, "pickled").read_bytes()),
        torch.load(Path(folder, "saved"), weights_only=False),
    ):
        assert torch.equal(model(randn(4, 3)), expected)
        check_own_weights(model)


def test_a_model_that_has_run_is_copied_and_loaded_in_a_fresh_process(tmp_path):
    model = Model()
    result = model(randn(4, 3))
    result.sum().backward()
    check_own_weights(copy.deepcopy(model))
    assert torch.equal(model(randn(4, 3)), result)
    (tmp_path / "pickled").write_bytes(pickle.dumps(model))
    torch.save(model, tmp_path / "saved")
    torch.save((result, model.graph), tmp_path / "result and graph")
    in_a_fresh_process(check_saved_models, str(tmp_path))


OTHERS = ["numba", "sklearn", "triton"]


@pytest.mark.parametrize("order", [["vicinal", *OTHERS], [*OTHERS, "vicinal"]], ids="-".join)
def test_imported_before_and_after_other_compilers(order, tmp_path):
    script = Path(__file__).with_name("other_compilers.py")
    assert run_python(script, *order, TRITON_CACHE_DIR=str(tmp_path)).stdout.split() == order * 2


@vc.vertex
def costly(v, x, angles):
    return sum(torch.atan2(x[u] - x[v], angles).sum() for u in v.in_neighbors)


def check_ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job does not start with
    # Some hours of work, of which even one thread's chunk would outlast the test.
    large, angles = regular_graph(100_000, 50), randn(2**18)
    x = randn(100_000)
    expected = costly(GRAPH, x[:4], angles)
    for count in (1, 2):
        torch.set_num_threads(count)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            costly(large, x, angles)
        assert torch.equal(costly(GRAPH, x[:4], angles), expected)


def test_ctrl_c_stops_a_long_call_and_the_next_one_works():
    in_a_fresh_process(check_ctrl_c)


@pytest.mark.parametrize("threads", [1, 2], indirect=True)
def test_a_signal_handler_that_returns_changes_no_bit(threads):
    graph, x, angles = regular_graph(1000, 10), randn(1000), randn(2048).requires_grad_()
    sums = []

    def train():
        output = costly(graph, x, angles)
        return output, *gradients(output, [angles])

    expected = train()
    add_up(GRAPH, torch.ones(4))
    before = signal.signal(signal.SIGVTALRM, lambda *_: sums.append(add_up(GRAPH, torch.ones(4)).tolist()))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        found = train()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert all(map(torch.equal, found, expected))
    assert sums and all(each == [2, 3, 0, 0] for each in sums)
    # The shared gradient was summed across the pauses.
    sources, destinations = graph.edge_index
    plain = torch.atan2((x[sources] - x[destinations])[:, None], angles)
    torch.testing.assert_close(found[1], gradients(plain, [angles])[0], rtol=1e-4, atol=1e-2)


def test_out_of_memory_raises_and_the_process_lives():
    widen = vc.vertex(lambda v, x: x[v].expand(2**16))
    project = vc.vertex(lambda v, w, a, b: sum(((w[e] * a).tanh() @ b).relu() for e in v.in_edges))
    hub, ones = star(2**19), torch.ones(2**19)

    def check():
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
        for too_much in (
            lambda: widen(no_edges(2**19), ones),  # a result
            lambda: project(hub, ones, ones[:1024], ones[: 2**15].view(1024, 32)),  # scratch memory
            lambda: no_edges(2**30).in_degree,  # a sort
        ):
            for _ in range(2):
                with pytest.raises(MemoryError):
                    too_much()
        assert widen(GRAPH, torch.ones(4)).numpy().sum() == 2**18

    in_forks(check)
