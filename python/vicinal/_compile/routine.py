"""One trace of a kernel and one set of wanted gradients, with results whose types suit every graph."""

import hashlib
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from vicinal import _core
from vicinal._compile.ticket import Handle
from vicinal._cuda.graph import DeviceGraph
from vicinal._program import Input

if TYPE_CHECKING:
    from vicinal.kernel import _Trace


class _Counts(NamedTuple):
    num_dst: int
    num_src: int
    num_edges: int


class _Places(NamedTuple):
    """Where, among a routine's results, one variant's results go and its saved values are."""

    results: list[int]
    saved: list[int]


class Routine:
    def __init__(
        self,
        specialization: _core.Specialization,
        wanted: list[bool],
        numbers: list[bool],
        device: torch.device,
    ) -> None:
        """`numbers` marks the inputs that are Python's numbers, which travel as 0-d tensors on the CPU."""
        self._specialization = specialization
        self._trace: _Trace = specialization.payload
        self._program = program = self._trace.program
        self._numbers = numbers
        self._device = device
        self._needed = _core.needed_inputs(program.function, wanted)
        self.wanted = wanted
        self.active = _core.active_outputs(program.function, wanted)
        self.gradient_types = list(compress(_core.input_types(program.function), wanted))
        # A graph's size picks the variant, and variants may save different values. So there is a place for
        # each value that any of them saves.
        self.result_types: list[_core.Type] = []
        self._places = [
            self._place(*_core.plan_results(program.function, wanted, schedule))
            for schedule in program.schedules_on(device)
        ]
        self.saved = sorted({place for places in self._places for place in places.saved})
        # PyTorch keeps compiled graphs on disk, so a key has to mean the same in every process.
        traits = (str(program.function), program._schedule, self._trace.faults, specialization.slots)
        layout = (wanted, numbers, device, self._needed, self.result_types, self._places)
        self.key = f"{program.name} {hashlib.sha256(repr((traits, layout)).encode()).hexdigest()[:32]}"

    def empty(self, kind: "_core.Type", sizes: Sequence[int]) -> Tensor:
        dtype, row, domain = kind
        return torch.empty((sizes[domain - 1], *row) if domain else row, dtype=dtype, device=self._device)

    def forward(self, handle: Handle, sizes: list[int], tensors: list[Tensor]) -> list[Tensor]:
        flag = handle.fault_flag if type(handle) is DeviceGraph else None
        if flag:
            flag.raise_if_seen()
        inputs = self._inputs(tensors)
        self._specialization.check(inputs, _Counts(*sizes[:3]))
        variant, places = self._variant(handle, sizes)
        results = variant.forward((handle, sizes[3:]), inputs)
        if self._trace.faults:
            self._trace.report(results[len(self.active) - len(self._trace.faults) : len(self.active)], flag)
        placed = dict(zip(places.results, results))
        return [
            placed[place] if place in placed else self.empty(kind, sizes).zero_()
            for place, kind in enumerate(self.result_types)
        ]

    def kept(self, tensors: list[Tensor], results: list[Tensor]) -> list[Tensor]:
        """What `backward` takes."""
        return [*compress(tensors, self._needed), *(results[place] for place in self.saved)]

    def backward(
        self,
        handle: Handle,
        sizes: list[int],
        kept: list[Tensor],
        cotangents: list[Tensor],
        seeded: list[bool],
    ) -> list[Tensor]:
        remaining = iter(kept)
        inputs = self._inputs([next(remaining) if is_needed else None for is_needed in self._needed])
        arguments, extents = [*inputs, *cotangents], (handle, sizes[3:])
        if seeded != self.active:
            return list(self._program.gradient(self.wanted, seeded, ()).run(extents, arguments))
        saved = dict(zip(self.saved, remaining))
        variant, places = self._variant(handle, sizes)
        gradients = variant.gradients(extents, arguments + [saved[place] for place in places.saved])
        # An operation may not return one of its arguments.
        given = set(map(id, cotangents))
        return [x.clone(memory_format=torch.contiguous_format) if id(x) in given else x for x in gradients]

    def _inputs(self, tensors: Sequence[Tensor | None]) -> list[Input]:
        return [
            x.item() if is_number and x is not None else x for x, is_number in zip(tensors, self._numbers)
        ]

    def _variant(self, handle: Handle, sizes: list[int]) -> tuple[_core.Variant, _Places]:
        if type(handle) is DeviceGraph:
            return self._program.compile(self.wanted, handle.gpu), self._places[0]
        regime = self._program._warm.regime(sizes[1], sizes[0], sizes[2])
        return self._program.compile(self.wanted, regime), self._places[regime]

    def _place(self, kinds: list["_core.Type"], saved: list[int]) -> _Places:
        """The k-th result of a type goes to the k-th place of that type, so outputs keep their positions."""
        results: list[int] = []
        for kind in kinds:
            free = (
                place for place, each in enumerate(self.result_types) if each == kind and place not in results
            )
            results.append(next(free, len(self.result_types)))
            if results[-1] == len(self.result_types):
                self.result_types.append(kind)
        return _Places(results, [results[index] for index in saved])


# By their keys. Compiled graphs hold only those, so nothing says when a routine may go.
routines: dict[str, Routine] = {}
