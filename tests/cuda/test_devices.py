"""Graphs and kernels on CUDA tensors, as users call them."""

import contextlib
import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import vicinal as vc
from tests.small_kernels import GRAPH, add_up, attend, dropped, each_rearrangement, gradients, leaves, randn
from tests.test_workloads import multigraph
from vicinal import _core

pytestmark = pytest.mark.unrouted


@vc.vertex
def look_up(v, table, kind):
    return sum(table[kind[e]] for e in v.in_edges)


@contextlib.contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def moved(tensors, device):
    return [x.detach().to(device).requires_grad_(x.requires_grad) for x in tensors]


def assert_matches(found, expected, device):
    assert {each.device for each in found} == {torch.device(device)}
    torch.testing.assert_close([each.cpu() for each in found], list(expected))


def describe(graph):
    return graph.edge_index, graph.in_degree, graph.out_degree


def test_a_graph_moves_there_and_back(gpu):
    graph = GRAPH.to(gpu)
    assert graph.device == torch.device(gpu)
    assert graph.to(gpu) is graph.to("cuda") is graph.to(0) is copy.deepcopy(graph) is graph
    assert repr(graph) == "Graph(num_vertices=4, num_edges=5, device='cuda:0')"
    assert_matches(describe(graph), describe(GRAPH), gpu)
    assert_matches(describe(graph.to("cpu")), describe(GRAPH), "cpu")


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64, torch.uint64], ids=str)
def test_a_graph_is_a_snapshot_of_ids_of_any_type_and_layout(gpu, dtype):
    edge_index = GRAPH.edge_index.T.contiguous().to(dtype).to(gpu).T
    graph = vc.Graph(edge_index, (3, 4))
    edge_index.zero_()
    assert_matches(describe(graph), describe(vc.Graph(GRAPH.edge_index, (3, 4))), gpu)


@pytest.mark.parametrize(
    "edge_index",
    [
        torch.tensor([[0, 3], [1, 1]]),
        torch.tensor([[0, 1], [1, 2]]),
        torch.tensor([[0, 1], [-1, 1]], dtype=torch.int32),
        torch.tensor([[0, 2**32 + 1], [1, 1]]),
        torch.tensor([[2**63], [0]], dtype=torch.uint64),
        torch.zeros(2, 1),
        torch.zeros(2, 1, dtype=torch.bfloat16),
        torch.zeros(2, 1, dtype=torch.bool),
        torch.zeros(3, 2, dtype=torch.int64),
    ],
)
def test_bad_ids_get_the_same_errors_as_on_the_cpu(gpu, edge_index):
    with pytest.raises((TypeError, ValueError)) as expected:
        vc.Graph(edge_index, (3, 2))
    with pytest.raises(expected.type) as found:
        vc.Graph(edge_index.to(gpu), (3, 2))
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize(
    "derive",
    [
        lambda g: (g.reverse(),),
        lambda g: g.add_self_loops(return_edge_ids=True),
        lambda g: g.remove_self_loops(return_edge_ids=True),
        lambda g: g.to_undirected(return_edge_ids=True),
        lambda g: g.edge_subgraph(g.edge_index[0] % 2 == 0, return_edge_ids=True),
        lambda g: g.edge_subgraph([True] * g.num_edges, return_edge_ids=True),
        lambda g: (vc.Graph.from_csr(F.pad(g.in_degree.cumsum(0), (1, 0)), g.edge_index[0], 9),),
        lambda g: (vc.Graph.from_csr([0, g.num_edges], g.edge_index[0], 9),),
    ],
)
@pytest.mark.parametrize("graph", [multigraph(9, 40), vc.Graph([], 3)], ids=repr)
def test_derived_graphs_stay_on_the_device(gpu, derive, graph):
    (found, *origins), (expected, *expected_origins) = derive(graph.to(gpu)), derive(graph)
    assert found.num_vertices == expected.num_vertices
    assert_matches([*describe(found), *origins], [*describe(expected), *expected_origins], gpu)


@pytest.mark.parametrize("location", ["cpu", "cuda:0"])
def test_a_saved_graph_loads_where_its_tensor_is_mapped(gpu, location):
    state = GRAPH.to(gpu).__getstate__()
    assert (state["format"], state["edge_index"].device) == (1, torch.device(gpu))
    loaded = vc.Graph.__new__(vc.Graph)
    loaded.__setstate__(state | {"edge_index": state["edge_index"].to(location)})
    assert_matches(describe(loaded), describe(GRAPH), location)


def test_one_kernel_serves_each_device_to_second_order(gpu):
    kernel = vc.vertex(attend.__wrapped__)

    def derivatives(device):
        inputs = moved(leaves(), device)
        output = kernel(GRAPH.to(device), *inputs)
        first = gradients(output, inputs, create_graph=True)
        return output, *gradients(output, inputs, retain_graph=True), *gradients(first[0] ** 2, inputs)

    for device in [gpu, "cpu", gpu]:
        assert_matches(derivatives(device), derivatives("cpu"), device)


def test_a_second_device(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    inputs = leaves()
    expected = attend(GRAPH, *inputs)
    for device in [gpu, "cuda:1"]:
        there = moved(inputs, device)
        output = attend(GRAPH.to(device), *there)
        found = output, *gradients(output, there)
        assert_matches(found, [expected, *gradients(expected, inputs, retain_graph=True)], device)
    assert torch.cuda.current_device() == 0
    with pytest.raises(ValueError, match="`x` is on cuda:1, but the graph is on cuda:0"):
        attend(GRAPH.to(gpu), *there)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, vc.interpret])
def test_a_tensor_on_another_device_is_named(gpu, mode):
    graph, x = GRAPH.to(gpu), randn(4, 3)
    with mode():
        attend(GRAPH, x, x), attend(graph, x.to(gpu), x.to(gpu))
        with pytest.raises(ValueError, match=r"`y` is on cpu, but the graph is on cuda:0; .*graph\.to"):
            attend(graph, x.to(gpu), x)
        with pytest.raises(ValueError, match="`x` is on cuda:0, but the graph is on cpu"):
            attend(GRAPH, x.to(gpu), x.to(gpu))


def test_arrays_and_captured_tensors_are_named_too(gpu):
    with pytest.raises(ValueError, match="`x` is on cpu"):
        add_up(GRAPH.to(gpu), np.ones(4))
    with pytest.raises(ValueError, match=r"`f\.weight` is on cpu"):
        vc.vertex(lambda v, x, f: f(x[v]))(GRAPH.to(gpu), randn(4, 3).to(gpu), nn.Linear(3, 3))


def test_numbers_and_0d_cpu_tensors_mix_with_cuda_tensors(gpu):
    kernel = vc.vertex(lambda v, x, scale, shift, count: x[v] * scale + shift * count)
    graph, x, scale = GRAPH.to(gpu), torch.arange(4.0).to(gpu), torch.tensor(3.0, requires_grad=True)
    for factor in [scale, scale.to(gpu), scale]:
        output = kernel(graph, x, factor, 0.5, 2)
        assert output.tolist() == [1, 4, 7, 10]
        assert_matches(gradients(output, [scale]), [torch.tensor(6.0)], "cpu")
    with pytest.raises(ValueError, match="`scale` is on cuda:0"):
        kernel(GRAPH, x.cpu(), scale.to(gpu), 0.5, 2)
    assert vc.vertex(lambda v, a: a + v.id)(graph, np.array(1)).device == torch.device(gpu)


def test_a_kernel_makes_its_tensors_where_its_graph_is(gpu):
    @vc.vertex
    def kernel(v, x, device):
        return x[v].to(device) + torch.ones(1, device=x.device) + torch.ones(1, device=device) + torch.ones(1)

    graph, x = GRAPH.to(gpu), torch.zeros(4, 1).to(gpu)
    for device in ["cuda", gpu, torch.device(gpu)]:
        assert_matches([kernel(graph, x, device)], [torch.full([4, 1], 3.0)], gpu)
    for device in ["cpu", "cuda:1"]:
        with pytest.raises(vc.CompileError, match='use "cuda:0", where the graph is'):
            kernel(graph, x, device)


@each_rearrangement
def test_any_strides_and_alignment(gpu, rearranged):
    graph, (x, upstream) = GRAPH.to(gpu), moved([randn(4, 16).requires_grad_(), randn(4, 16, seed=1)], gpu)
    expected, output = attend(graph, x, x), attend(graph, rearranged(x), x)
    assert torch.equal(output, expected)
    found = torch.autograd.grad(output, x, rearranged(upstream))
    assert torch.equal(*found, *torch.autograd.grad(expected, x, upstream))


def test_changes_in_place_are_noticed(gpu):
    graph, inputs = GRAPH.to(gpu), moved(leaves(), gpu)
    expected = gradients((attend(graph, *inputs) + 1).relu(), inputs)
    assert_matches(gradients(attend(graph, *inputs).add_(1).relu_(), inputs), moved(expected, "cpu"), gpu)
    changed = inputs[0] * 1
    output = attend(graph, changed, inputs[1])
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def test_dropout_follows_the_seed_and_is_replayed(gpu):
    graph, x = vc.Graph(torch.arange(99).expand(2, -1), 99).to(gpu), torch.ones(99, 3, device=gpu)
    torch.manual_seed(0)
    first, second = (dropped(graph, x.requires_grad_(), 0.5) for _ in range(2))
    torch.manual_seed(0)
    assert torch.equal(dropped(graph, x, 0.5), first) and not torch.equal(first, second)
    assert torch.equal(gradients(first, [x])[0], first)


def test_a_warm_call_never_waits(gpu):
    @vc.vertex
    def kernel(v, x, table, kind, scale, p):
        return vc.mean(F.dropout((x[e.src] * x[v]) @ table[kind[e]], p) * scale for e in v.in_edges)

    graph = multigraph(9, 3 * _core.CUDA_HUB_DEGREE).to(gpu)
    inputs = moved([randn(9, 8).requires_grad_(), randn(2, 8, 8).requires_grad_()], gpu)
    kind = torch.zeros(graph.num_edges, dtype=torch.int64, device=gpu)

    def train():
        output = kernel(graph, *inputs, kind, torch.tensor(2.0), 0.0)
        return output, *gradients(output, inputs)

    cold = train()
    with never_waiting():
        warm = train()
    assert all(map(torch.equal, warm, cold))


@pytest.mark.parametrize(
    "later",
    [lambda graph, x: vc.synchronize(), lambda graph, x: (torch.cuda.synchronize(), add_up(graph, x))],
    ids=["synchronize", "another kernel"],
)
def test_a_fault_is_raised_once_by_a_later_call(gpu, later):
    with torch.inference_mode():
        graph = GRAPH.to(gpu)
    table, valid, bad = moved([randn(4, 3), torch.arange(5) % 4, torch.arange(5)], gpu)
    before = look_up(graph, table, valid)
    with never_waiting():
        look_up(graph, table, bad)
    with pytest.raises(
        IndexError, match=r"(?s)the rows of `table`.*table\[kind\[e\]\].*earlier call.*cuda:0"
    ):
        later(graph, table)
    assert torch.equal(look_up(graph, table, valid), before)
    vc.synchronize()


def test_of_several_faults_the_first_in_the_kernel_is_raised(gpu):
    kernel = vc.vertex(lambda v, x, k: (7 // k[v], x[k[v]]))
    for keys, error in [([0, 9, 1, 1], ZeroDivisionError), ([1, 9, 1, 1], IndexError)]:
        kernel(GRAPH.to(gpu), *moved([randn(4), torch.tensor(keys)], gpu))
        with pytest.raises(error):
            vc.synchronize()


def test_interpreting_gives_the_same_results_on_the_same_device(gpu):
    (captured,) = moved([randn(3).requires_grad_()], gpu)

    @vc.vertex
    def kernel(v, x, table, kind):
        rows = [table[kind[e]] * x[e.src] + torch.ones(3, device=x.device) for e in v.in_edges]
        return max(rows, default=0) * captured / (1 + v.in_degree), vc.argmax(rows), captured, 1.5

    graph, (*inputs, kind) = GRAPH.to(gpu), moved([*leaves(), torch.arange(5) % 4], gpu)
    compiled = kernel(graph, *inputs, kind)
    with vc.interpret():
        interpreted = kernel(graph, *inputs, kind)
    found, expected = ([*each, *gradients(each[0], [*inputs, captured])] for each in (interpreted, compiled))
    assert_matches(found, moved(expected, "cpu"), gpu)


def test_explain_defaults_to_the_graphs_device(gpu):
    graph, x = GRAPH.to(gpu), randn(4, 3).to(gpu)
    report = add_up.explain(graph, x)
    assert report.target == add_up.explain(GRAPH, x.cpu(), target="cuda").target
    assert f".target {report.target}" in report.ptx and not report.llvm
    assert add_up.explain(graph, x, target="cpu").llvm
