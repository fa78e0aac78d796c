"""The one rule: call the function once for each vertex or edge, and stack the results."""

from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from vicinal import _host
from vicinal._core import CompileError
from vicinal._interpreter.handles import Edge, Topology, Vertex
from vicinal._interpreter.rehearsal import Rehearsal
from vicinal._interpreter.rewrite import rewritten
from vicinal._interpreter.runtime import Runtime
from vicinal._interpreter.tensors import TensorRules
from vicinal._interpreter.transfers import OnTheCpu
from vicinal._interpreter.values import PerEdge, evaluated, stacked
from vicinal.graph import Graph


def call_for_each(
    function: FunctionType, per_edge: bool, graph: Graph, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    for name, leaf in _named_leaves(function, args, kwargs):
        if isinstance(leaf, Tensor):
            _host.check_placement(leaf, graph.device, name)
    if graph.device.type == "cpu":
        return _call_on_the_cpu(function, per_edge, graph, args, kwargs)
    with OnTheCpu():
        results = _call_on_the_cpu(function, per_edge, graph, args, kwargs)
    return tree_map_only(Tensor, lambda result: result.to(graph.device), results)


def _named_leaves(
    function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[tuple[str, Any]]:
    arguments = [*zip(function.__code__.co_varnames, args), *kwargs.items()]
    return [(name, leaf) for name, argument in arguments for leaf in tree_leaves(argument)]


def _call_on_the_cpu(
    function: FunctionType,
    per_edge: bool,
    graph: Graph,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    widest_float: torch.dtype = torch.float32,
) -> Any:
    rehearsal = Rehearsal()
    rules = TensorRules(rehearsal, widest_float)
    topology = Topology(graph, rules, rehearsal)
    body = rewritten(function, Runtime(rules, rehearsal))
    for name, leaf in _named_leaves(function, args, kwargs):
        rules.read(leaf, name)

    def call(index: int) -> Any:
        rules.forget_intermediates()
        handle = Edge(topology, index) if per_edge else Vertex(topology, index)
        result = body(
            *[handle if each is graph else each for each in args],
            **{name: handle if each is graph else each for name, each in kwargs.items()},
        )
        return tuple(map(evaluated, result)) if isinstance(result, tuple) else evaluated(result)

    with rules:
        results = [call(index) for index in range(graph.num_edges if per_edge else graph.num_dst)]
        # Numbers alone do not show the shape of a branch that no vertex took.
        shows_shapes = results and all(any(map(_shows_shape, column)) for column in _columns(results))
        sample = results[0] if shows_shapes else rehearsal.sample(lambda: call(0))
    if rules.rounded_a_count and rules.widest_float == torch.float64:
        # A captured float64 tensor turned up after a degree had been converted to float32.
        return _call_on_the_cpu(function, per_edge, graph, args, kwargs, torch.float64)

    columns = _columns([sample, *results])
    outputs = [_finished(_gathered(rows, like, graph, rules.widest_float), rules) for like, *rows in columns]
    return tuple(outputs) if isinstance(sample, tuple) else outputs[0]


def _columns(results: list[Any]) -> list[tuple[Any, ...]]:
    return list(zip(*[each if isinstance(each, tuple) else (each,) for each in results], strict=True))


def _shows_shape(result: Any) -> bool:
    return any(map(_shows_shape, result)) if isinstance(result, PerEdge) else isinstance(result, Tensor)


def _gathered(results: list[Any], sample: Any, graph: Graph, number_dtype: torch.dtype) -> Tensor:
    if not isinstance(sample, PerEdge):
        return stacked(results, sample, number_dtype)
    by_edge = {edge: item for sequence in results for edge, item in zip(sequence.edges, sequence)}
    if len(by_edge) < graph.num_edges:
        raise CompileError("a filtered sequence cannot be returned; write `[a if condition else b for ...]`")
    return stacked([by_edge[edge] for edge in range(graph.num_edges)], sample.sample, number_dtype)


def _finished(output: Tensor, rules: TensorRules) -> Any:
    if rules.has_only_arrays:
        return output.numpy()
    if not output.requires_grad:
        return output
    # Subtracting empty sums gives an input that no edge happened to read zero gradients, and not `None`.
    inputs = [tensor for tensor, _ in rules.inputs.values() if tensor.requires_grad]
    return output - sum(tensor[None][:0].sum().to(output.dtype) for tensor in inputs)
