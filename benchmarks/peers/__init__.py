"""The libraries that are measured, Vicinal included.

Each has a module here with a function `prepare(workload, edge_index, num_vertices) -> Prepared`. Only the
process that measures a peer imports its module.
"""

import importlib.util
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Prepared:
    function: Callable[..., Tensor]  # from the workload's inputs to its output
    # For a peer that sorts the edges, the original id of each. Its users would keep their edge data in that
    # order, so the harness rearranges edge tensors off the clock.
    edge_order: Tensor | None = None


@dataclass(frozen=True)
class Peer:
    name: str
    module: str  # relative to this package if it starts with a dot
    python: str | None  # the interpreter that has it, if any does
    only: tuple[str, ...] | None = None  # the workloads it can express, if not all

    def supports(self, workload: str) -> bool:
        return self.only is None or workload in self.only


_PYG_PYTHON = sys.executable if importlib.util.find_spec("torch_geometric") else None

VICINAL = Peer("vicinal", ".vicinal_kernels", sys.executable)
PEERS = {
    peer.name: peer
    for peer in [
        Peer("pyg", ".pyg_eager", _PYG_PYTHON),
        Peer("pyg-compiled", ".pyg_compiled", _PYG_PYTHON),
        Peer(
            "torch.sparse", ".torch_sparse_csr", sys.executable, only=("sum", "weighted", "max", "dot", "pna")
        ),
        Peer("dgl", ".dgl_ops", os.environ.get("VICINAL_DGL_PYTHON") or None),
    ]
}
