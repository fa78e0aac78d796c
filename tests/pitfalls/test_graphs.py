"""Small graphs that have broken similar software."""

import numpy as np
import pytest
import torch

import vicinal as vc
from tests.small_kernels import add_up, gradients, no_edges, normalise, randn, star

pytestmark = pytest.mark.emulated_too


@vc.vertex
def weighted(v, x, w):
    return sum(w[e] * x[e.src] for e in v.in_edges)


def test_messages_flow_from_source_to_destination():
    assert add_up(vc.Graph([[0], [1]], 2), torch.tensor([7.0, 0.0])).tolist() == [0, 7]


@pytest.mark.parametrize("graph", [no_edges(5), no_edges(0), vc.Graph([[0], [1]], 5)], ids=repr)
def test_vertices_without_edges_get_rows_and_zero_gradients(graph):
    @vc.vertex
    def kernel(v, x, w, matrix):
        return sum(w[e] * x[e.src] @ matrix for e in v.in_edges)

    count, edges = graph.num_vertices, graph.num_edges
    x, w, matrix = (torch.ones(shape, requires_grad=True) for shape in [(count, 3), (edges,), (3, 2)])
    output = kernel(graph, x, w, matrix)
    output.sum().backward()
    assert torch.equal(output, torch.zeros(count, 2).index_fill(0, graph.edge_index[1], 3))
    assert torch.equal(x.grad, torch.zeros(count, 3).index_fill(0, graph.edge_index[0], 2))
    assert torch.equal(w.grad, torch.full([edges], 6.0))
    assert torch.equal(matrix.grad, torch.full([3, 2], float(edges)))


def test_each_copy_of_an_edge_counts():
    graph, w = vc.Graph([[0] * 5, [1] * 5], 2), torch.zeros(5, requires_grad=True)
    assert vc.vertex(lambda v: v.in_degree)(graph).tolist() == [0, 5]
    weights = normalise(graph, w)
    torch.testing.assert_close(weights, torch.full([5], 0.2))
    (gradient,) = gradients(weights * torch.arange(5), [w])
    torch.testing.assert_close(gradient, torch.tensor([-0.4, -0.2, 0, 0.2, 0.4]))


@pytest.mark.parametrize(
    "messages",
    [
        vc.edge(lambda e, x, w: w[e] * x[e.src]),
        vc.vertex(lambda v, x, w: [w[e] * x[e.src] for e in v.in_edges]),
        vc.vertex(lambda v, x, w: [w[e] * x[v] for e in v.out_edges]),
    ],
    ids=["edge", "in-edges", "out-edges"],
)
def test_edge_tensors_keep_the_callers_order(messages):
    graph = vc.Graph([[2, 0, 1], [0, 1, 0]], 3)
    x, w = torch.tensor([1.0, 2, 4]), torch.tensor([10.0, 20, 30], requires_grad=True)
    assert weighted(graph, x, w).tolist() == [100, 20, 0]
    assert gradients(weighted(graph, x, w), [w])[0].tolist() == [4, 1, 2]
    assert messages(graph, x, w).tolist() == [40, 20, 60]
    assert gradients(messages(graph, x, w) * torch.tensor([1, 10, 100]), [w])[0].tolist() == [4, 10, 200]


@pytest.mark.parametrize(
    ("sources", "destinations", "expected"), [(2, 4, [12, 20, 30, 43]), (4, 2, [14, 25])]
)
def test_a_bipartite_graph_has_a_row_for_each_destination(sources, destinations, expected):
    kernel = vc.vertex(lambda v, left, right: right[v] + sum(left[u] for u in v.in_neighbors))
    graph = vc.Graph(
        [[sources - 1, 0, sources - 1], [0, destinations - 1, destinations - 1]], (sources, destinations)
    )
    left, right = torch.arange(1.0, sources + 1), 10 * torch.arange(1.0, destinations + 1)
    assert kernel(graph, left, right).tolist() == expected
    with pytest.raises(ValueError, match=f"`left` has {destinations} rows"):
        kernel(graph, right, right)
    with pytest.raises(ValueError, match=f"`right` has {sources} rows"):
        kernel(graph, left, left)


@pytest.mark.parametrize(
    ("edge_index", "num_vertices", "error", "message"),
    [
        ([[0, 3], [1, 1]], 3, ValueError, r"edge 1 has source 3, .* range\(3\)"),
        ([[0, 1], [-1, 1]], 3, ValueError, "edge 0 has destination -1"),
        ([[0, 2**32 + 1], [1, 1]], 3, ValueError, "edge 1 has source 4294967297"),
        (torch.zeros(2, 1, requires_grad=True), 3, TypeError, "edge_index .* integers, not float32"),
        ([[0, 1], [1, 2], [2, 0]], 3, ValueError, r"\[2, E\], not \[3, 2\]; transpose"),
    ],
)
def test_bad_ids_are_refused_when_the_graph_is_built(edge_index, num_vertices, error, message):
    with pytest.raises(error, match=message):
        vc.Graph(edge_index, num_vertices)


LOOK_UPS = {
    "row": vc.vertex(lambda v, table, kind: sum(table[kind[e]] for e in v.in_edges)),
    "matrix": vc.vertex(lambda v, table, kind: sum(table[0, 0] @ table[kind[e]] for e in v.in_edges)),
    "index": vc.edge(lambda e, table, kind: table[kind[kind[e]]]),
}


@pytest.mark.parametrize("kernel", LOOK_UPS.values(), ids=LOOK_UPS)
@pytest.mark.parametrize("index", [3, -4, 2**32 + 1, 2**62, -(2**63)])
def test_a_look_up_outside_its_table_raises(kernel, index):
    graph, table = star(3), randn(3, 4, 4).requires_grad_()
    valid = torch.tensor([2, 0, 1])
    before = kernel(graph, table, valid)
    with pytest.raises(IndexError):
        kernel(graph, table, torch.tensor([2, index, 1]))
    assert torch.equal(kernel(graph, table, valid), before)


def test_a_graph_is_a_snapshot():
    edges = [[2, 0, 1, 0, 3], [0, 1, 0, 1, 3]]
    edge_index = torch.tensor(edges, dtype=torch.int32)
    graph = vc.Graph(edge_index, 5)
    edge_index.zero_()
    graph.edge_index.zero_()
    graph.in_degree.zero_()
    assert graph.edge_index.tolist() == edges
    assert graph.in_degree.tolist() == [2, 2, 0, 1, 0]
    assert add_up(graph, torch.tensor([1, 2, 4, 8, 16])).tolist() == [6, 2, 0, 8, 0]
    with pytest.raises(AttributeError):
        graph.num_dst = 7


def test_a_new_graph_from_the_same_memory_shares_nothing_with_the_old():
    edge_index, x = torch.zeros(2, 1, dtype=torch.int64), torch.tensor([1.0, 2, 4], requires_grad=True)
    for source, destination in torch.cartesian_prod(torch.arange(3), torch.arange(3)):
        # Writing through NumPy leaves the address and the version as they were, as reallocation can.
        edge_index.numpy()[:, 0] = source, destination
        output = add_up(vc.Graph(edge_index, 3), x)
        assert torch.equal(output, torch.eye(3)[destination] * x[source])
        assert torch.equal(gradients(output, [x])[0], torch.eye(3)[source])
        del output  # which frees the graph before the next is made


@pytest.mark.parametrize("threads", [1, 4], indirect=True)
def test_a_million_edges_sum_as_accurately_as_in_pytorch(threads):
    # The C++ tests of `cut_by_edges` prove that all threads share such a vertex.
    x = randn(1_000_000, 16).abs()
    exact = x.double().sum(0)
    error = (add_up(star(len(x)), x)[0] - exact).abs().max()
    assert error <= 10 * (x.sum(0) - exact).abs().max()


@pytest.mark.parametrize("wide_side", ["source", "destination"])
@pytest.mark.slow_to_emulate
def test_rows_past_two_to_the_31_elements(wide_side):
    rows, width = 2**21 + 2, 2**10
    # NumPy's zeros take no memory until they are written.
    wide = torch.from_numpy(np.zeros((rows, width), np.float16))
    narrow = torch.arange(width, dtype=torch.float16)[None]
    wide[-1] = narrow[0] + 1
    graph = vc.Graph([[rows - 1], [0]], (rows, 1))
    x, cotangent = wide, narrow
    if wide_side == "destination":
        graph, x, cotangent = graph.reverse(), narrow, wide

    output = add_up(graph, x.requires_grad_())
    (gradient,) = torch.autograd.grad(output, x, cotangent)

    assert torch.equal(output[-1], x[-1])
    assert torch.equal(gradient[-1], cotangent[-1])
    # An offset that wrapped would land on the second row.
    assert not output[:-1][:2].any() and not gradient[:-1][:2].any()
