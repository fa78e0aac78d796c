"""float16 and bfloat16 have PyTorch's types, and compute in float32."""

import numpy as np
import pytest
import torch

import vicinal as vc
from tests.frontend.reference import GRAPH, N, interpret, rand

pytestmark = pytest.mark.emulated_too

each_half = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])


@each_half
def test_promotion(dtype):
    @vc.vertex
    def kernel(v, x, y):
        h, f = x[v], y[v]
        scalars = h * 0.5, h * f[0], h[0] * f[0], h * v.in_degree
        return *scalars, h * f, h + f.long(), h.half() + h.bfloat16(), torch.cat([h.half(), h.bfloat16()])

    args = rand(N, 3, dtype=dtype), rand(N, 3, dtype=torch.float32, seed=1)
    torch.testing.assert_close(kernel(GRAPH, *args), interpret(kernel, GRAPH, *args))


@each_half
def test_only_a_cast_rounds(dtype):
    kernel = vc.vertex(lambda v, x, h, scale: (x[v].to(h.dtype).float(), h[v] * scale / scale, h[v] == 0.1))
    x, h = rand(N, 3, dtype=torch.float32), torch.full((N, 3), 0.1, dtype=dtype)
    rounded, restored, equal = kernel(GRAPH, x, h, 1e9)
    assert torch.equal(rounded, x.to(dtype).float())
    assert torch.equal(restored, h)
    assert equal.all()


@each_half
def test_counts_are_not_rounded(dtype):
    @vc.vertex
    def means(v, x):
        rows = [x[u] for u in v.in_neighbors]
        return vc.mean(rows), sum(rows) / v.in_degree, sum(rows) / len(rows)

    hub = vc.Graph(torch.zeros(2, 70_000, dtype=torch.int64), 1)
    for mean in means(hub, torch.ones(1, 2, dtype=dtype)):
        torch.testing.assert_close(mean, torch.ones(1, 2, dtype=dtype), atol=0, rtol=0)


def test_arrays_of_float16():
    doubled = vc.vertex(lambda v, x: 2 * x[v])(GRAPH, np.arange(N, dtype=np.float16))
    assert doubled.dtype == np.float16
    assert doubled.tolist() == [0, 2, 4, 6, 8]


def test_autocast_leaves_the_dtypes_of_the_inputs():
    linear, x = torch.nn.Linear(3, 3), rand(N, 3, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        hidden = linear(x)
        mixed, plain = vc.vertex(lambda v, h, f: (f(h[v]), 2 * h[v]))(GRAPH, hidden, linear)
    torch.testing.assert_close(mixed, linear(hidden.float()))
    torch.testing.assert_close(plain, 2 * hidden)
    gradients = torch.autograd.grad(mixed.sum(), [hidden, linear.weight])
    assert [each.dtype for each in gradients] == [torch.bfloat16, torch.float32]
