"""The libraries that are measured, Vicinal included.

Each has a module here with a function `prepare(case) -> Prepared`. Only the process that measures a peer
imports its module.
"""

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Prepared:
    function: Callable[..., Tensor | tuple[Tensor, ...]]  # from the workload's inputs to its outputs
    # For a peer that sorts the edges, the original id of each. Its users would keep their edge data in that
    # order, so the harness rearranges edge tensors off the clock.
    edge_order: Tensor | None = None
    parameters: Sequence[Tensor] = ()  # to which the harness gives the case's values, in order
    needs_building: bool = True  # or else a new graph costs this peer nothing


@dataclass(frozen=True)
class Peer:
    name: str
    module: str  # relative to this package if it starts with a dot
    python: str | None  # the interpreter that has it, if any does
    only: tuple[str, ...] | None = None  # the workloads it is measured on, if not all
    only_on_gpu: tuple[str, ...] | None = None

    def supports(self, workload: str, device: str) -> bool:
        only = self.only_on_gpu if device == "cuda" else self.only
        return only is None or workload in only


_PYG_PYTHON = sys.executable if importlib.util.find_spec("torch_geometric") else None
_DGL_PYTHON = os.environ.get("VICINAL_DGL_PYTHON") or None
_SPARSE_PRODUCTS = ("sum", "weighted", "max", "dot", "pna", "edgeconv")
_CUSPARSE_PRODUCTS = ("sum", "weighted", "dot")  # torch.sparse has maxima only on the CPU

VICINAL = Peer("vicinal", ".vicinal_kernels", sys.executable)
PEERS = {
    peer.name: peer
    for peer in [
        Peer("pyg", ".pyg_eager", _PYG_PYTHON),
        Peer("pyg-compiled", ".pyg_compiled", _PYG_PYTHON),
        Peer(
            "torch.sparse",
            ".torch_sparse_csr",
            sys.executable,
            only=_SPARSE_PRODUCTS,
            only_on_gpu=_CUSPARSE_PRODUCTS,
        ),
        Peer(
            "dgl",
            ".dgl_ops",
            _DGL_PYTHON,
            only=(*_SPARSE_PRODUCTS, "gat", "gatv2", "transformer", "gated"),
            only_on_gpu=(),
        ),
    ]
}
