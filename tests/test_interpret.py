"""`vc.interpret()`, against values worked out without it."""

import asyncio
import functools
import math
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import vicinal as vc

# Vertex 0 has edges 1 and 3, vertex 1 has edges 0, 2 and 4, and vertex 2 has none.
GRAPH = vc.Graph([[2, 1, 0, 2, 1], [1, 0, 1, 0, 1]], 3)
X = torch.tensor([[1.0, 6], [2, 5], [3, 4]])
W = torch.tensor([10.0, 20, 30, 40, 50])
SUMS = [[5, 9], [6, 15], [0, 0]]
MAXIMA = [[3, 5], [3, 6], [-1, -1]]


@pytest.fixture(autouse=True)
def _interpreted():
    with vc.interpret():
        yield


def run(function, *args, graph=GRAPH):
    return vc.vertex(function)(graph, *args)


@vc.vertex
def talks(v, x):
    def term(u):
        print(u, "->", v)
        return x[u]

    return sum(term(u) for u in v.in_neighbors)


def test_prints_once_for_each_edge_and_compiles_nothing(capsys):
    assert talks(GRAPH, X).tolist() == SUMS
    assert capsys.readouterr().out.splitlines() == [
        f"<vertex {u}> -> <vertex {v}>" for u, v in [(1, 0), (2, 0), (2, 1), (0, 1), (1, 1)]
    ]
    assert talks.cache_info() == (0, 0)


def test_a_breakpoint_stops_in_the_kernels_own_frame(monkeypatch):
    stops = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals["total"].item())
    )

    def kernel(v, w):
        total = 0
        for e in v.in_edges:
            total = total + w[e]
            breakpoint()
        return total

    run(kernel, W)
    assert stops == [20, 60, 10, 40, 90]


def test_a_traceback_shows_the_kernels_line():
    def kernel(v, x):
        return sum(x[u] @ x for u in v.in_neighbors)

    with pytest.raises(RuntimeError) as caught:
        run(kernel, X)
    assert "return sum(x[u] @ x for u in v.in_neighbors)" in "".join(traceback.format_tb(caught.tb))


def is_interpreted():
    try:
        talks(GRAPH, X)
    except vc.CompileError:
        return False
    return True


def test_nests_and_is_restored_after_an_error():
    with vc.interpret(False):
        with pytest.raises(KeyError), vc.interpret():
            assert is_interpreted()
            raise KeyError
        assert not is_interpreted()
    assert is_interpreted()


def test_other_tasks_are_unaffected():
    async def waits_in_a_block():
        with vc.interpret(False):
            await asyncio.sleep(0)
            return is_interpreted()

    async def looks():
        return is_interpreted()

    async def both():
        return await asyncio.gather(waits_in_a_block(), looks())

    assert asyncio.run(both()) == [False, True]


def test_other_threads_keep_the_compiler_and_the_builtins():
    def look():
        return is_interpreted(), max.__module__, (torch.tensor(1) / 2).dtype

    with ThreadPoolExecutor(1) as pool:
        seen = []
        run(lambda v, x: (seen.append(pool.submit(look).result()), x[v])[1], X.double())
    assert seen == [(False, "builtins", torch.float32)] * 3


def largest(rows, default=-1):
    return max(rows, default=default)


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.__table = X

    def forward(self, v):
        return largest(self.__table[u] for u in v.in_neighbors)

    @vc.vertex
    def kernel(self, v):
        return self(v)


@pytest.mark.parametrize(
    "call",
    [
        lambda: run(lambda v: largest([X[u] for u in v.in_neighbors])),
        lambda: run(lambda v, f: f(X[u] for u in v.in_neighbors), functools.partial(max, default=-1)),
        lambda: run(lambda v, f: f(v), nn.Sequential(Pooling())),
        lambda: run(lambda v, d: largest(map(lambda u: d["x"][0][u], v.in_neighbors)), {"x": [X]}),  # noqa: C417
        lambda: Pooling().kernel(v=GRAPH),
        lambda: run("lambda v, x: max((x[e.src] for e in list(v.in_edges)), default=-1)", X),
    ],
    ids=["helper", "partial", "module", "lambda", "method", "text"],
)
def test_reducers_and_handles_work_wherever_the_code_is(call):
    assert call().tolist() == MAXIMA


def test_builtins_keep_their_meaning_on_other_things():
    result = run(lambda v, x: max(2, 3) * sum([x[v], x[v]]) + min(k for k in (4, 5)) + any([0, 0]), X)
    assert torch.equal(result, 6 * X + 4)


def test_every_reducer():
    def kernel(v, x):
        rows = [x[u] for u in v.in_neighbors]
        return (
            *(f(rows) for f in (sum, vc.mean, vc.var, vc.logsumexp, vc.argmax, vc.argmin)),
            vc.std(rows, 2.0),
            min(rows, default=x[v]),
            any(row > 4 for row in rows),
            all(row > 2 for row in rows),
            len(rows),
        )

    results = run(kernel, X)
    softened = pytest.approx([math.log(math.e**2 + math.e**3), math.log(math.e**5 + math.e**4)])
    assert [y[0].tolist() for y in results] == [
        *([5, 9], [2.5, 4.5], [0.25, 0.25], softened, [3, 1], [1, 3]),
        *([1.5, 1.5], [2, 4], [False, True], [False, True], 2),
    ]
    assert [y[2].tolist() for y in results] == [
        *([0, 0], [0, 0], [0, 0], [-math.inf] * 2, [-1, -1], [-1, -1]),
        *(pytest.approx([2**0.5] * 2), [3, 4], [False, False], [True, True], 0),
    ]


def accumulates(v, x, w):
    total = 0
    for e in v.in_edges:
        if w[e] < 100:
            continue
        if e.src != v:
            total += x[e.src]
    return total


def attends(v, x, w):
    alpha = vc.softmax([w[e] for e in v.in_edges if w[e] > 100])
    return sum(alpha[i] * row for i, row in enumerate(x[e.src] for e in v.in_edges if w[e] > 100))


NO_TERMS = {
    "loop": accumulates,
    "position": attends,
    "look-up": lambda v, x, w: sum(x[w[e].long()] for e in v.in_edges if w[e] < 3),
    "divisor": lambda v, x, w: sum(x[v] * (e.id // (v.id - v.id)) for e in v.in_edges if w[e] < 0),
    "number": lambda v, x, w: sum(x[v] * math.log(-w[e].sum().item() + 2) for e in v.in_edges if w[e] < 0),
    "branch": lambda v, x, w: sum(x[v] if w[e] < 0 else 0 for e in v.in_edges if w[e] < 0),
    "only numbers": lambda v, x, w: sum(x[v] if w[e] < 0 else 0 for e in v.in_edges),
    "not a number": lambda v, x, w: vc.mean((-x[v]).sqrt() for e in v.in_edges if w[e] < 0),
}


@pytest.mark.parametrize("function", NO_TERMS.values(), ids=NO_TERMS)
@pytest.mark.parametrize(("vertices", "edges"), [(3, 5), (3, 0), (0, 0)])
def test_no_terms_give_zeros_of_their_shape_and_zero_gradients(function, vertices, edges):
    graph = vc.Graph(GRAPH.edge_index[:, :edges], vertices)
    x, w = X[:vertices].double().requires_grad_(), W[:edges].double().requires_grad_()
    result = run(lambda v, x, w: function(v, x, w) @ torch.ones(2, 4).double(), x, w, graph=graph)
    torch.testing.assert_close(result, torch.zeros(vertices, 4).double())
    gradients = torch.autograd.grad(result.sum(), [x, w])
    torch.testing.assert_close(gradients, (torch.zeros_like(x), torch.zeros_like(w)))


def test_a_number_from_a_branch_takes_the_tensors_shape():
    kernel = vc.vertex(lambda v, x, limit: x[v] if v.id > limit else 0)
    assert kernel(GRAPH, X, 1).tolist() == [[0, 0], [0, 0], [3, 4]]
    torch.testing.assert_close(kernel(GRAPH, X, 5), torch.zeros(3, 2))


def test_the_first_winner_takes_the_gradient():
    def kernel(v, w, floor):
        best, halves = floor, 0
        for e in v.in_edges:
            best = torch.maximum(w[e], best)
            halves += torch.maximum(floor + 1, w[e])
        return max((w[e] for e in v.in_edges), default=0), best, halves

    w = torch.ones(5, requires_grad=True)
    gradients = [torch.autograd.grad(y.sum(), w)[0].tolist() for y in run(kernel, w, torch.tensor(0.0))]
    assert gradients == [[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [0.5] * 5]


def test_the_derivatives_of_a_norm_at_zero_are_zero():
    x = torch.tensor([[[0.0, 0], [0, 2]]], requires_grad=True)
    y = run(lambda v, x: x[v].norm(dim=1), x, graph=vc.Graph([[], []], 1))
    (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert (y.tolist(), first.tolist()) == ([[0, 2]], [[[0, 0], [0, 1]]])
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [[[0, 0], [0.5, 0]]]


def test_differentiates_to_any_order():
    x = torch.tensor([1.0, 2.0, 0.0], requires_grad=True)
    y = run(lambda v, x: sum(x[u] for u in v.in_neighbors) ** 3, x, graph=vc.Graph([[0, 1], [2, 2]], 3))[2]
    for expected in (27, 18, 6):
        y = torch.autograd.grad(y, x, create_graph=True)[0][0]
        assert y == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [(torch.float64, torch.float64), (torch.bfloat16, torch.float32), (torch.int32, torch.float32)],
)
def test_floats_from_degrees_are_as_wide_as_the_widest_tensor(given, expected):
    captured = torch.ones(3, dtype=given)

    def kernel(v):
        return (v.in_degree + 1).rsqrt(), vc.mean(e.id for e in v.in_edges), 0.1, v.id.float(), captured[v]

    results = run(kernel)
    assert [y.dtype for y in results] == [expected, expected, expected, torch.float32, given]
    assert torch.equal(results[0], torch.tensor([3, 4, 1], dtype=expected).rsqrt())


def test_per_edge_results_keep_the_callers_order():
    ins, outs = run(lambda v, w: ([w[e] + v.id for e in v.in_edges], (u.id for u in v.out_neighbors)), W)
    assert ins.tolist() == [11, 20, 31, 40, 51]
    assert outs.tolist() == [1, 0, 1, 0, 1]
    weights, loops = vc.edge(lambda e, w: (w[e] * e.src.out_degree, e.src == e.dst))(GRAPH, W)
    assert weights.tolist() == [20, 40, 30, 80, 100]
    assert loops.tolist() == [False, False, False, False, True]


def test_bipartite():
    graph, kernel = vc.Graph([[2, 0], [1, 1]], (3, 2)), lambda v, x: sum(x[u] for u in v.in_neighbors)
    assert run(kernel, X, graph=graph).tolist() == [[0, 0], [4, 10]]
    with pytest.raises(ValueError, match=r"`x` has 2 rows.*each source vertex.*has 3"):
        run(kernel, X[:2], graph=graph)
    with pytest.raises(AttributeError, match="bipartite graph has no out-edges"):
        run(lambda v: v.out_degree, graph=graph)


def test_arrays_in_arrays_out():
    scale = np.full(3, 2.0)
    result = run(lambda v, x: sum(x[u].relu() for u in v.in_neighbors) * scale[v].abs(), X.numpy())
    assert isinstance(result, np.ndarray)
    np.testing.assert_array_equal(result, 2 * np.array(SUMS))
    assert torch.is_tensor(run(lambda v, x: x[v] + X[v], X.numpy()))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda v: max(W[e] for e in v.in_edges), "needs `default=`"),
        (lambda v: [W[e] for e in v.in_edges if W[e] > 10], "filtered sequence cannot be returned"),
        (lambda v: sum(W[e] for e, _ in zip(v.in_edges, v.out_edges)), "not over the same edges"),
    ],
)
def test_what_has_no_meaning_is_refused(function, message):
    with pytest.raises(vc.CompileError, match=message):
        run(function)
