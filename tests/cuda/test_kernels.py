"""What is particular to the GPU's schedules, against plain PyTorch and the interpreter."""

import pytest
import torch

import vicinal as vc
from benchmarks.workloads import WORKLOADS
from tests.backend.test_random_programs import check_against_pytorch
from tests.derivatives import assert_same_derivatives
from tests.random_kernels import on_a_fixed_sample
from tests.small_kernels import add_up, gradients, randn, star
from tests.test_random_kernels import check_against_the_interpreter
from tests.test_workloads import check, each_workload, inputs_for, multigraph, train
from vicinal import _core

pytestmark = pytest.mark.cuda_only

HUB = _core.CUDA_HUB_DEGREE


def around_the_hub_degree():
    """The same degrees in and out, in a shuffled order, with a hub as the last vertex."""
    degrees = torch.tensor([HUB - 1, 0, HUB, HUB + 1, 1, 2 * HUB, 3, 2 * HUB + 1])
    generator = torch.Generator().manual_seed(0)
    ends = torch.repeat_interleave(degrees)
    rows = [ends[torch.randperm(len(ends), generator=generator)] for _ in range(2)]
    return vc.Graph(torch.stack(rows), len(degrees))


@pytest.mark.sanitized
@each_workload
def test_the_workloads_at_their_own_width(workload):
    check(workload, multigraph(40, 200), (8, 16), torch.float32)


@each_workload
def test_second_derivatives_at_an_odd_width(workload):
    graph = multigraph(20, 70)
    inputs = inputs_for(workload, graph, (3, 5), torch.float64)
    reference = workload.reference(graph.edge_index, graph.num_dst, *inputs)
    assert_same_derivatives([workload.kernel(graph, *inputs)], [reference], inputs, second_order=True)


@pytest.mark.sanitized
@each_workload
def test_hubs(workload):
    check(workload, around_the_hub_degree(), (3, 5), torch.float64)


@each_workload
@pytest.mark.parametrize("num_vertices", [0, 5])
def test_no_edges(workload, num_vertices):
    check(workload, vc.Graph([[], []], num_vertices), (8, 16), torch.float32)


@each_workload
def test_the_same_bits_in_whatever_order_threads_run(workload):
    graph = around_the_hub_degree()
    inputs = inputs_for(workload, graph, (3, 5), torch.float64)
    first, second = (train(lambda *args: workload.kernel(graph, *args), inputs) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("count", [HUB + 1, HUB * HUB + 1])
def test_a_star_in_both_directions(count):
    x = torch.arange(count, dtype=torch.float64, requires_grad=True)
    assert add_up(star(count), x).tolist() == [count * (count - 1) / 2]
    centre = torch.ones(1, dtype=torch.float64, requires_grad=True)
    assert gradients(add_up(star(count).reverse(), centre) * x, [centre])[0].item() == x.sum().item()


def test_a_concatenation_that_two_sweeps_use():
    @vc.vertex
    def spread(v, q, k):
        return vc.var(torch.cat([(q[v] * k[u]).sum(-1), (k[v] * q[u]).sum(-1)]) for u in v.in_neighbors)

    graph, inputs = multigraph(12, 40), [randn(12, 4, 32), randn(12, 4, 32).flip(0)]
    found = spread(graph, *inputs)
    with vc.interpret():
        torch.testing.assert_close(found, spread(graph, *inputs))


def test_the_first_of_equal_maxima_wins_across_the_pieces_of_a_hub():
    x = torch.zeros(4 * HUB, 2).index_fill(0, torch.tensor([HUB + 5, 3 * HUB]), 1).requires_grad_()
    (gradient,) = gradients(WORKLOADS["max"].kernel(star(len(x)), x), [x])
    assert gradient.nonzero().tolist() == [[HUB + 5, 0], [HUB + 5, 1]]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "message",
    [lambda row, entry: row * entry[0], lambda row, entry: (row @ entry).tanh()],
    ids=["rows", "matrices"],
)
def test_tables_with_unused_rare_and_very_common_keys(message):
    kernel = vc.vertex(lambda v, x, table, kind: sum(message(x[e.src], table[kind[e]]) for e in v.in_edges))
    graph = around_the_hub_degree()
    src, dst = graph.edge_index
    kind = torch.tensor([1, 3, 3, 4, 3, 1, 3]).repeat(len(src))[: len(src)].index_fill(0, torch.tensor(9), 2)
    x, table = (randn(*shape).double().requires_grad_() for shape in [(graph.num_src, 5), (6, 5, 5)])
    expected = torch.zeros_like(x).index_add(0, dst, torch.vmap(message)(x[src], table[kind]))
    assert_same_derivatives([kernel(graph, x, table, kind)], [expected], [x, table], second_order=True)


@pytest.mark.sanitized
def test_products_at_the_edges_in_several_chunks(monkeypatch):
    monkeypatch.setattr(_core, "CUDA_CHUNK_ROWS", 300)
    kernel = vc.vertex(lambda v, x, w: sum(((x[u] * x[v]) @ w).tanh() for u in v.in_neighbors))
    graph = around_the_hub_degree()
    src, dst = graph.edge_index
    x, w = (randn(*shape).double().requires_grad_() for shape in [(graph.num_src, 8), (8, 8)])
    expected = torch.zeros_like(x).index_add(0, dst, ((x[src] * x[dst]) @ w).tanh())
    assert_same_derivatives([kernel(graph, x, w)], [expected], [x, w], second_order=False)


@pytest.mark.sanitized
@pytest.mark.parametrize(("inner", "outer"), [(20, 32), (37, 50), (72, 200), (100, 127)])
def test_products_of_every_tile_size(inner, outer):
    """Small integers, so that float32 is exact in any order."""
    kernel = vc.vertex(lambda v, x, w: x[v] @ w)
    x, w, seed = (
        (3 * randn(*shape)).round().float() for shape in [(150, inner), (inner, outer), (150, outer)]
    )
    out = kernel(vc.Graph([], len(x)), x.requires_grad_(), w.requires_grad_())
    found = [out, *torch.autograd.grad(out, [x, w], seed)]
    torch.testing.assert_close(found, [x @ w, seed @ w.T, x.T @ seed], rtol=0, atol=0)


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("size", [(8, 16), (1, 7)], ids=str)
def test_16_bit_attention_rounds_only_its_results(dtype, size):
    gat, graph = WORKLOADS["gat"], multigraph(40, 200)
    inputs = inputs_for(gat, graph, size, dtype)
    exact = [x.detach().double().requires_grad_() for x in inputs]
    output, reference = gat.kernel(graph, *inputs), gat.reference(graph.edge_index, 40, *exact)
    upstream = randn(*output.shape).to(dtype)
    found = output, *torch.autograd.grad(output, inputs, upstream)
    expected = reference, *torch.autograd.grad(reference, exact, upstream.double())
    for result, wanted in zip(found, expected, strict=True):
        assert result.dtype == dtype
        torch.testing.assert_close(result.double(), wanted, rtol=torch.finfo(dtype).eps, atol=2e-5)


@on_a_fixed_sample
def test_a_sample_of_random_kernels(case):
    check_against_the_interpreter(case)


@pytest.mark.parametrize("seed", range(8))
def test_a_sample_of_random_programs(seed):
    check_against_pytorch(seed)
