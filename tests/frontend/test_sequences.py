"""Handles, per-edge sequences and reducers."""

import math

import pytest
import torch

import vicinal as vc
from tests.frontend.reference import GRAPH, E, N, check, rand

KERNELS = {
    "gcn": lambda v, x, w: sum(x[u] * (u.out_degree * v.in_degree).double().rsqrt() for u in v.in_neighbors),
    "out-edges": lambda v, x, w: sum(w[e] * (x[e.dst] - x[v]) * x[e.src] for e in v.out_edges),
    "both ways": lambda v, x, w: sum(x[u] for u in v.in_neighbors) * vc.mean(x[u] for u in v.out_neighbors),
    "ids": lambda v, x, w: (v.id, sum(e.id + e.src.id for e in v.in_edges), len(v.out_edges)),
    "filter": lambda v, x, w: sum(x[e.src] for e in v.in_edges if e.src != v if w[e] > -0.5),
    "filtered max": lambda v, x, w: max((x[e.src] for e in v.in_edges if w[e] > 0), default=x[v]),
    "filtered count": lambda v, x, w: (len([e for e in v.in_edges if w[e] > 0]), sum(1 for _ in v.in_edges)),
    "any and all": lambda v, x, w: (any(w[e] > 0 for e in v.in_edges), all(u != v for u in v.in_neighbors)),
    "moments": lambda v, x, w: (
        vc.var(x[u] for u in v.in_neighbors),
        vc.std([w[e] for e in v.in_edges], 0.1),
    ),
    "logsumexp": lambda v, x, w: vc.logsumexp(x[u] for u in v.in_neighbors),
    "mixed results": lambda v, x, w: (vc.softmax(w[e] for e in v.in_edges), x[v], [x[v] for _ in v.in_edges]),
    "start": lambda v, x, w: sum((x[u] for u in v.in_neighbors), x[v]),
    "loop in a loop": lambda v, x, w: [w[e] / sum(w[f] ** 2 for f in v.out_edges) for e in v.in_edges],
    "loop in a filter": lambda v, x, w: sum(
        w[e] * sum(x[u] for u in v.in_neighbors) for e in v.in_edges if w[e] > 0
    ),
    "shared": lambda v, x, w: sum(x[u] * x.mean(0) + w[3] for u in v.in_neighbors),
}


@pytest.mark.parametrize("function", KERNELS.values(), ids=KERNELS)
def test_matches_python(function):
    check(function, rand(N, 3), rand(E))


def test_filtered_softmax_zips_with_its_like():
    def attend(v, x, w):
        alpha = vc.softmax([w[e] for e in v.in_edges if e.src != v])
        return sum(a * row for a, row in zip(alpha, [x[e.src] for e in v.in_edges if e.src != v]))

    check(attend, rand(N, 3), rand(E))


def test_enumerate_indexes_a_sequence():
    def attend(v, x, w):
        alpha = vc.softmax([w[e] for e in v.in_edges])
        return sum(alpha[i] * x[u] for i, u in enumerate(v.in_neighbors))

    check(attend, rand(N, 3), rand(E))


def test_edge_kernel():
    kernel = vc.edge(
        lambda e, x, w: ((x[e.src] * x[e.dst]).sum() * w[e] * e.dst.in_degree, e.src == e.dst, e.id)
    )
    check(kernel, rand(N, 3), rand(E))


@pytest.mark.parametrize(("sources", "destinations"), [(2, 4), (4, 2)])
def test_bipartite(sources, destinations):
    graph = vc.Graph([[0, 1, 1, 0], [1, 0, 1, 1]], (sources, destinations))
    kernel = vc.vertex(lambda v, a, b: b[v] + sum(a[u] * b[v] / u.out_degree for u in v.in_neighbors))
    check(kernel, rand(sources, 3), rand(destinations, 3), graph=graph)


def test_reducers_over_no_edges():
    @vc.vertex
    def reduce(v, x):
        rows = [x[u] for u in v.in_neighbors]
        zeros = sum(rows), vc.mean(rows), vc.var(rows), len(rows), any(rows)
        return *zeros, all(rows), vc.std(rows, 4.0), max(rows, default=3), vc.argmin(rows), vc.logsumexp(rows)

    x = rand(2, 1)
    results = reduce(vc.Graph([[0], [1]], 2), x)
    assert [y[0].item() for y in results] == [0, 0, 0, 0, False, True, 2, 3, -1, -math.inf]
    assert torch.autograd.grad(sum(y.sum() for y in results), x)[0].isfinite().all()


def test_winners_are_edge_ids():
    @vc.vertex
    def winners(v, w):
        return vc.argmax(w[e] for e in v.in_edges), vc.argmax(w[e] for e in v.in_edges if w[e] < 0)

    graph = vc.Graph([[0, 0, 0, 0, 0], [1, 0, 1, 1, 0]], 2)
    every, negative = winners(graph, torch.tensor([1, 5, -math.inf, 2, 5]))
    assert every.tolist() == [1, 3]
    assert negative.tolist() == [-1, 2]


@pytest.mark.parametrize(("reducer", "infinity"), [("max", -math.inf), ("min", math.inf)])
def test_an_edge_left_out_never_wins_a_tie_at_infinity(reducer, infinity):
    kernel = vc.vertex(f"lambda v, w: {reducer}((w[e] for e in v.in_edges if e.id > 0), default=0)")
    w = torch.tensor([5, infinity, infinity], requires_grad=True)
    best = kernel(vc.Graph([[0, 0, 0], [1, 1, 1]], 2), w)
    assert best.tolist() == [0, infinity]
    assert torch.autograd.grad(best.sum(), w)[0].tolist() == [0, 1, 0]


def test_a_vertex_without_edges_never_runs_the_loop():
    kernel = vc.vertex(lambda v, x: sum(x[u] * x[v].sqrt() / v.in_degree for u in v.in_neighbors))
    x = torch.tensor([-1.0, 4.0, math.nan], requires_grad=True)
    kernel(vc.Graph([[0], [1]], 3), x).sum().backward()
    assert x.grad.tolist() == [2, -0.25, 0]


def test_dropout_draws_a_mask_for_each_edge():
    @vc.vertex
    def drop(v, x, p):
        kept = [torch.nn.functional.dropout(x[v], p) for _ in v.in_edges]
        return kept, sum(kept), [torch.dropout(x[v], p, True) for _ in v.in_edges]

    x = torch.ones(N, 400, requires_grad=True)
    torch.manual_seed(0)
    kept, total, other = drop(GRAPH, x, 0.75)
    assert set(kept.unique().tolist()) == {0, 4}
    assert kept.mean().item() == pytest.approx(1, abs=0.1)
    assert len(torch.cat([kept, other]).unique(dim=0)) == 2 * E
    torch.testing.assert_close(total, torch.zeros(N, 400).index_add(0, GRAPH.edge_index[1], kept))
    torch.testing.assert_close(torch.autograd.grad(total.sum(), x)[0], total)

    assert not torch.equal(drop(GRAPH, x, 0.75)[0], kept)
    torch.manual_seed(0)
    assert torch.equal(drop(GRAPH, x, 0.75)[0], kept)
    assert drop(GRAPH, x, 0.0)[0].eq(1).all()
    assert drop(GRAPH, x, 1.0)[0].eq(0).all()
    with pytest.raises(ValueError, match="`p` is a dropout probability"):
        drop(GRAPH, x, 1.5)


def test_a_computed_dropout_probability():
    kernel = vc.vertex(lambda v, x, p: torch.nn.functional.dropout(x[v], p * int(v.id) / 4))
    kept = kernel(GRAPH, torch.ones(N, 4000), 1.0)
    torch.testing.assert_close(kept.eq(0).float().mean(1), torch.arange(N) / 4, atol=0.04, rtol=0)
    torch.testing.assert_close(kept.amax(1), torch.tensor([1, 4 / 3, 2, 4, 0]))
    with pytest.raises(ValueError, match="`p` must be between 0 and 1"):
        kernel(GRAPH, kept, 1.5)


def test_without_dropout_the_generator_is_untouched():
    kernel = vc.vertex(lambda v, x: torch.nn.functional.dropout(x[v], 0.5, training=False))
    x, state = rand(N), torch.get_rng_state()
    assert torch.equal(kernel(GRAPH, x), x)
    assert torch.equal(torch.get_rng_state(), state)
