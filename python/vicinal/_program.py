"""A function in the graph IR as a PyTorch operation, differentiable to any order."""

import functools
import os
import threading
from collections.abc import Sequence
from typing import Any

import platformdirs
import torch
from torch import Tensor
from torch.autograd import forward_ad

from vicinal import _core
from vicinal._cuda import libraries
from vicinal._cuda.graph import DeviceGraph
from vicinal.explain import Report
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
        self._vertex_bytes = _core.vertex_bytes(function)
        self._variants: dict[tuple[Mask, _core.CudaDevice | int], _Variant] = {}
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
        handle = extents[0]
        key = (
            _wanted(inputs),
            handle.gpu if isinstance(handle, DeviceGraph) else handle.regime(self._vertex_bytes),
        )
        variant = self._variants.get(key) or self._compile(*key)
        if any(variant.active):
            return _Differentiable.apply(self, variant, extents, *inputs)[: len(variant.active)]  # type: ignore[no-any-return,no-untyped-call]
        return variant.forward(*extents, inputs)[: len(variant.active)]

    def gradient(self, wanted: Mask, seeded: Mask, waypoints: Waypoints) -> "Program":
        """The program from the inputs, the seeded cotangents and the waypoints to the wanted gradients."""
        key = wanted, seeded, waypoints
        if key not in self._gradients:
            function = _core.gradient(self.function, *key)
            program = Program(function, f"gradient of {self.name}", self._schedule, is_strict=False)
            self._gradients.setdefault(key, program)
        return self._gradients[key]

    def schedule_for(self, graph: Graph) -> Schedule:
        """What a call on the CPU follows, with the cost model's choices filled in."""
        return Schedule._from_core(self._schedule._for_core(self._regime(graph)))

    def explain(self, graph: Graph, inputs: Sequence[Input], target_name: str | None = None) -> Report:
        target, name = _find_target(target_name or graph.device.type, graph.device)
        sizes = graph.num_src, graph.num_dst, graph.num_edges, self.extents(graph, inputs)[1]
        is_cpu = isinstance(target, _core.Target)
        schedule = self._schedule_for_cpu(self._regime(graph)) if is_cpu else self._schedule_for_gpu()
        snapshots, kept, listings = _core.explain(self.function, _wanted(inputs), target, schedule, *sizes)
        ir = {f"{part}: {name}": text for part, name, text in snapshots}
        return Report(self.name, name, ir, kept, self.schedule_for(graph) if is_cpu else None, **listings)

    @property
    def compiles(self) -> int:
        return sum(not variant.is_from_disk for variant in self._all_variants())

    @property
    def disk_hits(self) -> int:
        return sum(variant.is_from_disk for variant in self._all_variants())

    def _all_variants(self) -> list["_Variant"]:
        derived = [
            variant for program in list(self._gradients.values()) for variant in program._all_variants()
        ]
        return [*self._variants.values(), *derived]

    def _regime(self, graph: Graph) -> int:
        return _core.regime(self._vertex_bytes, max(graph.num_src, graph.num_dst), graph.num_edges)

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

    def _compile(self, wanted: Mask, where: _core.CudaDevice | int) -> "_Variant":
        with self._lock:
            if (wanted, where) not in self._variants:
                folder = os.environ.get("VICINAL_CACHE_DIR") or platformdirs.user_cache_dir("vicinal")
                if isinstance(where, int):
                    schedule = self._schedule_for_cpu(where)
                    compiled = _core.compile(self.function, wanted, host_target(), schedule, folder)
                else:
                    self._schedule_for_gpu()
                    compiled = _core.compile(self.function, wanted, where, folder)
                self._variants[wanted, where] = _Variant(self.function, wanted, compiled)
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


def _wanted(inputs: Sequence[Input]) -> Mask:
    enabled = torch.is_grad_enabled()
    return tuple([enabled and isinstance(x, Tensor) and x.requires_grad for x in inputs])


class _Variant:
    """Forward and backward, compiled together, for one set of wanted gradients."""

    def __init__(self, function: _core.Function, wanted: Mask, compiled: _core.Compiled) -> None:
        self.forward = compiled.forward
        self.backward = compiled.backward
        self.saved = compiled.saved
        # Which of forward's results are waypoints, and which waypoints those are.
        self.waypoint_results = tuple(compiled.waypoints)
        self.waypoints = tuple(compiled.waypoints.values())
        self.passed_on = compiled.passed_on
        self.is_from_disk = compiled.is_from_disk
        self.wanted = wanted
        self.active = tuple(_core.active_outputs(function, wanted))
        # What the gradients depend on when nothing is saved, as for higher orders.
        self.needed = _core.used_inputs(_core.gradient(function, wanted, self.active, ()))[: len(wanted)]


_TENSOR = object()  # stands among the scalar inputs for one that is saved as a tensor


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, program: Program, variant: _Variant, extents: Extents, *inputs: Input
    ) -> tuple[Tensor, ...]:
        results = variant.forward(*extents, inputs)
        outputs = results[: len(variant.active)]
        ctx.call = program, variant, extents, [_TENSOR if isinstance(x, Tensor) else x for x in inputs]
        ctx.watches = [(_watch(x), x._version) for index, x in enumerate(outputs) if index in variant.saved]
        ctx.save_for_backward(
            *[
                x if needed and isinstance(x, Tensor) else None
                for x, needed in zip(inputs, variant.needed, strict=True)
            ],
            # `data` has a version of its own, so the caller stays free to change an output in place.
            *[
                results[index] if index in variant.waypoint_results else results[index].data
                for index in variant.saved
            ],
        )
        ctx.mark_non_differentiable(
            *[x for x, active in zip(outputs, variant.active, strict=True) if not active]
        )
        ctx.set_materialize_grads(False)
        # As outputs, the waypoints know what they came from, so a gradient made of them is differentiable.
        return *outputs, *[results[index] for index in variant.waypoint_results]

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        program, variant, extents, scalars = ctx.call
        tensors = ctx.saved_tensors
        wanted = variant.wanted
        arguments = [
            tensor if scalar is _TENSOR else scalar for scalar, tensor in zip(scalars, tensors, strict=False)
        ]
        saved = tensors[len(scalars) :]
        differentiable = variant.active + (True,) * len(variant.waypoints)
        seeded = tuple([flag and g is not None for flag, g in zip(differentiable, cotangents, strict=True)])
        arguments += [g for g, is_seeded in zip(cotangents, seeded, strict=True) if is_seeded]
        is_usual = (
            not torch.is_grad_enabled()
            and seeded == variant.active + (False,) * len(variant.waypoints)
            and all(watch._version == version for watch, version in ctx.watches)
        )
        if variant.waypoints or not is_usual:
            wanted = _wanted_by_engine(ctx, wanted, scalars)
        if is_usual and wanted == variant.wanted:
            found = list(variant.backward(*extents, [*arguments, *saved]))
            for position, slot in variant.passed_on.items():
                found.insert(position, arguments[slot])
            gradients = iter(found)
        else:
            # The other saved values are only a cache, and one that knows nothing of the inputs it came from.
            arguments += [saved[variant.saved.index(result)] for result in variant.waypoint_results]
            gradients = iter(program.gradient(wanted, seeded, variant.waypoints).run(extents, arguments))
        return None, None, None, *[next(gradients) if is_wanted else None for is_wanted in wanted]


def _wanted_by_engine(ctx: Any, wanted: Mask, scalars: Sequence[object]) -> Mask:
    """Forces are the gradient of the positions alone, though the parameters require gradients too."""

    def will_use(node: Any) -> bool:
        try:
            return torch._C._will_engine_execute_node(node)
        except RuntimeError:  # which is the answer for a leaf that `autograd.grad` was asked about
            return True

    edges = iter(ctx.next_functions)
    nodes = [next(edges)[0] if scalar is _TENSOR else None for scalar in scalars]
    return tuple(flag and will_use(node) for flag, node in zip(wanted, nodes, strict=True))


_NOTHING = torch.empty(0, device="cpu")


def _watch(output: Tensor) -> Tensor:
    """A tensor that counts in-place changes to `output`, without keeping its memory alive."""
    watch = output.detach()
    watch.data = _NOTHING
    return watch
