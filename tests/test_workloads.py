"""The benchmark's workloads against plain PyTorch in float64, and the plans that make them fast."""

import re

import pytest
import torch

import vicinal as vc
from benchmarks.workloads import BY_HAND, WORKLOADS

# Heads and head width, for rows 1, 7, 16, 100 and 602 wide.
SIZES = [(1, 1), (1, 7), (4, 4), (5, 20), (2, 301)]
TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-12}

each_workload = pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)


def multigraph(num_vertices, num_edges):
    """Directed and unsorted, with repeated edges, self loops, and two isolated vertices."""
    edge_index = torch.randint(num_vertices - 2, [2, num_edges], generator=torch.Generator().manual_seed(1))
    edge_index[:, 1:4] = edge_index[:, :1]
    edge_index[0, 4] = edge_index[1, 4]
    return vc.Graph(edge_index + 1, num_vertices)


def inputs_for(workload, graph, size, dtype):
    return workload.make_inputs(
        graph.num_dst, graph.num_edges, *size, dtype, torch.Generator().manual_seed(2)
    )


def train(function, inputs):
    output = function(*inputs)
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(3)).to(output.dtype)
    return [output, *torch.autograd.grad(output, inputs, upstream)]


def check(workload, graph, size, dtype):
    inputs = inputs_for(workload, graph, size, dtype)
    results = train(lambda *args: workload.kernel(graph, *args), inputs)
    exact = [x.detach().double().requires_grad_() for x in inputs]
    expected = train(lambda *args: workload.reference(graph.edge_index, graph.num_dst, *args), exact)
    for result, reference in zip(results, expected, strict=True):
        assert result.dtype == dtype
        scale = max(1.0, reference.abs().max().item()) if reference.numel() else 1.0
        torch.testing.assert_close(result.double(), reference, rtol=0, atol=TOLERANCE[dtype] * scale)


@each_workload
@pytest.mark.parametrize("size", SIZES, ids=lambda size: size[0] * size[1])
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_outputs_and_gradients(workload, size, dtype):
    check(workload, multigraph(40, 200), size, dtype)


@pytest.mark.parametrize("workload", BY_HAND.values(), ids=BY_HAND)
def test_versions_by_hand_compute_the_same(workload):
    check(workload, multigraph(40, 200), (4, 4), torch.float64)


@each_workload
@pytest.mark.parametrize("size", [(3, 9), (8, 16)], ids=str)
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.cpu_only
def test_each_vector_width(workload, size, vector_bytes, use_vectors):
    use_vectors(vector_bytes)
    # A new kernel, since the workload's has code for the host already.
    decorate = vc.edge if workload.returns_edges else vc.vertex
    fresh = type(workload)(**{**vars(workload), "kernel": decorate(workload.kernel.__wrapped__)})
    check(fresh, multigraph(40, 200), size, torch.float32)


@each_workload
@pytest.mark.parametrize("threads", [1, 2, 3], indirect=True)
def test_hubs_and_long_rows(workload, threads):
    edge_index = multigraph(300, 30_000).edge_index
    edge_index[1, :10_000] = 7
    edge_index[0, 8_000:18_000] = 11
    edge_index[1, 18_000:18_700] = 299
    check(workload, vc.Graph(edge_index, 300), (4, 4), torch.float64)


@each_workload
@pytest.mark.parametrize("num_vertices", [0, 5])
def test_no_edges(workload, num_vertices):
    check(workload, vc.Graph([[], []], num_vertices), (4, 4), torch.float32)


@each_workload
def test_gradcheck(workload):
    graph = multigraph(8, 14)
    inputs = inputs_for(workload, graph, (2, 3), torch.float64)
    assert torch.autograd.gradcheck(lambda *args: workload.kernel(graph, *args), inputs)


@each_workload
def test_gradgradcheck(workload):
    graph = multigraph(8, 14)
    inputs = inputs_for(workload, graph, (2, 3), torch.float64)
    assert torch.autograd.gradgradcheck(lambda *args: workload.kernel(graph, *args), inputs)


@each_workload
@pytest.mark.parametrize("threads", [3], indirect=True)
def test_the_same_bits_on_every_run(workload, threads):
    graph = multigraph(2_000, 60_000)
    inputs = inputs_for(workload, graph, (4, 4), torch.float32)
    first, *others = (train(lambda *args: workload.kernel(graph, *args), inputs) for _ in range(4))
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


def explain(workload):
    graph = multigraph(40, 200)
    return workload.kernel.explain(graph, *inputs_for(workload, graph, (8, 16), torch.float32))


@each_workload
def test_no_wide_row_is_stored_for_each_edge(workload):
    report = explain(workload)
    assert not [kind for kind, _ in report.kept if kind.endswith("@edge")]
    plans = report.ir["forward: fuse_into_stages"] + report.ir["backward: fuse_into_stages"]
    for shape in re.findall(r"# temporary \w+ : \w+\[(.*)\]@edge", plans):
        assert torch.Size(map(int, shape.split(","))).numel() <= 8


@pytest.mark.parametrize(("name", "backward"), [("gat", 1), ("gatv2", 2), ("transformer", 2)])
def test_attention_has_one_wide_traversal_forward_and_at_most_two_backward(name, backward):
    report = explain(WORKLOADS[name])
    reads_wide_neighbours = re.compile(r"%(\d+) = neighbor .*read %\d+, %\1 : f32\[8,16\]", re.DOTALL)
    wide = [
        stage for stage in report.stages if reads_wide_neighbours.search(report.ir[f"{stage}: build_loops"])
    ]
    assert [stage.split()[0] for stage in wide] == ["forward"] + ["backward"] * backward
    assert all(re.fullmatch(r"\w+\[8(,1)?\]@vertex", kind) for kind, _ in report.kept)


@pytest.mark.parametrize("name", ["sum", "weighted", "max", "gated", "pna"])
def test_wide_states_are_tiled_to_fit_the_registers(name):
    graph = multigraph(40, 200)
    passes = (
        WORKLOADS[name].kernel.explain(graph, *inputs_for(WORKLOADS[name], graph, (8, 64), torch.float32)).ir
    )
    assert passes["forward stage0: tile_features"] != passes["forward stage0: insert_prefetches"]
