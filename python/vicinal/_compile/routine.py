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
from vicinal._program import Input, Program

if TYPE_CHECKING:
    from vicinal.kernel import _Trace


class _Counts(NamedTuple):
    num_dst: int
    num_src: int
    num_edges: int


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
        program = self._trace.program
        self._program: Program = program
        self._numbers = numbers
        self._device = device
        self._needed = _core.needed_inputs(program.function, wanted)
        self.wanted = wanted
        self.active = _core.active_outputs(program.function, wanted)
        self.gradient_types = list(compress(_core.input_types(program.function), wanted))
        # A graph's size picks the variant only when the routine runs, so all must have the same results.
        first, *others = (
            _core.plan_results(program.function, wanted, each) for each in program.schedules_on(device)
        )
        if any(other != first for other in others):
            raise ValueError(f"what {program.name} saves for backward depends on the size of the graph")
        self.result_types, self.saved = first
        # PyTorch keeps compiled graphs on disk, so a key has to mean the same in every process.
        traits = (str(program.function), program._schedule, self._trace.faults, specialization.slots)
        layout = (wanted, numbers, device, self._needed, self.result_types, self.saved)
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
        results = self._variant(handle, sizes).forward((handle, sizes[3:]), inputs)
        if self._trace.faults:
            self._trace.report(results[len(self.active) - len(self._trace.faults) : len(self.active)], flag)
        return list(results)

    def kept(self, tensors: list[Tensor], results: list[Tensor]) -> list[Tensor]:
        """What `backward` takes."""
        return [*compress(tensors, self._needed), *(results[index] for index in self.saved)]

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
        gradients = self._variant(handle, sizes).gradients(extents, [*arguments, *remaining])
        # An operation may not return one of its arguments.
        given = set(map(id, cotangents))
        return [x.clone(memory_format=torch.contiguous_format) if id(x) in given else x for x in gradients]

    def _inputs(self, tensors: Sequence[Tensor | None]) -> list[Input]:
        return [
            x.item() if is_number and x is not None else x for x, is_number in zip(tensors, self._numbers)
        ]

    def _variant(self, handle: Handle, sizes: list[int]) -> _core.Variant:
        if type(handle) is DeviceGraph:
            return self._program.compile(self.wanted, handle.gpu)
        return self._program.compile(self.wanted, self._program._warm.regime(sizes[1], sizes[0], sizes[2]))


# By their keys. Compiled graphs hold only those, so nothing says when a routine may go.
routines: dict[str, Routine] = {}
