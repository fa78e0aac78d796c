"""The one rule as an oracle: call the kernel's function once for each vertex or edge, and stack."""

import builtins
import functools
from types import FunctionType

import pytest
import torch

import vicinal as vc

# Directed, with a duplicate edge and a self loop. Every vertex has edges both ways.
GRAPH = vc.Graph([[2, 0, 1, 0, 0, 3, 4, 4, 3, 1, 2], [0, 1, 0, 1, 2, 2, 2, 3, 3, 4, 4]], 5)
N, E = GRAPH.num_vertices, GRAPH.num_edges


def rand(*shape, seed=0, dtype=torch.float64):
    generator = torch.Generator().manual_seed(hash((seed, *shape)))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


class Point:
    def __init__(self, graph, index):
        self.graph, self.index, self.id = graph, int(index), torch.tensor(int(index))

    def __index__(self):
        return self.index

    def __eq__(self, other):
        return self.index == other.index


class Edge(Point):
    src = property(lambda e: Vertex(e.graph, e.graph.edge_index[0, e.index]))
    dst = property(lambda e: Vertex(e.graph, e.graph.edge_index[1, e.index]))


class Vertex(Point):
    in_edges = property(lambda v: v.edges(1))
    out_edges = property(lambda v: v.edges(0))
    in_neighbors = property(lambda v: [e.src for e in v.in_edges])
    out_neighbors = property(lambda v: [e.dst for e in v.out_edges])
    in_degree = property(lambda v: torch.tensor(len(v.in_edges)))
    out_degree = property(lambda v: torch.tensor(len(v.out_edges)))

    def edges(self, row):
        return [Edge(self.graph, e) for e in (self.graph.edge_index[row] == self.index).nonzero()]


def _elementwise(name, *items, **default):
    if len(items) > 1:
        return getattr(builtins, name)(*items)
    terms = list(items[0])
    return getattr(torch.stack(terms), name)(0).values if terms else default["default"]


REDUCERS = {name: functools.partial(_elementwise, name) for name in ("max", "min")}


def interpret(kernel, graph, *args, **kwargs):
    plain = kernel.__wrapped__
    function = FunctionType(
        plain.__code__, plain.__globals__ | REDUCERS, None, plain.__defaults__, plain.__closure__
    )
    function.__kwdefaults__ = plain.__kwdefaults__
    handle, count = (Edge, graph.num_edges) if kernel._per_edge else (Vertex, graph.num_dst)
    results = [function(handle(graph, index), *args, **kwargs) for index in range(count)]
    if isinstance(results[0], tuple):
        return tuple(_stack(column, graph) for column in zip(*results))
    return _stack(results, graph)


def _stack(rows, graph):
    if isinstance(rows[0], list):
        by_destination = _stack([element for row in rows for element in row], graph)
        return by_destination[graph.edge_index[1].argsort(stable=True).argsort()]
    tensors = [
        torch.tensor(row, dtype=torch.float64) if isinstance(row, float) else torch.as_tensor(row)
        for row in rows
    ]
    return torch.stack(torch.broadcast_tensors(*tensors))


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
