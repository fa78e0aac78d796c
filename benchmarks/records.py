"""What passes between the harness and the processes that it measures in.

DGL's process has an older PyTorch and no Vicinal, so this module, `worker` and `peers` need only PyTorch.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor


class Sizes(NamedTuple):
    width: int  # over all heads
    heads: int
    num_types: int  # of edges or of atoms, where the graph has them


class Operand(NamedTuple):
    tensor: Tensor
    per_edge: bool = False


@dataclass(frozen=True)
class Case:
    """One workload on one graph. Every peer gets the same tensors."""

    workload: str
    edge_index: Tensor
    num_vertices: int
    sizes: Sizes
    inputs: list[Operand]  # those that require gradients get them
    upstream: list[Operand]  # the gradient of each output
    parameters: list[Tensor]

    def save(self, path: Path) -> None:
        torch.save(self, path)

    @staticmethod
    def load(path: Path, device: str) -> Case:
        return torch.load(path, map_location=device, weights_only=False)


@dataclass(frozen=True)
class Measurement:
    """One peer on one case. Times are in seconds."""

    forward: float | None  # if it was asked for
    training: float  # forward, and backward to every input and parameter
    preparation: float  # from `edge_index` to the forms of the graph that the peer reads
    compilation: float  # how much longer the first training call took
    extra_bytes: int  # peak resident or device memory beyond inputs, outputs and their gradients
    operand_bytes: int  # inputs, outputs and their gradients

    @property
    def peak_bytes(self) -> int:
        return self.operand_bytes + self.extra_bytes


@dataclass(frozen=True)
class Failure:
    reason: str
    detail: str = ""


OUT_OF_MEMORY = Failure("out of memory")
