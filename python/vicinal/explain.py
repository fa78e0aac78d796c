"""What the compiler made of a kernel."""

from dataclasses import dataclass

from vicinal.schedule import Schedule


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `kernel.explain`. Printing it shows the stages, their loops and the memory kept."""

    name: str
    #: The processor, by LLVM's name for it, or the GPU's architecture, such as "sm_90".
    target: str
    #: The IR after each pass, in order, under keys such as "kernel: fold" and "forward stage0: vectorize".
    ir: dict[str, str]
    #: The type and the size in bytes of each value that forward keeps only for backward.
    kept: list[tuple[str, int]]
    #: On a CPU, the schedule with the cost model's choices filled in.
    schedule: Schedule | None
    #: For a CPU, the optimised LLVM IR and the assembly.
    llvm: str = ""
    asm: str = ""
    #: For a GPU, the CUDA C++, its PTX, and the assembler's report of registers and spills.
    cuda: str = ""
    ptx: str = ""
    ptxas: str = ""

    @property
    def stages(self) -> dict[str, str]:
        """Each stage's direction, domain and buffers, under names such as "backward stage1"."""
        names = [key.removesuffix(": build_loops") for key in self.ir if key.endswith(": build_loops")]
        plans = "".join(text for key, text in self.ir.items() if key.endswith(": fuse_into_stages"))
        headings = [
            line.removeprefix("# stage ") for line in plans.splitlines() if line.startswith("# stage ")
        ]
        return dict(zip(names, headings, strict=True))

    def __repr__(self) -> str:
        kept = ", ".join(f"{kind} ({size:,} bytes)" for kind, size in self.kept)
        schedule = [repr(self.schedule)] if self.schedule else []
        sections = [
            f"{self.name} on {self.target}",
            *schedule,
            f"kept only for backward: {kept or 'nothing'}",
            "",
        ]
        sections += [
            f"{name}, {heading}\n{self.ir[name + ': build_loops']}" for name, heading in self.stages.items()
        ]
        return "\n".join(sections)
