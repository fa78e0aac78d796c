"""A function in the graph IR as a PyTorch operation, differentiable to any order."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import platformdirs
import torch
from torch import Tensor
from torch.autograd import forward_ad

from vicinal import _core
from vicinal._cuda import libraries
from vicinal._cuda.graph import DeviceGraph
from vicinal.explain import Origin, Report, make_report
from vicinal.graph import Graph
from vicinal.schedule import Schedule

Input = Tensor | float | int | None
Mask = tuple[bool, ...]
# Costly values on the way to a function's outputs, as the compiler numbers them.
Waypoints = tuple[int, ...]
# The sizes of the domains: the graph, and the length of each table.
Extents = tuple[_core.Graph | DeviceGraph, list[int]]


@functools.cache
def host_target() -> _core.Target:
    return _core.Target()


class ScheduleError(ValueError):
    """A schedule that cannot apply to this kernel, graph or device."""


class Program:
    """Compiles its function for each set of inputs whose gradients are wanted, and each GPU or CPU regime."""

    def __init__(
        self, function: _core.Function, name: str, schedule: Schedule | None = None, is_strict: bool = True
    ) -> None:
        """Unless it `is_strict`, it follows as much of the schedule as it can."""
        self.function = function
        self.name = name
        self._table_slots = _core.table_slots(function)
        self._schedule = schedule or Schedule()
        self._is_strict = is_strict
        self._warm = _core.Variants(function, _Differentiable.apply)
        self._variants: dict[tuple[Mask, _core.CudaDevice | int], _core.Variant] = {}
        self._gradients: dict[tuple[Mask, Mask, Waypoints], Program] = {}
        self._lock = threading.Lock()

    def __call__(self, graph: Graph, inputs: Sequence[Input]) -> tuple[Tensor, ...]:
        return self.run(self.extents(graph, inputs), inputs)

    def extents(self, graph: Graph, inputs: Sequence[Any]) -> Extents:
        return graph._handle, [len(inputs[slot]) for slot in self._table_slots]

    def run(self, extents: Extents, inputs: Sequence[Input]) -> tuple[Tensor, ...]:
        """An input that no output depends on may be `None`."""
        if forward_ad._current_level >= 0 and any(map(_has_tangent, inputs)):
            raise NotImplementedError(f"{self.name} has no forward-mode derivative; use reverse mode")
        return self._warm.run(self, extents, inputs)

    def gradient(self, wanted: Sequence[bool], seeded: Sequence[bool], waypoints: Sequence[int]) -> "Program":
        """The program from the inputs, the seeded cotangents and the waypoints to the wanted gradients."""
        key = tuple(wanted), tuple(seeded), tuple(waypoints)
        if key not in self._gradients:
            function = _core.gradient(self.function, *key)
            program = Program(function, f"gradient of {self.name}", self._schedule, is_strict=False)
            self._gradients.setdefault(key, program)
        return self._gradients[key]

    def schedules_on(self, device: torch.device) -> list[_core.Schedule]:
        """What calls there may follow: on the CPU, a schedule for each regime."""
        if device.type == "cpu":
            return [self._schedule._for_core(regime) for regime in range(_core.REGIMES)]
        return [self._schedule_for_gpu()]

    def schedule_for(self, graph: Graph) -> Schedule:
        """What a call on the CPU follows, with the cost model's choices filled in."""
        return Schedule._from_core(self._schedule._for_core(self._regime(graph)))

    def explain(
        self, graph: Graph, inputs: Sequence[Input], origin: Origin, target_name: str | None
    ) -> Report:
        target, name = _find_target(target_name or graph.device.type, graph.device)
        sizes = graph.num_src, graph.num_dst, graph.num_edges, self.extents(graph, inputs)[1]
        is_cpu = isinstance(target, _core.Target)
        schedule = self._schedule_for_cpu(self._regime(graph)) if is_cpu else self._schedule_for_gpu()
        found = _core.explain(origin.function, _core.wanted_gradients(inputs), target, schedule, *sizes)
        return make_report(self.name, name, self.schedule_for(graph) if is_cpu else None, origin, found)

    @property
    def compiles(self) -> int:
        return sum(not variant.is_from_disk for variant in self._all_variants())

    @property
    def disk_hits(self) -> int:
        return sum(variant.is_from_disk for variant in self._all_variants())

    def _all_variants(self) -> list[_core.Variant]:
        derived = [
            variant for program in list(self._gradients.values()) for variant in program._all_variants()
        ]
        return [*self._variants.values(), *derived]

    def _regime(self, graph: Graph) -> int:
        return self._warm.regime(graph.num_src, graph.num_dst, graph.num_edges)

    def _schedule_for_cpu(self, regime: int) -> _core.Schedule:
        schedule = self._schedule._for_core(regime)
        if self._is_strict:
            self._check(_core.refusal(self.function, host_target(), schedule))
        return schedule

    def _schedule_for_gpu(self) -> _core.Schedule:
        self._check("a GPU takes none of its choices" if self._schedule != Schedule() else "")
        return _core.Schedule()

    def _check(self, refusal: str) -> None:
        if refusal and self._is_strict:
            raise ScheduleError(f"{self.name} cannot follow {self._schedule}: {refusal}")

    def compile(self, wanted: Sequence[bool], where: _core.CudaDevice | int) -> _core.Variant:
        """For a GPU, or for a regime of the CPU."""
        wanted = tuple(wanted)
        with self._lock:
            if (wanted, where) not in self._variants:
                folder = os.environ.get("VICINAL_CACHE_DIR") or platformdirs.user_cache_dir("vicinal")
                if isinstance(where, int):
                    schedule = self._schedule_for_cpu(where)
                    compiled = _core.compile(self.function, wanted, host_target(), schedule, folder)
                else:
                    self._schedule_for_gpu()
                    compiled = _core.compile(self.function, wanted, where, folder)
                self._variants[wanted, where] = _core.Variant(self.function, self.name, wanted, compiled)
            return self._variants[wanted, where]


def _find_target(text: str, device: torch.device) -> tuple[_core.Target | _core.CudaTarget, str]:
    """With its name. A plain "cuda" is `device` if that is a GPU, and otherwise the current one."""
    kind, _, name = text.partition(":")
    if kind == "cpu":
        target = _core.Target(name) if name else host_target()
        return target, target.cpu
    if kind != "cuda":
        raise ValueError(
            f"target must be 'cpu', 'cuda', or like 'cpu:x86-64-v4' or 'cuda:sm_90', not {text!r}"
        )
    if not name:
        name = libraries.open_device(libraries.find_gpu(device).index).architecture
    return _core.CudaTarget(libraries.nvrtc_path(), name), name


def _has_tangent(x: Input) -> bool:
    return isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None  # type: ignore[no-untyped-call]


def will_use(node: Any) -> bool:
    """Whether the backward pass that is running needs the gradient that goes to `node`."""
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # which is the answer for a leaf that `autograd.grad` was asked about
        return True


def run_profiled(label: str, executable: Callable[..., Any], *arguments: object) -> Any:
    with torch.profiler.record_function(label):
        return executable(*arguments)


class _Differentiable(torch.autograd.Function):
    forward = staticmethod(_core.forward)
    backward = staticmethod(_core.backward)
