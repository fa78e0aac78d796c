"""PyTorch Geometric under `torch.compile`."""

import torch
from torch import Tensor

from benchmarks.peers import Prepared, pyg_eager


def prepare(workload: str, edge_index: Tensor, num_vertices: int) -> Prepared:
    eager = pyg_eager.prepare(workload, edge_index, num_vertices)
    # A graph break would quietly measure a handicapped peer, so it is an error.
    return Prepared(torch.compile(eager.function, fullgraph=True), eager.edge_order)
