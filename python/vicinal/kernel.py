"""The decorators that turn a function of one vertex or one edge into a kernel over a whole graph."""

import functools
import importlib
import pkgutil
import sys
import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, Self

import torch
from torch.compiler import is_dynamo_compiling

from vicinal import _core, _source
from vicinal._cuda.faults import Fault, FaultFlag
from vicinal._cuda.graph import DeviceGraph
from vicinal._interpreter.call import call_for_each
from vicinal._interpreter.switch import interpreting
from vicinal._program import Program
from vicinal.explain import Origin, Report
from vicinal.graph import Graph
from vicinal.schedule import Schedule

_MAX_PROGRAMS = 64

_Faults = tuple[Fault, ...]


class CacheInfo(NamedTuple):
    compiles: int
    disk_hits: int


class _Trace(NamedTuple):
    program: Program
    returns_tuple: bool
    seed_slot: int | None
    faults: _Faults
    origin: Origin

    def run(self, graph: Graph, inputs: list[Any]) -> tuple[Any, ...]:
        """The kernel's own results. After them, the program counts the points that met each fault."""
        handle = graph._handle
        flag = handle.fault_flag if type(handle) is DeviceGraph else None
        if flag:
            flag.raise_if_seen()
        if self.seed_slot is not None:
            seed = draw_seed(graph.device)
            inputs[self.seed_slot] = seed if flag else int(seed)
        outputs = self.program.run(self.program.extents(graph, inputs), inputs)
        if not self.faults:
            return outputs
        self.report(outputs[-len(self.faults) :], flag)
        return outputs[: -len(self.faults)]

    def report(self, counts: Sequence[torch.Tensor], flag: FaultFlag | None) -> None:
        """Raises the first fault that was met, or on a GPU leaves that to a later call."""
        if flag:
            flag.record(self.faults, counts)
        else:
            for (exception, message), count in zip(self.faults, counts, strict=True):
                if count.item():
                    raise exception(message)


def draw_seed(device: torch.device, generator: torch.Generator | None = None) -> torch.Tensor:
    return torch.randint(2**63 - 1, (), device=device, generator=generator)


class Kernel:
    """A function of one vertex or one edge, called with a `Graph` in place of its handle."""

    def __init__(
        self,
        function: FunctionType,
        per_edge: bool,
        text: str | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        # The source is found now, before its file has had time to change.
        _source.recover(function)
        functools.update_wrapper(self, function)
        self._function = function
        self._per_edge = per_edge
        self._text = text
        self._schedule = schedule
        self._parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        # By their IR, which traces with different guards may share.
        self._programs: dict[str, Program] = {}
        self._retired = CacheInfo(0, 0)
        self._lock = threading.Lock()
        self._expect_graph_at(1 if self._parameters[:1] in (("self",), ("cls",)) else 0)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            from vicinal._compile.call import call_traced

            return call_traced(self, self._graph_in(args, kwargs), args, kwargs)
        if interpreting.get():
            return call_for_each(self._function, self._per_edge, self._graph_in(args, kwargs), args, kwargs)
        graph, trace, inputs, only_arrays = self._prepare(args, kwargs)
        outputs = trace.run(graph, inputs)
        if only_arrays:
            outputs = tuple(output.numpy() for output in outputs)
        return outputs if trace.returns_tuple else outputs[0]

    def explain(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> Report:
        """What this call compiles to: on its graph's device, or for a `target`.

        That names a processor, as "cpu:x86-64-v4" does, or a GPU, as "cuda:sm_90" does. Neither need be here.
        """
        graph, trace, inputs, _ = self._prepare(args, kwargs)
        return trace.program.explain(graph, inputs, trace.origin, target)

    def with_schedule(self, schedule: Schedule) -> "Kernel":
        """A kernel that computes the same, up to rounding. Its calls raise if the schedule cannot apply."""
        if not isinstance(schedule, Schedule):
            raise TypeError(f"with_schedule() takes a vc.Schedule, not {type(schedule).__name__}")
        kernel = Kernel(self._function, self._per_edge, self._text, schedule)
        kernel._expect_graph_at(self._position)
        return kernel

    def tune(self, /, *args: Any, progress: bool = True, **kwargs: Any) -> Schedule:
        """The fastest of various schedules for this call, with its backward pass if it has one."""
        from vicinal._tuning import tune

        graph, trace, inputs, _ = self._prepare(args, kwargs)
        return tune(trace.program, graph, inputs, progress)

    def cache_info(self) -> CacheInfo:
        """How often this kernel was compiled, and how often it was loaded from disk instead."""
        with self._lock:
            return _total(self._retired, *self._programs.values())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __set_name__(self, owner: type, name: str) -> None:
        if self._function.__qualname__.rpartition(".")[0] == owner.__qualname__:
            self._expect_graph_at(1)

    def __reduce__(self) -> str | tuple[Any, ...]:
        module, name = self._function.__module__, self._function.__qualname__
        if self._text is not None:
            return _from_text, (self._text, module, self._per_edge, self._schedule)
        if self._schedule is None or "<" in name:
            return name  # which pickle refuses, in its own words, for a kernel that cannot be imported
        return _from_name, (f"{module}:{name}", self._schedule)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<{'edge' if self._per_edge else 'vertex'} kernel {self._function.__qualname__}>"

    def _expect_graph_at(self, position: int) -> None:
        if len(self._parameters) <= position:
            raise TypeError(f"{self._function.__name__}() needs a parameter for its vertex or edge")
        self._position = position
        self._traces = _core.Specializations(self._per_edge, position)

    def _graph_in(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Graph:
        position = self._position
        graph = args[position] if position < len(args) else kwargs.get(self._parameters[position])
        if not isinstance(graph, Graph):
            raise TypeError(
                f"{self._function.__name__}() takes a vc.Graph in place of `{self._parameters[position]}`, "
                f"but got {type(graph).__name__}; make one with vc.Graph(edge_index, num_vertices)"
            )
        return graph

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Graph, _Trace, list[Any], bool]:
        graph = self._graph_in(args, kwargs)
        found = self._traces.find(self._function, graph, args, kwargs)
        if found is None:
            self._check_call(args, kwargs)
            found = self._traces.add(self._function, graph, args, kwargs, self._make_trace)
        return graph, *found

    def _check_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            _source.signature_of(self._function).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._function.__name__}(): {error}") from None

    def _make_trace(
        self,
        function: _core.Function,
        returns_tuple: bool,
        seed_slot: int | None,
        faults: _Faults,
        *origin: Any,
    ) -> _Trace:
        text = str(function)
        with self._lock:
            program = self._programs.pop(text, None) or Program(
                function, self._function.__name__, self._schedule
            )
            self._programs[text] = program
            if len(self._programs) > _MAX_PROGRAMS:
                self._retired = _total(self._retired, self._programs.pop(next(iter(self._programs))))
        return _Trace(program, returns_tuple, seed_slot, faults, Origin(function, len(faults), *origin))


class _Method:
    """A kernel bound to an instance."""

    def __init__(self, kernel: Kernel, instance: object) -> None:
        self._kernel = kernel
        self._instance = instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._kernel(self._instance, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        return self._kernel.explain(self._instance, *args, **kwargs)

    def tune(self, /, *args: Any, **kwargs: Any) -> Schedule:
        return self._kernel.tune(self._instance, *args, **kwargs)

    def with_schedule(self, schedule: Schedule) -> "_Method":
        return _Method(self._kernel.with_schedule(schedule), self._instance)

    def cache_info(self) -> CacheInfo:
        return self._kernel.cache_info()


def vertex(function: Callable[..., Any] | str) -> Kernel:
    """Makes a kernel that runs once for each destination vertex.

    `function` may also be the source of one `def` or `lambda`, which then sees the caller's globals.
    """
    return _make_kernel(function, sys._getframe(1).f_globals, per_edge=False)


def edge(function: Callable[..., Any] | str) -> Kernel:
    """Makes a kernel that runs once for each edge. It takes what `vertex` takes."""
    return _make_kernel(function, sys._getframe(1).f_globals, per_edge=True)


def _make_kernel(function: object, scope: dict[str, Any], per_edge: bool) -> Kernel:
    if isinstance(function, str):
        return Kernel(_source.define(function, scope), per_edge, function)
    if not isinstance(function, FunctionType):
        raise TypeError(
            f"a kernel is made from a `def`, a `lambda` or their source, not {type(function).__name__}"
        )
    return Kernel(function, per_edge)


def _from_text(text: str, module: str, per_edge: bool, schedule: Schedule | None) -> Kernel:
    return Kernel(_source.define(text, vars(importlib.import_module(module))), per_edge, text, schedule)


def _from_name(name: str, schedule: Schedule) -> Kernel:
    kernel: Kernel = pkgutil.resolve_name(name)
    return kernel.with_schedule(schedule)


def _total(*counts: CacheInfo | Program) -> CacheInfo:
    return CacheInfo(sum(each.compiles for each in counts), sum(each.disk_hits for each in counts))
