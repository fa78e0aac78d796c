"""Values that have broken similar software."""

import math
import operator

import pytest
import torch
import torch.nn.functional as F

import vicinal as vc
from tests.small_kernels import (
    GRAPH,
    add_up,
    attend,
    each_rearrangement,
    gradients,
    leaves,
    no_edges,
    normalise,
    randn,
    star,
)

pytestmark = pytest.mark.emulated_too

SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1.0, -1.0, 1e-45, 1e-38, 5e-324, 1e-300, 3e38, 1e308]
NEAR_LIMITS = [88.72, 88.73, -87.4, -103.9, -104.1, 709.78, 709.79, -708.5, -745.1, -745.2]


@vc.vertex
def largest(v, x):
    return max((x[u] for u in v.in_neighbors), default=0)


@vc.vertex
def average(v, x):
    return vc.mean(x[u] for u in v.in_neighbors)


@vc.vertex
def apply(v, function, *tensors):
    return function(*[x[v] for x in tensors])


def test_the_default_is_only_for_vertices_without_edges():
    smallest = vc.vertex(lambda v, x: min((x[u] for u in v.in_neighbors), default=0))
    graph = vc.Graph([[0], [1]], 2)
    assert smallest(graph, torch.tensor([math.inf, 1])).tolist() == [0, math.inf]
    assert largest(graph, torch.tensor([-3.0, 1])).tolist() == [0, -3]


def test_tied_maxima_give_one_gradient():
    x = torch.tensor([2.0, 2, 1], requires_grad=True)
    assert gradients(largest(star(3), x), [x])[0].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "message",
    [
        lambda a, b, matrix: (a * b + a / 3).exp() * b,
        lambda a, b, matrix: (a - b) @ matrix,
        lambda a, b, matrix: (a * b).tanh() @ matrix,
    ],
    ids=["elementwise", "product at the vertices", "product at the edges"],
)
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_maximum_gives_one_gradient_however_backward_rounds(message, create_graph):
    @vc.vertex
    def kernel(v, x, matrix, probe):
        return max((message(x[e.src], x[v], matrix) + probe[e] for e in v.in_edges), default=0)

    # Each vertex has two copies of one edge, and one other edge.
    count, width = 50, 19
    destinations = torch.arange(count).repeat(3)
    sources = (destinations + torch.tensor([1, 1, 2]).repeat_interleave(count)) % count
    x, matrix = randn(count, width).requires_grad_(), randn(width, width, seed=1).requires_grad_()
    probe = torch.zeros(3 * count, width, requires_grad=True)
    output = kernel(vc.Graph(torch.stack([sources, destinations]), count), x, matrix, probe)
    shares = gradients(output, [probe], create_graph=create_graph)[0]
    assert torch.equal(shares.view(3, count, width).sum(0), torch.ones(count, width))


@pytest.mark.parametrize(
    ("scores", "weights", "gradient"),
    [
        ([1000.0, 1000.0], [0.5, 0.5], [0.25, -0.25]),
        ([-1e9, -1e9], [0.5, 0.5], [0.25, -0.25]),
        ([-math.inf, 0], [0, 1], [0, 0]),
        ([-math.inf, -math.inf], [0, 0], [0, 0]),
    ],
)
def test_softmax_of_extreme_scores(scores, weights, gradient):
    @vc.vertex
    def fused(v, w, x):
        return sum(a * x[u] for a, u in zip(vc.softmax(w[e] for e in v.in_edges), v.in_neighbors))

    w, x = torch.tensor(scores, requires_grad=True), torch.tensor([1.0, 0.0], requires_grad=True)
    alpha, output = normalise(star(2), w), fused(star(2), w, x)
    assert (alpha.tolist(), output.tolist()) == (weights, weights[:1])
    assert gradients(alpha[0], [w])[0].tolist() == gradient
    assert [each.tolist() for each in gradients(output, [w, x])] == [gradient, weights]


@pytest.mark.parametrize("width", [3, 128])
@pytest.mark.parametrize("reducer", ["sum", "amax"])
def test_a_product_with_a_small_difference_of_large_rows(width, reducer):
    @vc.vertex
    def kernel(v, x, matrix):
        messages = [(x[u] - x[v]) @ matrix for u in v.in_neighbors]
        return sum(messages) if reducer == "sum" else max(messages, default=0)

    # Many edges for each vertex, which is when moving the product to the vertices pays.
    count = 20
    sources, destinations = edges = torch.cartesian_prod(torch.arange(count), torch.arange(count)).T
    x, matrix = 1e4 + 0.01 * randn(count, width), randn(width, width, seed=1) / width**0.5
    expected = getattr(((x[sources] - x[destinations]) @ matrix).view(count, count, width), reducer)(0)
    torch.testing.assert_close(kernel(vc.Graph(edges, count), x, matrix), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "kernel",
    [add_up, average, largest, lambda g, x: attend(g, x, torch.ones_like(x))],
    ids=["sum", "mean", "max", "attention"],
)
@pytest.mark.parametrize("width", [1, 19])
def test_a_nan_reaches_its_neighbours_and_no_other_vertex(kernel, width):
    # Vertex 0 is the first, a middle and the last neighbour of vertices 1, 2 and 3.
    graph = vc.Graph([[0, 4, 4, 0, 5, 5, 0, 1, 2], [1, 1, 2, 2, 2, 3, 3, 4, 0]], 6)
    x = randn(6, width).index_fill(0, torch.tensor(0), math.nan)
    assert kernel(graph, x).isnan().sum(1).tolist() == [0, width, width, width, 0, 0]


@pytest.mark.parametrize(("kernel", "count", "expected"), [(add_up, 5000, 5000), (average, 70_000, 1)])
def test_float16_accumulates_in_float32(kernel, count, expected):
    x = torch.ones(1, 3, dtype=torch.float16, requires_grad=True)
    output = kernel(vc.Graph(torch.zeros(2, count, dtype=torch.int64), 1), x)
    for result in (output, *gradients(output, [x])):
        assert (result.dtype, result.tolist()) == (torch.float16, [[expected] * 3])


def test_sharp_bfloat16_attention_over_equal_values_has_no_score_gradient():
    @vc.vertex
    def kernel(v, score, z):
        return sum(a * z[u] for a, u in zip(vc.softmax([score[u] for u in v.in_neighbors]), v.in_neighbors))

    score = (60 + 4 * randn(40)).bfloat16().requires_grad_()
    z, cotangent = randn(32, seed=1).abs().bfloat16().repeat(40, 1), randn(1, 32, seed=2).abs().bfloat16()
    (gradient,) = torch.autograd.grad(kernel(star(40), score, z), score, cotangent)
    # It is a difference of two terms of this size, each of which bfloat16 would round by up to 4e-3.
    assert gradient.abs().max() < 1e-5 * (cotangent[0].float() @ z[0].float())


def first_and_second_derivatives(output, x):
    (first,) = gradients(output, [x], create_graph=True)
    return first, gradients(first * randn(*x.shape), [x])[0]


def test_the_derivatives_of_a_norm_at_zero_are_zero():
    distance = vc.vertex(lambda v, x: sum((x[u] - x[v]).norm() for u in v.in_neighbors))
    x = torch.ones(2, 3, requires_grad=True)
    for derivative in first_and_second_derivatives(distance(vc.Graph([[0], [1]], 2), x), x):
        assert torch.equal(derivative, torch.zeros(2, 3))


@pytest.mark.parametrize(("values", "variance"), [([3.0], 0), ([1e4, 1e4 + 1], 0.25)])
def test_std_of_one_value_and_at_a_large_mean(values, variance):
    x = torch.tensor(values, requires_grad=True)
    output = vc.vertex(lambda v, x: vc.std(x[u] for u in v.in_neighbors))(star(len(x)), x)
    assert output.item() == pytest.approx(math.sqrt(variance + 1e-5))
    assert all(derivative.isfinite().all() for derivative in first_and_second_derivatives(output, x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "softplus", "erf", "sin", "cos", "acos"]
)
def test_within_four_ulp_with_the_same_special_values(name, dtype):
    magnitudes = torch.logspace(-12, 3, 6000, dtype=torch.float64)
    dense = torch.linspace(-10, 10, 8000, dtype=torch.float64)
    listed = torch.tensor(SPECIAL + NEAR_LIMITS, dtype=torch.float64)
    x = torch.cat([listed, -listed, magnitudes, -magnitudes, dense]).to(dtype)[:20_040].view(-1, 12)
    function = getattr(torch, name, None) or getattr(F, name)

    result = apply(no_edges(len(x)), function, x)

    expected = function(x.double()).to(dtype)
    limits = torch.finfo(dtype)
    # Sigmoid's reciprocal flushes subnormal results to zero, in PyTorch too.
    floor = limits.tiny if name == "sigmoid" else limits.tiny * limits.eps
    torch.testing.assert_close(result, expected, rtol=4 * limits.eps, atol=floor, equal_nan=True)
    is_zero = x == 0
    assert torch.equal(result[is_zero].signbit(), expected[is_zero].signbit())


@pytest.mark.parametrize("function", [torch.sin, torch.cos])
def test_angles_of_any_size_and_next_to_a_zero(function):
    anywhere = torch.randint(
        0x7F800000, [60_000], dtype=torch.int32, generator=torch.Generator().manual_seed(0)
    )
    quarter_turns = torch.arange(60_000, dtype=torch.float64) * (math.pi / 2)
    nearest_of_all = torch.full([12], 16367173 * 2.0**72)  # to a multiple of π / 2, among floats
    x = torch.cat([anywhere.view(torch.float32), quarter_turns.float(), nearest_of_all]).view(-1, 12)

    result = apply(no_edges(len(x)), function, x)

    torch.testing.assert_close(result, function(x.double()).float(), rtol=torch.finfo().eps, atol=0)


@pytest.mark.parametrize("beta, threshold", [(1, 20), (1, 40), (1, 1), (2, 20), (-0.5, 3)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_softplus_and_its_derivatives_on_both_sides_of_the_threshold(beta, threshold, dtype):
    x = torch.tensor([-1e4, -30, -7, -0.5, 0, 0.5, 7, 17, 21, 41, 1e4], dtype=dtype, requires_grad=True)
    kernel = vc.vertex(f"def kernel(v, x): return F.softplus(x[v], {beta}, {threshold})")
    found, expected = kernel(no_edges(len(x)), x), F.softplus(x, beta, threshold)
    torch.testing.assert_close(
        (found, *first_and_second_derivatives(found, x)),
        (expected, *first_and_second_derivatives(expected, x)),
        rtol=4 * torch.finfo(dtype).eps,
        atol=4 * torch.finfo(dtype).eps,
    )


@pytest.mark.parametrize("function", [operator.floordiv, operator.mod])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_integer_division(function, dtype):
    def divide(a, b):
        return apply(
            no_edges(len(a)), function, torch.as_tensor(a, dtype=dtype), torch.as_tensor(b, dtype=dtype)
        )

    lowest, highest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    divisors = torch.tensor([-7, -3, -2, 1, 2, 3, 7, lowest, highest], dtype=dtype)
    a, b = torch.cartesian_prod(torch.cat([divisors, divisors.new_tensor([0, -6])]), divisors).T
    torch.testing.assert_close(divide(a, b), function(a, b))
    # The processor traps on both of these.
    assert divide([lowest, 7], [-1, -1]).tolist() == ([0, 0] if function is operator.mod else [lowest, -7])
    with pytest.raises((ZeroDivisionError, RuntimeError), match=r"(?i)zero"):
        divide([1, 1], [1, 0])


@each_rearrangement
def test_any_strides_give_the_same_result(rearranged):
    x, y = leaves()
    expected, output = attend(GRAPH, x, y), attend(GRAPH, rearranged(x), y)
    assert torch.equal(output, expected)
    assert torch.equal(gradients(output, [x])[0], gradients(expected, [x])[0])


def test_expanded_inputs_and_gradients_give_the_same_result():
    x, y = leaves()
    found = []
    for layout in (lambda t: t, torch.Tensor.contiguous):
        output = attend(GRAPH, layout(x[:1].expand(4, 3)), layout(y[:, :1].expand(4, 3)))
        found.append([output, *torch.autograd.grad(output, [x, y], layout(torch.ones(()).expand(4, 3)))])
    torch.testing.assert_close(*found, rtol=0, atol=0)
