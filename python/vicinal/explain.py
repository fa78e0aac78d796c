"""What the compiler made of a kernel."""

from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple

from vicinal import _core
from vicinal._display import report_html, report_text
from vicinal._display.listing import Listing, Loops, Memory
from vicinal._display.loops import write_loops
from vicinal._display.names import Names
from vicinal._display.records import Explanation
from vicinal._display.sources import function_of
from vicinal._source import Source
from vicinal.schedule import Schedule


class Origin(NamedTuple):
    """Where one trace came from. Traces with equal IR share a program, but not their spans or names."""

    function: _core.Function
    #: How many of its outputs count faults.
    faults: int
    #: The kernel and the functions inlined in it, as spans number them.
    sources: list[tuple[CodeType, Source]]
    inputs: list[str]


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `kernel.explain`. Print it, or show it in a notebook, for the source and its loops."""

    name: str
    #: The processor, by LLVM's name for it, or the GPU's architecture, such as "sm_90".
    target: str
    #: The IR after each pass, in order, under keys such as "kernel: fold" and "forward stage0: vectorize".
    ir: dict[str, str]
    #: Each stage's direction, domain and buffers, under names such as "backward stage1".
    stages: dict[str, str]
    #: On a CPU, the schedule with the cost model's choices filled in.
    schedule: Schedule | None
    _listing: Listing
    #: For a CPU, the optimised LLVM IR and the assembly.
    llvm: str = ""
    asm: str = ""
    #: For a GPU, the CUDA C++, its PTX, and the assembler's report of registers and spills.
    cuda: str = ""
    ptx: str = ""
    ptxas: str = ""

    @property
    def kept(self) -> list[tuple[str, int]]:
        """The type and the size in bytes of each value that forward keeps only for backward."""
        return [(each.type, each.bytes) for each in self._listing.kept]

    @property
    def loops(self) -> dict[str, str]:
        """Each stage's loops, in the notation of kernels."""
        return {each.name: "\n".join(line.code for line in each.lines) for each in self._listing.stages}

    def __repr__(self) -> str:
        return report_text.render(self._listing)

    def _repr_html_(self) -> str:
        return report_html.render(self._listing)


def make_report(
    name: str, target: str, schedule: Schedule | None, origin: Origin, found: Explanation
) -> Report:
    names = Names(found, origin.inputs, origin.faults)
    halves = (found.forward, names.forward), (found.backward, names.backward)
    planned = [(plan, buffers, stage) for plan, buffers in halves for stage in plan.stages]
    headings, stages = {}, []
    for (plan, buffers, stage), (title, nodes) in zip(planned, found.loops.items(), strict=True):
        headings[title] = stage.heading.removeprefix("stage ")
        reads, writes = (", ".join(buffers[each] for each in used) for used in (stage.reads, stage.writes))
        heading = f"{headings[title].partition(':')[0]}: {reads or 'nothing'} -> {writes}"
        stages.append(Loops(title, heading, write_loops(plan, stage, nodes, buffers, names.fresh)))

    forward, backward = (
        [Memory(name, each.type, each.bytes) for name, each in zip(buffers, plan.buffers)]
        for plan, buffers in halves
    )
    ends = [plan.inputs + plan.outputs for plan, _ in halves]
    listing = Listing(
        f"{name} on {target}",
        schedule,
        [function_of(*source) for source in origin.sources],
        stages,
        kept=forward[found.forward.inputs + len(found.active) : ends[0]],
        temporaries=forward[ends[0] :] + backward[ends[1] :],
    )
    return Report(name, target, found.ir, headings, schedule, listing, **found.listings)
