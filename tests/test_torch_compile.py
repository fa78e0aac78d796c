"""Functions and modules that call kernels, under `torch.compile`."""

import builtins
import copy
import functools
import gc
import math
import subprocess
import sys
import weakref
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

import vicinal as vc
from tests.cuda.emulation import emulating
from tests.small_kernels import add_up, attend, dropped
from vicinal._compile.ticket import Ticket
from vicinal._cuda.graph import DeviceGraph

pytestmark = pytest.mark.cpu_only

WIDTH = 3
# PyTorch gives one symbol to lengths that are equal at the first call, so these all differ.
SIZES = [(7, 20), (11, 9), (12, 12)]
SHIFT = torch.tensor(1.0)


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch.compiler.reset()


def compile_whole(function, dynamic=True):
    """With the counter of its compilations."""
    counter = CompileCounterWithBackend("aot_eager")
    return torch.compile(function, backend=counter, fullgraph=True, dynamic=dynamic), counter


def random_graph(vertices, edges):
    sides = vertices if isinstance(vertices, tuple) else (vertices, vertices)
    return vc.Graph(torch.stack([torch.randint(count, (edges,)) for count in sides]), vertices)


def rows(count):
    return torch.randn(count, WIDTH, requires_grad=True)


def example(vertices=7, edges=20):
    return random_graph(vertices, edges), rows(vertices)


def outcome(function, arguments, parameters=()):
    """The outputs and the gradients, under one seed."""
    torch.manual_seed(0)
    outputs = function(*arguments)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    leaves = [x for x in (*arguments, *parameters) if torch.is_tensor(x) and x.requires_grad]
    loss = sum(y.sin().sum() for y in outputs if y.requires_grad)
    return outputs, torch.autograd.grad(loss, leaves, allow_unused=True) if leaves else ()


def assert_same(compiled, function, *arguments):
    parameters = list(function.parameters()) if isinstance(function, nn.Module) else []
    torch.testing.assert_close(
        outcome(compiled, arguments, parameters), outcome(function, arguments, parameters)
    )


@vc.vertex
def mixed(v, x, w, *, scale=1.0, chosen=0):
    weights = vc.softmax(w[e] * scale for e in v.in_edges)
    total = sum(a * x[e.src] for a, e in zip(weights, v.in_edges)) / len(x)
    return total, weights, v.in_degree + (v.id == chosen)


@vc.edge
def look_up(e, table, kind):
    return table[kind[e]]


@vc.vertex
def largest(v, x, y):
    return y[v] + max((x[u] for u in v.in_neighbors), default=0)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.lin = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU())
        self.att = nn.Parameter(torch.randn(WIDTH))
        self.p = 0.25

    @vc.vertex
    def gather(self, v, x):
        alpha = vc.softmax([F.leaky_relu((x[u] + x[v]) @ self.att, 0.2) for u in v.in_neighbors])
        return sum(
            F.dropout(a, self.p, self.training) * self.lin(x[u]) for a, u in zip(alpha, v.in_neighbors)
        )

    def forward(self, graph, x):
        return self.gather(graph, x.tanh()) + x


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(WIDTH))

    @vc.vertex
    def forward(self, v, x):
        return sum(x[u] * self.weight for u in v.in_neighbors)


def test_graphs_sizes_and_numbers_change_without_a_recompile():
    def step(graph, x, w, scale, chosen):
        total, weights, degree = mixed(graph, x * 2, w, scale=scale, chosen=chosen)
        return total + x, weights * w, degree

    compiled, counter = compile_whole(step)
    for vertices, edges in SIZES:
        w = torch.randn(edges, requires_grad=True)
        assert_same(compiled, step, *example(vertices, edges), w, 1 / edges, vertices - 2)
    assert counter.frame_count == 1


def test_by_default_sizes_become_symbolic_once_they_change():
    compiled, counter = compile_whole(add_up, dynamic=None)
    for size in SIZES:
        assert_same(compiled, add_up, *example(*size))
    assert counter.frame_count == 2


def test_graphs_without_edges_or_vertices():
    compiled, _ = compile_whole(add_up)
    assert_same(compiled, add_up, *example(5, 0))
    assert_same(compiled, add_up, vc.Graph([], 0), rows(0))


def test_a_float_keeps_every_bit():
    kernel = vc.vertex(lambda v, x, scale: x[v] * scale)
    compiled, _ = compile_whole(kernel)
    graph, x = random_graph(7, 20), torch.ones(7, dtype=torch.float64)
    for scale in [0.1, 1e300, -math.inf]:
        assert compiled(graph, x, scale).tolist() == [scale] * 7


def test_bipartite_graphs_of_each_regime_share_one_compiled_graph():
    compiled, counter = compile_whole(largest)
    # On the last, which is dense, the gradient is scattered to the winners.
    for sources, destinations, edges in [(7, 5, 20), (4, 9, 6), (3000, 2999, 100_000)]:
        x, y = (torch.randn(count, 256, requires_grad=True) for count in (sources, destinations))
        assert_same(compiled, largest, random_graph((sources, destinations), edges), x, y)
    assert counter.frame_count == 1


def test_a_method_follows_its_module():
    layer = Attention()
    compiled, counter = compile_whole(layer)
    for size in SIZES:
        assert_same(compiled, layer, *example(*size))
        layer.att = nn.Parameter(torch.randn(WIDTH))
        layer.p += 0.125
    assert counter.frame_count == 1
    layer.eval()
    assert_same(compiled, layer, *example())
    layer.lin[2] = nn.Tanh()
    assert_same(compiled, layer, *example())
    layer.lin[0].register_forward_hook(lambda *_: None)
    torch.compiler.reset()  # Dynamo has no guards for hooks.
    with pytest.raises(torch._dynamo.exc.Unsupported, match="it has hooks"):
        compiled(*example())


def test_copies_of_a_module_whose_forward_is_a_kernel_share_one_compiled_graph():
    compiled, counter = compile_whole(lambda layer, graph, x: layer(graph, x))
    for layer in [Scaled(), Scaled()]:
        assert_same(functools.partial(compiled, layer), layer, *example())
    assert counter.frame_count == 1
    assert_same(compile_whole(layer)[0], layer, *example())


def test_a_graph_may_be_an_attribute():
    class Fixed(nn.Module):
        def forward(self, x):
            return add_up(self.graph, x) * x

    model = Fixed()
    compiled, counter = compile_whole(model)
    for size in SIZES:
        model.graph, x = example(*size)
        assert_same(compiled, model, x)
    assert counter.frame_count == 1


def test_globals_cells_and_helpers_are_read_at_each_call(monkeypatch):
    weight, activation = rows(1), torch.sin
    kernel = vc.vertex(lambda v, x: activation(x[v]) * weight[0] + SHIFT)
    compiled, counter = compile_whole(kernel)

    def check():
        arguments = example()
        torch.testing.assert_close(
            outcome(compiled, arguments, [weight]), outcome(kernel, arguments, [weight])
        )

    check()
    weight = rows(1)
    monkeypatch.setitem(globals(), "SHIFT", torch.tensor(5.0))
    check()
    assert counter.frame_count == 1
    activation = torch.cos
    check()


def test_integers_that_shape_the_code_are_guarded():
    kernel = vc.vertex(lambda v, x, k: x[v] if k % 2 else -x[v])
    compiled, _ = compile_whole(kernel)
    for k in [4, 5]:
        assert_same(compiled, kernel, *example(), k)


def test_kernels_of_one_function_keep_their_own_schedules():
    compiled, _ = compile_whole(lambda kernel, graph, x: kernel(graph, x))
    scheduled = add_up.with_schedule(vc.Schedule(order="degrees"))
    for kernel in [add_up, scheduled]:
        assert_same(functools.partial(compiled, kernel), add_up, *example())
    assert sum(scheduled.cache_info()) == 1


class Pair(NamedTuple):
    first: torch.Tensor
    second: float


class Shifted(Scaled):
    def __init__(self):
        super().__init__()
        self.steps = nn.ModuleList(
            [nn.BatchNorm1d(WIDTH).eval(), nn.utils.parametrizations.weight_norm(nn.Linear(WIDTH, WIDTH))]
        )

    def message(self, row):
        for step in self.steps:
            row = step(row)
        return row if hasattr(self, "absent") else row + self.bias

    @vc.vertex
    def gather(self, v, parts, f):
        pair = parts["pair"]
        assert isinstance(pair, Pair)
        return sum(f(self.message(pair.first[u])) * pair.second + parts["list"][0][v] for u in v.in_neighbors)

    def forward(self, graph, x):
        self.bias = x.mean(0) * self.weight
        gain = x.sum(0)
        parts = {"pair": Pair(x.cos(), torch.finfo(x.dtype).eps + 2), "list": [x]}
        return self.gather(graph, parts, functools.partial(lambda row, k, by=gain: row * gain * k + by, k=2))


def test_a_kernel_reads_what_the_traced_code_has_made():
    layer = Shifted()
    compiled, _ = compile_whole(layer)
    assert_same(compiled, layer, *example())


def test_callable_objects_and_inherited_methods_are_inlined():
    class Doubled(nn.Linear):
        def forward(self, row):
            return super().forward(row) * 2

    class Shift:
        def __call__(self, row):
            return row + SHIFT

    kernel = vc.vertex(lambda v, x, f, g: sum(g(f(x[u])) for u in v.in_neighbors))
    assert_same(compile_whole(kernel)[0], kernel, *example(), Doubled(WIDTH, WIDTH), Shift())


def test_a_result_that_backward_reads_may_be_changed_in_place():
    def step(graph, x):
        return attend(graph, x, x).relu_()

    assert_same(compile_whole(step)[0], step, *example())


def test_an_unused_output_adds_nothing_to_the_gradient():
    kernel = vc.vertex(lambda v, x: (x[v] * 2, x[v].sqrt()))
    graph, x = random_graph(7, 20), torch.zeros(7, requires_grad=True)
    compile_whole(lambda graph, x: kernel(graph, x)[0])[0](graph, x).sum().backward()
    assert x.grad.tolist() == [2] * 7


def test_faults_and_bad_inputs_raise_as_in_eager_mode():
    compiled, counter = compile_whole(look_up)
    graph = random_graph(7, 20)
    for length in [5, 6]:
        assert_same(compiled, look_up, graph, rows(length), torch.arange(20) % length)
    with pytest.raises(IndexError, match="table"):
        compiled(graph, rows(5), torch.arange(20))
    assert counter.frame_count == 1
    with pytest.raises(ValueError, match="`kind` has 19 rows, but the kernel reads one for each edge"):
        compiled(graph, rows(5), torch.arange(19))
    with pytest.raises(ValueError, match="`p` is a dropout probability"):
        compile_whole(dropped)[0](graph, rows(7), 1.5)


def test_dropout_draws_again_at_each_call():
    compiled, _ = compile_whole(lambda graph, x: (dropped(graph, x, 0.5), dropped(graph, x, 0.5)))
    graph, x = example(7, 200)
    masks = {tuple((y != 0).flatten().tolist()) for _ in range(2) for y in compiled(graph, x)}
    assert len(masks) == 4


def test_what_cannot_be_traced_breaks_the_graph_and_runs_as_ever():
    def step(edges, x):
        return add_up(vc.Graph(edges, len(x)), x * 2)

    graph, x = example()
    assert_same(torch.compile(step, backend="aot_eager"), step, graph.edge_index, x)
    array = x.detach().numpy()
    np.testing.assert_array_equal(
        torch.compile(add_up, backend="aot_eager")(graph, array), add_up(graph, array)
    )
    with pytest.raises(vc.CompileError, match="default"):
        torch.compile(vc.vertex(lambda v, x: max(x[u] for u in v.in_neighbors)), backend="aot_eager")(
            graph, x
        )


def test_backward_keeps_the_edges_alive_and_then_lets_go():
    graph, x = example()
    expected, edges = outcome(add_up, (graph, x))[1], weakref.ref(graph._handle)
    compiled, _ = compile_whole(add_up)
    compiled(*example())  # Dynamo may hold on to what it traced with.
    loss = compiled(graph, x).sin().sum()
    del graph
    gc.collect()
    torch.testing.assert_close(torch.autograd.grad(loss, x), expected)
    assert edges() is None


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_replay_dropout(reentrant):
    def step(graph, x):
        return checkpoint(lambda x: dropped(graph, x, 0.5) ** 2, x, use_reentrant=reentrant)

    graph, x = example()
    output = compile_whole(step)[0](graph, x)
    output.sum().backward()
    # Each kept element is (2 x)², whose derivative times x is twice that.
    torch.testing.assert_close((x.grad * x).sum(0), 2 * output.sum(0))


def test_autocast():
    def step(graph, x, matrix):
        with torch.autocast("cpu", torch.bfloat16):
            return attend(graph, x @ matrix, x)

    assert_same(compile_whole(step)[0], step, *example(), rows(WIDTH))


def test_a_graph_made_for_inference_is_trained_on():
    compiled, _ = compile_whole(add_up)
    x = rows(7)
    with torch.inference_mode():
        graph = random_graph(7, 20)
        torch.testing.assert_close(compiled(graph, x), add_up(graph, x))
    assert_same(compiled, add_up, graph, x)


def test_the_cuda_back_end():
    graph, x = example()
    with emulating():
        twin = copy.copy(graph)
        twin._handle = DeviceGraph(graph.edge_index, 7, 7)
        twin._ticket = Ticket(twin._handle, 7, 7, 20)
        found = outcome(compile_whole(lambda g, x: attend(g, x, x))[0], (twin, x))
    torch.testing.assert_close(found, outcome(lambda g, x: attend(g, x, x), (graph, x)))


def test_both_operations_pass_opcheck():
    calls = {}

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            calls[operation] = args
            return operation(*args, **kwargs or {})

    def recording(module, _):
        def run(*inputs):
            with Recorder():
                outputs = module(*inputs)
                outputs[0].sum().backward(retain_graph=True)
            return outputs

        return run

    graph, x = example()
    torch.compile(lambda x, y: attend(graph, x, y) + y, backend=recording, fullgraph=True)(x, rows(7))
    key, number, sizes, inputs = calls[torch.ops.vicinal.forward.default]
    leaves = [x.detach().requires_grad_() for x in inputs]
    torch.library.opcheck(torch.ops.vicinal.forward.default, (key, number, sizes, leaves))
    arguments = torch.utils._pytree.tree_map_only(
        torch.Tensor, torch.detach, calls[torch.ops.vicinal.backward.default]
    )
    torch.library.opcheck(torch.ops.vicinal.backward.default, arguments)


def run_under_inductor():
    """How many graphs were traced, and how many of them came from the disk."""
    counters.clear()
    layer = Attention().eval()
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    # These spare a fresh cache its trial compilations and its precompiled header.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": True, "cpp_cache_precompile_headers": False}):
        for size in SIZES:
            assert_same(compiled, layer, *example(*size))
    return counters["stats"]["unique_graphs"], counters["aot_autograd"]["autograd_cache_hit"]


def test_inductor_and_its_cache_in_a_second_process(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    assert run_under_inductor() == (1, 0)
    code = f"from {__name__} import run_under_inductor; print(run_under_inductor())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(1, 1)\n"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")
def test_a_frozendict_gives_the_right_result_though_dynamo_cannot_trace_it():
    kernel = vc.vertex(lambda v, x, options: x[v] * options["scale"] + len(options))
    graph, x = vc.Graph([[0], [1]], 2), torch.ones(2)
    compiled = torch.compile(lambda options: kernel(graph, x, options), backend="aot_eager")
    for scale in (2, 3):
        assert compiled(builtins.frozendict(scale=scale * x[0])).tolist() == [scale + 1] * 2
