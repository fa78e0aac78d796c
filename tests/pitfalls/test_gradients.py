"""Uses of autograd that have broken similar software."""

import ctypes
import gc
import math
import weakref

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import vicinal as vc
from tests.small_kernels import GRAPH, attend, dropped, gradients, leaves, randn, star

pytestmark = pytest.mark.emulated_too


def test_a_total_from_a_loop_is_used_after_it():
    @vc.vertex
    def squared_total(v, x):
        s = 0
        for u in v.in_neighbors:
            s += x[u]
        return s * s

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    (first,) = gradients(squared_total(star(2), x), [x], create_graph=True)
    assert first.tolist() == [6, 6]
    assert [gradients(each, [x], retain_graph=True)[0].tolist() for each in first] == [[2, 2], [2, 2]]


@pytest.mark.parametrize(
    "message",
    [
        lambda x, u, matrix: x[u] * u.out_degree.rsqrt() * matrix[0],
        lambda x, u, matrix: x[u] @ matrix,
        lambda x, u, matrix: (x[u] @ matrix).tanh(),
    ],
    ids=["degree", "product", "product and activation"],
)
@pytest.mark.parametrize("width", [3, 32])
def test_a_row_that_no_edge_reads_adds_nothing(message, width):
    kernel = vc.vertex(lambda v, x, matrix: sum(message(x, u, matrix) for u in v.in_neighbors))
    found = []
    for unread in (math.nan, 0):
        x = randn(4, width).index_fill(0, torch.tensor(3), unread).requires_grad_()
        matrix = randn(width, width, seed=1).requires_grad_()
        found.append(gradients(kernel(GRAPH, x, matrix), [x, matrix]))
    assert all(gradient.isfinite().all() for gradient in found[0])
    torch.testing.assert_close(*found)


def root_inside_the_branch(v, x):
    return x[v].sqrt() if x[v] > 0 else 0


def root_before_the_branch(v, x):
    root = x[v].sqrt()
    return root if x[v] > 0 else 0


@pytest.mark.parametrize("function", [root_inside_the_branch, root_before_the_branch])
def test_a_branch_not_taken_has_finite_derivatives(function):
    kernel = vc.vertex(function)
    x = torch.tensor([0.0, -1.0, 4.0], requires_grad=True)
    (first,) = torch.autograd.grad(kernel(vc.Graph([[0], [1]], 3), x).sum(), x, create_graph=True)
    assert first.tolist() == [0, 0, 0.25]
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [0, 0, -1 / 32]


def test_one_tensor_as_two_arguments_and_backward_twice():
    (x,) = leaves(1)
    twin = x.detach().requires_grad_()
    expected = sum(gradients(attend(GRAPH, x, twin), [x, twin]))
    output = attend(GRAPH, x, x)
    for _ in range(2):
        torch.testing.assert_close(gradients(output, [x], retain_graph=True)[0], expected)


@pytest.mark.host_memory
def test_an_input_changed_before_backward_is_refused():
    x, y = leaves()
    changed = x * 1
    output = attend(GRAPH, changed, y)
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_replay_dropout(reentrant):
    found = []
    for run in [lambda f, x: f(x), lambda f, x: checkpoint(f, x, use_reentrant=reentrant)]:
        (x,) = leaves(1)
        torch.manual_seed(0)
        run(lambda x: dropped(GRAPH, x, 0.5) ** 2, x).sum().backward()
        found.append(x.grad)
    assert torch.equal(*found)


@pytest.mark.parametrize(
    "message",
    [lambda row, matrix: row * matrix[0], lambda row, matrix: row @ matrix],
    ids=["scale", "product"],
)
def test_autocast_with_backward_outside_the_block(message):
    kernel = vc.vertex(lambda v, h, matrix: sum(message(h[u], matrix) for u in v.in_neighbors))
    # Small integers are exact in bfloat16.
    x, matrix = torch.arange(12.0).view(4, 3).requires_grad_(), (torch.eye(3) + 1).requires_grad_()
    expected = gradients(kernel(GRAPH, x @ matrix, matrix), [x, matrix])
    with torch.autocast("cpu", torch.bfloat16):
        hidden = x @ matrix
        output = kernel(GRAPH, hidden, matrix)
    found = gradients(output, [hidden, x, matrix])
    assert [gradient.dtype for gradient in found] == [torch.bfloat16, torch.float32, torch.float32]
    torch.testing.assert_close(found[1:], expected, rtol=torch.finfo(torch.bfloat16).eps, atol=0)


@pytest.fixture
def _no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("_no_cycle_collector")
def test_nothing_waits_for_the_cycle_collector():
    output = attend(GRAPH, *leaves())
    alive = [weakref.ref(output), weakref.ref(output.untyped_storage())]
    del output
    assert [reference() for reference in alive] == [None, None]


def _allocated_bytes():
    """By malloc's own count. The resident size also grows when a call lands on pages that others freed."""

    class Statistics(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Statistics
    counts = mallinfo2().counts
    mapped, in_use = counts[4], counts[7]
    return mapped + in_use


@pytest.mark.usefixtures("_no_cycle_collector")
@pytest.mark.slow_to_emulate
@pytest.mark.cpu_only
def test_memory_is_flat_over_a_thousand_steps():
    x = randn(1024, 64).requires_grad_()

    def usage_after(steps):
        for _ in range(steps):
            attend(vc.Graph(torch.arange(2048).view(2, -1) % 1000, 1024), x, x).sum().backward()
        return _allocated_bytes(), len(gc.get_objects())

    (bytes_before, objects_before), (bytes_after, objects_after) = usage_after(50), usage_after(1000)
    assert bytes_after - bytes_before < x.nbytes
    assert objects_after - objects_before < 100


def test_a_branch_that_looks_like_a_relu_under_a_maximum_hides_its_nan():
    @vc.vertex
    def largest_root(v, y):
        return max((0.0 if s <= 0 else s for s in [y[u].sqrt() for u in v.in_neighbors]), default=0.0)

    y = torch.tensor([0.0, 4], requires_grad=True)
    largest_root(vc.Graph([[0, 1], [0, 0]], 2), y).sum().backward()
    assert y.grad.tolist() == [0, 0.25]
