"""Writes the kernel that computes a deferred value, and runs it."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from vicinal import _core, _source
from vicinal._program import Program
from vicinal.graph import Graph
from vicinal.kernel import Kernel
from vicinal.pyg._nodes import NAMES, Node, stored_rows
from vicinal.pyg._status import Untranslatable

# As the core numbers them.
_VERTEX_DOMAINS, _EDGE_DOMAIN = (1, 2), 3


def compute(result: Node, kept_anyway: set[int]) -> Tensor:
    """A row for each of the node's points. `kept_anyway` has the ids of tensors that PyG would save too."""
    nodes = ancestors(result)
    if any(
        version is not None and version != x._version
        for node in nodes
        if stored_rows(node) is None
        for x, version in node.versions
    ):
        raise Untranslatable("it changes a tensor in place between gathering its rows and using them")
    lengths = {node.length for node in nodes if node.length}
    lengths |= {(node.points.end, node.points.count) for node in nodes if node.points.end is not None}
    sizes = dict(lengths)
    if len(sizes) < len(lengths):
        raise Untranslatable("it indexes tensors of different lengths with the same end of the edges")
    end = 1 if result.reduced_end is None else result.reduced_end
    source, arguments = _write(nodes, end)
    edges = result.points.edges
    try:
        graph = (
            edges.graph(end, sizes.get(1 - end), sizes.get(end)) if edges else Graph([], result.points.count)
        )
        rows = _run(_kernel(source), graph, arguments, kept_anyway).to(result.dtype)
    except (_core.CompileError, IndexError, TypeError, ValueError) as error:
        raise Untranslatable(str(error)) from None
    if not rows.is_inference():
        result.stored = rows, rows._version
    return rows


def _run(kernel: Kernel, graph: Graph, arguments: list[Any], kept_anyway: set[int]) -> Tensor:
    _, trace, inputs, _ = kernel._prepare((graph, *arguments), {})
    # PyG saves gathered copies, so its users are free to write `x += conv(x, edge_index)`.
    for slot in _saved_features(trace.program, tuple(_core.wanted_gradients(inputs))):
        if id(inputs[slot]) not in kept_anyway:
            inputs[slot] = inputs[slot].clone()
    rows: Tensor = trace.run(graph, inputs)[0]
    return rows


@functools.lru_cache(maxsize=256)
def _saved_features(program: Program, wanted: tuple[bool, ...]) -> list[int]:
    """The inputs with rows for vertices or edges that backward reads, other than a scalar for each edge."""
    needed = _core.needed_inputs(program.function, wanted) if any(wanted) else []
    return [
        slot
        for slot, (is_needed, (_, row, domain)) in enumerate(zip(needed, _core.input_types(program.function)))
        if is_needed and (domain in _VERTEX_DOMAINS or (domain == _EDGE_DOMAIN and math.prod(row) > 1))
    ]


def ancestors(result: Node) -> list[Node]:
    """In the order in which they were made, which ends with `result`."""
    found = {result.serial: result}
    pending = [result]
    while pending:
        for operand in _definition(pending.pop())[1]:
            if isinstance(operand, Node) and operand.serial not in found:
                found[operand.serial] = operand
                pending.append(operand)
    return [found[serial] for serial in sorted(found)]


def _definition(node: Node) -> tuple[str, Sequence[Any]]:
    rows = stored_rows(node)
    return (node.code, node.operands) if rows is None else (f"{{0}}[{node.points.handle}]", [rows])


def _write(nodes: list[Node], destination_end: int) -> tuple[str, list[Any]]:
    """Node k is the list `edges{k}` of the rows `row{k}`, or at a vertex just `row{k}`."""
    ends = {f"end{destination_end}": "e.dst", f"end{1 - destination_end}": "e.src"}
    numbers = {node.serial: number for number, node in enumerate(nodes)}
    arguments: list[Any] = []
    slots: dict[int, int] = {}
    lines = []
    for number, node in enumerate(nodes):
        is_per_edge = node.points.are_edges
        template, operands = _definition(node)
        fields, rows, lists = [], "", ""
        for operand in operands:
            if not isinstance(operand, Node):
                # A tensor that is read at both ends is one argument. Numbers that happen to be equal are not.
                slot = (
                    slots.setdefault(id(operand), len(arguments))
                    if isinstance(operand, Tensor)
                    else len(arguments)
                )
                arguments[slot : slot + 1] = [operand]
                fields.append(f"x{slot}")
                continue
            row, edges = f"row{numbers[operand.serial]}", f"edges{numbers[operand.serial]}"
            is_list = operand.points.are_edges
            if is_list and is_per_edge and row not in fields:
                rows, lists = f"{rows}, {row}", f"{lists}, {edges}"
            fields.append(edges if is_list and not is_per_edge else row)
        code = template.format(*fields, **ends)
        loop = f"e{rows} in zip(v.in_edges{lists})" if rows else "e in v.in_edges"
        lines.append(f"edges{number} = [{code} for {loop}]" if is_per_edge else f"row{number} = {code}")
    lines.append(f"return {lines[-1].partition(' ')[0]}")
    parameters = "".join(f", x{slot}" for slot in range(len(arguments)))
    return "\n    ".join([f"def message_passing(v{parameters}):", *lines]), arguments


@functools.lru_cache(maxsize=256)
def _kernel(source: str) -> Kernel:
    return Kernel(_source.define(source, dict(NAMES)), per_edge=False)
