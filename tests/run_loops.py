"""Runs the loops that a report shows, as the Python that they are, to see whether they tell the truth."""

import math
import re

import torch


class Point(int):
    """A vertex, an edge or a row of a table."""

    @property
    def id(self):
        return torch.tensor(int(self))


class Rows(dict):
    """A buffer that the loops fill."""

    def __getitem__(self, row):
        return super().__getitem__(int(row))

    def __matmul__(self, other):
        if isinstance(other, Rows):  # the transposition before it is left to this
            return sum(torch.tensordot(self[i], other[i], [[*range(self[i].dim() - 1)]] * 2) for i in self)
        return Rows({row: value @ other for row, value in self.items()})

    def __iadd__(self, first_term):
        return first_term

    @property
    def T(self):
        return self

    def stacked(self):
        return torch.stack([torch.as_tensor(self[row]) for row in range(len(self))])


class Chunk(list):
    def __init__(self, point, edges):
        super().__init__([point])
        self.key, self.edges = point, edges


class Scope(dict):
    def __missing__(self, name):
        if hasattr(torch, name):
            return getattr(torch, name)
        return self.setdefault(name, Rows())


def _on_tensors(function):
    return lambda *args: function(*map(torch.as_tensor, args))


def _declared(shape, value):
    if not isinstance(value, torch.Tensor):
        return torch.full(shape, float(value))
    assert list(value.shape) == shape
    return value


def _argmax(winner, value, edge):
    best = getattr(winner, "best", torch.tensor(-math.inf))
    winner = torch.where(value > best, edge, winner)
    winner.best = torch.maximum(value, best)
    return winner


def _points(graph):
    vertices, edges = [*map(Point, range(graph.num_dst))], [*map(Point, range(graph.num_edges))]
    for edge, (src, dst) in zip(edges, graph.edge_index.T.tolist()):
        edge.src, edge.dst = vertices[src], vertices[dst]
    for vertex in vertices:
        vertex.in_edges = [edge for edge in edges if edge.dst == vertex]
        vertex.out_edges = [edge for edge in edges if edge.src == vertex]
        vertex.in_degree, vertex.out_degree = torch.tensor([len(vertex.in_edges), len(vertex.out_edges)])
    return {"vertices": vertices, "edges": edges}


def run_loops(report, graph, **tensors):
    """The result, `out`, and the gradients, with `x_grad` for `x.grad`."""

    def chunks(points):
        for point in points:
            for name in [name for name in scope if name.startswith("block")]:
                del scope[name]
            yield Chunk(point, getattr(point, "in_edges" if "by dst" in heading else "out_edges", None))

    scope = Scope(
        _points(graph),
        len=len,
        chunks=chunks,
        rows=lambda table: [*map(Point, range(len(table)))],
        with_key=lambda points, keys, key: [point for point in points if keys[point] == key],
        declared=_declared,
        argmax=_argmax,
        argmin=lambda winner, value, edge: _argmax(winner, -value, edge),
        f32=torch.float32,
        f64=torch.float64,
        i32=torch.int32,
        i64=torch.int64,
        **{name: _on_tensors(getattr(torch, name)) for name in ["where", "maximum", "minimum"]},
    )
    scope.update(tensors)
    for stage, code in report.loops.items():
        heading = report.stages[stage]
        code = re.sub(r": \w+(\[.*?\])? = (.*)", lambda m: f" = declared({m[1] or []}, {m[2]})", code)
        exec(code.replace(".grad", "_grad"), {}, scope)
    results = {name: each for name, each in scope.items() if name == "out" or name.endswith("_grad")}
    return {name: each.stacked() if isinstance(each, Rows) else each for name, each in results.items()}
