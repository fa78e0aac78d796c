"""PyTorch Geometric under `torch.compile`."""

from dataclasses import replace

import torch
import torch._inductor.compile_fx
from torch._inductor.cpu_vec_isa import pick_vec_isa

from benchmarks.peers import Prepared, pyg_eager
from benchmarks.records import Case

# Importing the compiler and probing the processor take many seconds, which no one case should pay.
pick_vec_isa()


def prepare(case: Case) -> Prepared:
    eager = pyg_eager.prepare(case)
    # A graph break would quietly measure a handicapped peer, so it is an error.
    return replace(eager, function=torch.compile(eager.function, fullgraph=True))
