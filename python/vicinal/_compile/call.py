"""A kernel's call as Dynamo traces it: the frontend runs then, and leaves `vicinal::forward` in the graph."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.comptime import ComptimeContext, comptime
from torch.autograd import forward_ad

from vicinal import _core, _host
from vicinal._compile import operations
from vicinal._compile.reader import Reader, Variable
from vicinal._compile.routine import Routine, routines
from vicinal._interpreter.switch import interpreting
from vicinal.graph import Graph
from vicinal.kernel import Kernel, draw_seed

_DESTINATIONS = 1  # among the domains of `_core.Type`


def call_traced(kernel: Kernel, graph: Graph, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    results: list[Any] = []
    comptime(_trace_or_break)
    del graph  # Dynamo may drop a local that no later line mentions
    # After a graph break the call is made as ever, and raises what it always does.
    return results[0] if results else _call_eagerly(kernel, args, kwargs)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call_eagerly(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return kernel(*args, **kwargs)


def _trace_or_break(context: ComptimeContext) -> None:
    """Runs while Dynamo is in `call_traced`, whose locals it reads."""
    if interpreting.get() or forward_ad._current_level >= 0:
        context.graph_break("a kernel is not compiled under vc.interpret() or in forward mode")
    reader = Reader(context)
    try:
        reader.call(_append, reader.local("results"), _trace(reader))
    # Dynamo raises the last about an object whose type or value it does not know.
    except (_core.CompileError, TypeError, ValueError, NotImplementedError) as error:
        context.graph_break(f"{type(error).__name__}: {error}")


def _trace(reader: Reader) -> Variable:
    owner, graph, positional, keywords = map(reader.local, ("kernel", "graph", "args", "kwargs"))
    kernel: Kernel = owner.value
    if owner.source:
        reader.call(id, owner)  # which guards its identity, and so its schedule
    function = reader.call(getattr, owner, "_function")
    reader.found += [function, positional, keywords]
    device, is_bipartite, names = reader.call(_outline, graph, keywords).as_python_constant()
    args, kwargs = reader.stand_in(positional), dict.fromkeys(names)
    kernel._check_call(args, kwargs)
    outline = SimpleNamespace(device=device, is_bipartite=is_bipartite)
    specialization = kernel._traces.trace_through(
        reader.read, kernel._function, outline, args, kwargs, kernel._make_trace
    )
    for read in specialization.pinned:
        reader.pin(read)

    values = [_value_of(reader, kind, read, device) for kind, read, *_ in specialization.slots]
    if is_bipartite:
        for slot, (_, _, domain) in enumerate(_core.input_types(specialization.payload.program.function)):
            if domain == _DESTINATIONS:
                values[slot] = reader.call(_host.destination_rows, values[slot], graph)
    examples = [reader.stand_in(value) for value in values]
    numbers = [not isinstance(example, Tensor) for example in examples]
    routine = Routine(specialization, _core.wanted_gradients(examples), numbers, device)
    routines.setdefault(routine.key, routine)
    trace = specialization.payload
    are_saved = [index in routine.saved for index in range(len(routine.active) - len(trace.faults))]
    outputs = reader.call(_run, routine.key, graph, values, trace.program._table_slots, are_saved)
    return outputs if trace.returns_tuple else outputs.items[0]


def _value_of(reader: Reader, kind: _core.InputKind, read: int, device: torch.device) -> Variable:
    if kind is _core.InputKind.SEED:
        return reader.call(draw_seed, device)
    return reader.call(_length, reader.found[read]) if kind is _core.InputKind.LENGTH else reader.found[read]


# Dynamo traces the rest.


def _append(results: list[Any], result: object) -> None:
    results.append(result)


def _outline(graph: Graph, kwargs: dict[str, Any]) -> tuple[torch.device, bool, tuple[str, ...]]:
    return graph.device, graph.is_bipartite, tuple(kwargs)


def _length(tensor: Tensor) -> int:
    return tensor.shape[0]


def _run(
    key: str, graph: Graph, values: list[Any], table_slots: list[int], are_saved: list[bool]
) -> tuple[Tensor, ...]:
    """`are_saved` says of each of the kernel's own results whether backward reads it."""
    _, num_dst, num_src, num_edges = graph._ticket.counts.shape
    sizes = [num_dst, num_src if graph.is_bipartite else num_dst, num_edges]
    sizes += [values[slot].shape[0] for slot in table_slots]
    inputs = [_as_input(value, graph.device) for value in values]
    results = operations.forward(key, graph._ticket.number, sizes, inputs)
    # The caller may change a result in place. Inductor drops the copies that this does not need.
    return tuple(y.clone() if is_saved else y for y, is_saved in zip(results, are_saved))


def _as_input(value: Tensor | float, device: torch.device) -> Tensor:
    if isinstance(value, Tensor):
        return value if value.device == device else _host.scalar_on(value, device)
    # Unlike `torch.tensor`, a product leaves the number an input of the graph, so it may change.
    return (
        torch.ones((), dtype=torch.float64 if isinstance(value, float) else torch.int64, device="cpu") * value
    )
