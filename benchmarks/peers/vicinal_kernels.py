"""Vicinal, which takes edges and edge tensors in the order given."""

from functools import partial

from torch import Tensor

import vicinal as vc
from benchmarks.peers import Prepared
from benchmarks.workloads import WORKLOADS


def prepare(workload: str, edge_index: Tensor, num_vertices: int) -> Prepared:
    graph = vc.Graph(edge_index, num_vertices)
    # Asking for degrees sorts both sides now, so that it counts as preparation and not as compiling.
    _ = graph.in_degree, graph.out_degree
    return Prepared(partial(WORKLOADS[workload].kernel, graph))
