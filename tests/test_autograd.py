"""Kernels behave as PyTorch's own operations do."""

import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import vicinal as vc

GRAPH = vc.Graph([[2, 0, 1, 2, 2], [0, 1, 0, 1, 1]], 4)


@vc.vertex
def attend(v, x, y):
    alpha = vc.softmax([x[u] * y[v] for u in v.in_neighbors])
    return sum(a * x[u] for a, u in zip(alpha, v.in_neighbors))


@vc.vertex
def two_results(v, x):
    return sum(x[u] for u in v.in_neighbors), x[v].sqrt()


@vc.edge
def dropped(e, x, p):
    return F.dropout(x[e.src], p)


def leaves(count=2):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(4, 3, generator=generator, requires_grad=True) for _ in range(count)]


def gradients(output, inputs, **options):
    return torch.autograd.grad(output.sum(), inputs, **options)


def test_an_output_may_be_changed_in_place():
    inputs = leaves()
    expected = gradients((attend(GRAPH, *inputs) + 1).relu(), inputs)
    torch.testing.assert_close(gradients(attend(GRAPH, *inputs).add_(1).relu_(), inputs), expected)


def test_an_input_changed_before_backward_is_refused():
    x, y = leaves()
    changed = x * 1
    output = attend(GRAPH, changed, y)
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def test_one_tensor_as_two_arguments_and_backward_twice():
    (x,) = leaves(1)
    twin = x.detach().requires_grad_()
    expected = sum(gradients(attend(GRAPH, x, twin), [x, twin]))
    output = attend(GRAPH, x, x)
    for _ in range(2):
        torch.testing.assert_close(gradients(output, [x], retain_graph=True)[0], expected)


def test_an_unused_result_adds_nothing_even_where_its_derivative_is_nan():
    x = torch.full([4], -1.0, requires_grad=True)
    total, _ = two_results(GRAPH, x)
    assert gradients(total, [x])[0].tolist() == [1, 1, 3, 0]


@pytest.mark.parametrize(
    "rearranged",
    [
        lambda x: x.T.contiguous().T,
        lambda x: x.repeat_interleave(2, 1)[:, ::2],
        lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x),
    ],
    ids=["transposed", "sliced", "misaligned"],
)
def test_any_strides_give_the_same_result(rearranged):
    x, y = leaves()
    expected, output = attend(GRAPH, x, y), attend(GRAPH, rearranged(x), y)
    assert torch.equal(output, expected)
    assert torch.equal(gradients(output, [x])[0], gradients(expected, [x])[0])


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_replay_dropout(reentrant):
    found = []
    for run in [lambda f, x: f(x), lambda f, x: checkpoint(f, x, use_reentrant=reentrant)]:
        (x,) = leaves(1)
        torch.manual_seed(0)
        run(lambda x: dropped(GRAPH, x, 0.5) ** 2, x).sum().backward()
        found.append(x.grad)
    assert torch.equal(*found)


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


def test_nothing_waits_for_the_cycle_collector():
    inputs = leaves()
    gc.disable()
    try:
        output = attend(GRAPH, *inputs)
        alive = [weakref.ref(output), weakref.ref(output.untyped_storage())]
        del output
        assert [reference() for reference in alive] == [None, None]
    finally:
        gc.enable()


def test_inference_mode():
    inputs = leaves()
    with torch.inference_mode():
        output = attend(GRAPH, *inputs)
    torch.testing.assert_close(output, attend(GRAPH, *inputs))
