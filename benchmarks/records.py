"""What passes between the harness and the processes that it measures in.

DGL's process has an older PyTorch and no Vicinal, so this module, `worker` and `peers` need only PyTorch.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor


@dataclass(frozen=True)
class Case:
    """One workload on one graph. Every peer gets the same tensors."""

    workload: str
    edge_index: Tensor
    num_vertices: int
    inputs: list[Tensor]
    upstream: Tensor  # the gradient of the output
    input_is_per_edge: list[bool]
    output_is_per_edge: bool

    def save(self, path: Path) -> None:
        torch.save(vars(self), path)

    @staticmethod
    def load(path: Path) -> Case:
        return Case(**torch.load(path, weights_only=True))


@dataclass(frozen=True)
class Measurement:
    """One peer on one case. Times are in seconds."""

    forward: float
    training: float  # forward, and backward to every input
    preparation: float  # from `edge_index` to the forms of the graph that the peer reads
    compilation: float  # how much longer the first training call took
    extra_bytes: int  # peak resident memory beyond inputs, outputs and their gradients


@dataclass(frozen=True)
class Failure:
    reason: str
    detail: str = ""


OUT_OF_MEMORY = Failure("out of memory")
