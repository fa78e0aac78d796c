import math

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import vicinal as vc

pytestmark = pytest.mark.cpu_only

RNG = np.random.default_rng(0)
CLOUDS = {
    "line": RNG.normal(size=(300, 1)),
    "plane": RNG.normal(size=(300, 2)),
    "space": RNG.normal(size=(400, 3)).astype(np.float32),
    "features": RNG.normal(size=(300, 64)).astype(np.float32),
    "wide with duplicates": RNG.integers(4, size=(700, 4)) @ RNG.integers(3, size=(4, 20)),
    "wide and sparse": RNG.integers(2, size=(700, 16)),
    "lattice with duplicates": RNG.integers(5, size=(400, 3)),
    "far clusters": RNG.normal(size=(300, 3)) * 1e-4 + RNG.integers(2, size=(300, 3)) * 1e6,
    "one place": np.ones((300, 2)),
    "few": RNG.normal(size=(3, 3)),
    "none": np.zeros((0, 3)),
}


def by_brute_force(pos, most=None, r=math.inf, batch=None, loop=False, query=None, query_batch=None):
    """Each destination's sources, nearest first."""
    squared = cdist(pos if query is None else query, pos, "sqeuclidean")
    if batch is not None:
        squared[(batch if query is None else query_batch)[:, None] != batch] = math.nan
    if query is None:
        np.fill_diagonal(squared, -1 if loop else math.nan)
    orders = squared.argsort(kind="stable")
    return [order[row[order] <= r * r][:most].tolist() for row, order in zip(squared, orders)]


def sources(graph):
    src, dst = graph.edge_index
    assert torch.equal(dst, torch.repeat_interleave(graph.in_degree))
    return [each.tolist() for each in src.split(graph.in_degree.tolist())]


def settings(pos):
    labels = np.random.default_rng(1).choice([-3, 7, 10**12, 8], len(pos), p=[0.7, 0.2, 0.09, 0.01])
    query = np.concatenate([pos[:20], pos[:20] + 0.5])
    query_batch = np.resize([7, -3, 5], len(query))
    return [
        {},
        {"loop": True},
        {"batch": labels},
        {"query": query},
        {"query": query, "batch": labels, "query_batch": query_batch},
    ]


@pytest.mark.parametrize("k", [0, 1, 9, 130])
@pytest.mark.parametrize("name", CLOUDS)
def test_knn_graph_has_the_nearest_in_order(name, k):
    pos = CLOUDS[name]
    for options in settings(pos):
        graph = vc.knn_graph(pos, k, **options)
        assert graph.num_vertices == ((len(pos), len(options["query"])) if "query" in options else len(pos))
        assert sources(graph) == by_brute_force(pos, k, **options)


@pytest.mark.parametrize("r", [0, 2e-4, 1, 10])
@pytest.mark.parametrize("name", CLOUDS)
def test_radius_graph_has_all_within_reach(name, r):
    pos = CLOUDS[name]
    for options in settings(pos):
        expected = by_brute_force(pos, r=r, **options)
        assert list(map(sorted, sources(vc.radius_graph(pos, r, **options)))) == list(map(sorted, expected))
        assert sources(vc.radius_graph(pos, r, max_neighbors=3, **options)) == [row[:3] for row in expected]


def test_the_bunny_matches_scipy(data_dir):
    pos = np.load(data_dir / "bunny.npz")["pos"]
    tree = cKDTree(pos)
    src, dst = vc.knn_graph(pos, 16, loop=True).edge_index.numpy()
    lengths = np.linalg.norm(tree.data[src] - tree.data[dst], axis=1)
    np.testing.assert_array_equal(lengths.reshape(-1, 16), tree.query(pos, 16)[0])

    r = np.median(lengths)
    src, dst = vc.radius_graph(pos, r).edge_index.numpy()
    pairs = tree.query_pairs(r, output_type="ndarray")
    expected = np.concatenate([pairs, pairs[:, ::-1]]) @ [len(pos), 1]
    np.testing.assert_array_equal(np.sort(src * len(pos) + dst), np.sort(expected))


def test_points_come_in_any_form():
    pos = torch.randn(100, 3).bfloat16().float()
    expected = vc.knn_graph(pos, 5).edge_index
    forms = [pos.bfloat16(), pos.double().requires_grad_(), pos.T.contiguous().T, pos.numpy(), pos.tolist()]
    for form in forms:
        assert torch.equal(vc.knn_graph(form, 5, torch.zeros(100, dtype=torch.int32)).edge_index, expected)


def test_a_batch_stands_for_its_vector():
    pos, batch = torch.randn(9, 3), vc.Batch([], [0, 2, 2] * 3)
    found, expected = (
        vc.knn_graph(pos, 4, each, query=-pos, query_batch=each) for each in (batch, batch.batch)
    )
    assert torch.equal(found.edge_index, expected.edge_index)


def test_kernels_and_their_gradients_run_on_the_result():
    pos = torch.randn(50, 3, dtype=torch.float64, requires_grad=True)
    graph = vc.radius_graph(pos, torch.tensor(1.0))
    offsets = vc.edge(lambda e, pos: pos[e.src] - pos[e.dst])
    src, dst = graph.edge_index
    torch.testing.assert_close(offsets(graph, pos), pos[src] - pos[dst])
    assert torch.autograd.gradcheck(lambda pos: offsets(graph, pos), pos, fast_mode=True)


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_a_compiled_function_may_make_its_graph():
    spread = vc.vertex(lambda v, x: sum(x[u] - x[v] for u in v.in_neighbors))

    def layer(x):
        return spread(vc.knn_graph(x.sin(), 3, torch.arange(len(x)) % 2), x).tanh()

    compiled = torch.compile(layer, backend="aot_eager")
    for count in 20, 31:
        x = torch.randn(count, 3, requires_grad=True)
        torch.testing.assert_close(compiled(x), layer(x))


POS = torch.zeros(4, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vc.knn_graph([[0, 0], [0, math.nan]], 1), ValueError, r"pos\[1, 1\] is nan"),
        (lambda: vc.knn_graph(POS, 1, query=[[-math.inf, 0]]), ValueError, r"query\[0, 0\] is -inf"),
        (lambda: vc.knn_graph([[1e200]], 1), ValueError, r"pos\[0, 0\] is 1e\+200"),
        (lambda: vc.knn_graph(POS[0], 1), ValueError, r"pos must have shape \[N, D\]"),
        (lambda: vc.knn_graph(POS.cfloat(), 1), TypeError, "pos must be an array of real numbers"),
        (lambda: vc.knn_graph(POS, -1), ValueError, "k must be"),
        (lambda: vc.knn_graph(POS, 1.5), TypeError, "k must be an int"),
        (lambda: vc.knn_graph(POS, 1, [0, 0]), ValueError, r"batch must have shape \[4\]"),
        (lambda: vc.knn_graph(POS, 1, POS[:, 0]), TypeError, "batch must be an array of integers"),
        (lambda: vc.knn_graph(POS, 1, query=POS[:, :1]), ValueError, "query has 1 columns"),
        (lambda: vc.knn_graph(POS, 1, query=POS, loop=True), ValueError, "loop needs"),
        (lambda: vc.knn_graph(POS, 1, [0] * 4, query=POS), ValueError, "both batch and query_batch"),
        (lambda: vc.knn_graph(POS, 1, query_batch=[0]), ValueError, "query_batch needs a query"),
        (lambda: vc.radius_graph(POS, -1), ValueError, "r must be zero or more"),
        (lambda: vc.radius_graph(POS, math.nan), ValueError, "r must be zero or more"),
        (lambda: vc.radius_graph(POS, POS[0]), TypeError, "r must be one number"),
    ],
)
def test_a_bad_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
