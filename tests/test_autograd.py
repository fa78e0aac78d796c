"""Kernels behave as PyTorch's own operations do."""

import pickle

import pytest
import torch

import vicinal as vc
from tests.small_kernels import GRAPH, attend, dropped, gradients, leaves


@vc.vertex
def two_results(v, x):
    return sum(x[u] for u in v.in_neighbors), x[v].sqrt()


def test_an_output_may_be_changed_in_place():
    inputs = leaves()
    expected = gradients((attend(GRAPH, *inputs) + 1).relu(), inputs)
    torch.testing.assert_close(gradients(attend(GRAPH, *inputs).add_(1).relu_(), inputs), expected)


def test_an_unused_result_adds_nothing_even_where_its_derivative_is_nan():
    x = torch.full([4], -1.0, requires_grad=True)
    total, _ = two_results(GRAPH, x)
    assert gradients(total, [x])[0].tolist() == [1, 1, 3, 0]


@pytest.mark.host_memory
def test_a_gradient_that_equals_the_cotangent_is_not_copied():
    x, y, z = inputs = [torch.ones(4, requires_grad=True) for _ in range(3)]
    add = vc.vertex(lambda v, x, y, z: x[v] + sum(y[u] for u in v.in_neighbors) + z[v])
    cotangent = torch.ones(4)
    first, second, third = torch.autograd.grad(add(GRAPH, x, y, z), inputs, cotangent)
    assert first.data_ptr() == third.data_ptr() == cotangent.data_ptr()
    assert second.tolist() == [1, 1, 3, 0]
    for _ in range(2):
        add(GRAPH, x, y.detach(), z).backward(cotangent)
    assert (x.grad.tolist(), z.grad.tolist(), cotangent.tolist()) == ([2] * 4, [2] * 4, [1] * 4)


def test_dropout_masks_are_independent_and_replayed():
    count, width, p = 4000, 50, 0.3
    graph = vc.Graph(torch.arange(count).expand(2, -1), count)
    x = torch.ones(count, width, requires_grad=True)
    torch.manual_seed(0)
    output = dropped(graph, x, p)
    assert torch.equal(gradients(output, [x])[0], output)
    kept = (output != 0).double() - (1 - p)
    again = (dropped(graph, x, p) != 0).double() - (1 - p)
    noise = 5 / (count * width) ** 0.5
    assert kept.mean().abs() < noise
    for other in [kept.roll(1, 0), kept.roll(1, 1), again]:
        assert (kept * other).mean().abs() < noise * p * (1 - p)


def test_inference_mode():
    inputs = leaves()
    with torch.inference_mode():
        output = attend(GRAPH, *inputs)
    torch.testing.assert_close(output, attend(GRAPH, *inputs))


def test_a_forward_mode_tangent_is_refused_and_not_dropped():
    x = torch.ones(4)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        two_results(GRAPH, torch.autograd.forward_ad.make_dual(x, x))


def test_large_results_are_read_back_by_the_compiled_backward():
    kernel = vc.vertex(attend.__wrapped__)
    graph = vc.Graph(torch.arange(2048).expand(2, -1), 2048)
    x = torch.ones(2048, 1024, requires_grad=True)
    kernel(graph, x, x).sum().backward()
    assert sum(kernel.cache_info()) == 1


def test_large_results_are_ordinary_tensors_that_share_no_memory():
    graph = vc.Graph(torch.arange(2048).expand(2, -1), 2048)
    x = torch.ones(2048, 1024, requires_grad=True)
    first = two_results(graph, x)[0].mul_(3)
    part = two_results(graph, 4 * x)[1][:2].detach()
    two_results(graph, 9 * x)
    first.sum().backward()
    for result, value in [(first, 3), (part, 2), (x.grad, 3), (pickle.loads(pickle.dumps(x.grad)), 3)]:
        assert result.unique().tolist() == [value]
