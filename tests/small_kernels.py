"""A small graph, and the kernels and inputs that several test files share."""

import pytest
import torch
import torch.nn.functional as F

import vicinal as vc

# The same matrix, laid out in other ways.
each_rearrangement = pytest.mark.parametrize(
    "rearranged",
    [
        lambda x: x.T.contiguous().T,
        lambda x: x.repeat_interleave(2, 1)[:, ::2],
        lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x),
    ],
    ids=["transposed", "sliced", "misaligned"],
)

GRAPH = vc.Graph([[2, 0, 1, 2, 2], [0, 1, 0, 1, 1]], 4)


@vc.vertex
def add_up(v, x):
    return sum(x[u] for u in v.in_neighbors)


@vc.vertex
def normalise(v, w):
    return vc.softmax(w[e] for e in v.in_edges)


@vc.vertex
def attend(v, x, y):
    alpha = vc.softmax([x[u] * y[v] for u in v.in_neighbors])
    return sum(a * x[u] for a, u in zip(alpha, v.in_neighbors))


@vc.edge
def dropped(e, x, p):
    return F.dropout(x[e.src], p)


def leaves(count=2):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(4, 3, generator=generator, requires_grad=True) for _ in range(count)]


def gradients(output, inputs, **options):
    return torch.autograd.grad(output.sum(), inputs, **options)


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def star(count):
    """`count` sources, each with an edge to the only destination."""
    return vc.Graph(torch.stack([torch.arange(count), torch.zeros(count, dtype=torch.int64)]), (count, 1))


def no_edges(num_vertices):
    return vc.Graph([[], []], num_vertices)
