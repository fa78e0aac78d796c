"""Gradients that are given forward's products, and the rounds in which stages with products run."""

import pytest
import torch
import torch.nn.functional as F

import vicinal as vc
from tests.derivatives import assert_same_derivatives
from tests.frontend.reference import GRAPH, N, interpret, rand

WIDTH = 32  # from here on, forward keeps a per-edge product


def filtered(v, h, pos, first, second):
    def message(u):
        distance = (pos[u] - pos[v]).norm()
        return h[u] * (F.softplus(torch.exp(-distance * h[v] ** 2) @ first) @ second) * distance.cos()

    return (sum(message(u) for u in v.in_neighbors) @ second).tanh()


def partly_detached(v, h, pos, first, second):
    rows = [h[u] * h[v] for u in v.in_neighbors]
    return sum((row @ first).sin() * (row.detach() @ first).cos() * (row @ second).detach() for row in rows)


def two_results(v, h, pos, first, second):
    scores = [((h[u] * h[v]) @ first).tanh() for u in v.in_neighbors]
    weights = vc.softmax([score.mean() / (1 + pos[v].norm()) for score in scores])
    return sum(w * score for w, score in zip(weights, scores)), sum(scores).square()


def arguments(count=N):
    matrices = [(rand(WIDTH, WIDTH, seed=seed) / 6).detach().requires_grad_() for seed in (1, 2)]
    return [rand(count, WIDTH), rand(count, 3), *matrices]


def both_ways(function, graph, inputs):
    kernel = vc.vertex(function)
    results = kernel(graph, *inputs), interpret(kernel, graph, *inputs)
    return [each if isinstance(each, tuple) else (each,) for each in results]


@pytest.mark.parametrize("function", [filtered, partly_detached, two_results])
def test_second_derivatives(function):
    inputs = arguments()
    assert_same_derivatives(*both_ways(function, GRAPH, inputs), inputs, second_order=True)


def test_third_derivatives_that_also_go_through_the_result():
    def with_force(result):
        return result, *torch.autograd.grad(result.square().sum(), inputs[1], create_graph=True)

    inputs = arguments()
    found, expected = (with_force(*each) for each in both_ways(filtered, GRAPH, inputs))
    assert_same_derivatives(found, expected, inputs, second_order=True)


def test_only_some_gradients_are_asked_for():
    inputs = arguments()
    assert_same_derivatives(*both_ways(filtered, GRAPH, inputs), inputs[2:], second_order=True)


def test_a_vertex_with_more_edges_than_a_block_has_rows():
    graph, inputs = vc.Graph([[*range(1, 194), 0], [0] * 193 + [1]], 194), arguments(194)
    assert_same_derivatives(*both_ways(filtered, graph, inputs), inputs, second_order=True)


def test_a_row_that_no_edge_reads_leaves_second_derivatives_finite():
    def project(v, h, pos, first, second):
        return sum(((h[u] @ first).tanh() * (h[v] @ first) @ second).sin() for u in v.in_neighbors)

    inputs = arguments()
    with torch.no_grad():
        inputs[0][N - 1] = torch.nan
    graph = vc.Graph([[0, 1, 2], [1, 2, 1]], N)
    assert_same_derivatives(*both_ways(project, graph, inputs), inputs, second_order=True)
