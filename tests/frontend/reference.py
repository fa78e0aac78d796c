"""Compares a compiled kernel with the same function run by Python, once for each vertex or edge."""

import pytest
import torch

import vicinal as vc

# Directed, with a duplicate edge and a self loop. Every vertex has edges both ways.
GRAPH = vc.Graph([[2, 0, 1, 0, 0, 3, 4, 4, 3, 1, 2], [0, 1, 0, 1, 2, 2, 2, 3, 3, 4, 4]], 5)
N, E = GRAPH.num_vertices, GRAPH.num_edges


def rand(*shape, seed=0, dtype=torch.float64):
    generator = torch.Generator().manual_seed(hash((seed, *shape)))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


def interpret(kernel, graph, *args, **kwargs):
    with vc.interpret():
        return kernel(graph, *args, **kwargs)


def check(kernel, *args, graph=GRAPH, leaves=(), **kwargs):
    """Compares values, dtypes and gradients with plain Python's."""
    kernel = kernel if isinstance(kernel, vc.Kernel) else vc.vertex(kernel)
    actual, expected = kernel(graph, *args, **kwargs), interpret(kernel, graph, *args, **kwargs)
    torch.testing.assert_close(actual, expected, equal_nan=True)
    leaves = [x for x in (*args, *leaves) if torch.is_tensor(x) and x.requires_grad]
    torch.testing.assert_close(_gradients(actual, leaves), _gradients(expected, leaves))


def _gradients(results, leaves):
    outputs = [y for y in (results if isinstance(results, tuple) else [results]) if y.requires_grad]
    if not outputs:
        return [torch.zeros_like(x) for x in leaves]
    cotangents = [rand(*y.shape, seed=99, dtype=y.dtype).detach() for y in outputs]
    return list(torch.autograd.grad(outputs, leaves, cotangents, materialize_grads=True))


def refusal(function, *args, graph=GRAPH):
    """The message with which the compiler refuses this call."""
    with pytest.raises(vc.CompileError) as caught:
        (function if isinstance(function, vc.Kernel) else vc.vertex(function))(graph, *args)
    return str(caught.value)
