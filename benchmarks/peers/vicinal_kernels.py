"""Vicinal, which takes edges and edge tensors in the order given."""

from functools import partial

from torch import nn

import vicinal as vc
from benchmarks.layers import LAYERS
from benchmarks.peers import Prepared
from benchmarks.records import Case
from benchmarks.workloads import KERNELS


def prepare(case: Case) -> Prepared:
    graph = vc.Graph(case.edge_index, case.num_vertices)
    # Asking for degrees sorts both sides now, so that it counts as preparation and not as compiling.
    _ = graph.in_degree, graph.out_degree
    name = case.workload
    layer = LAYERS[name].build(case.sizes) if name in LAYERS else KERNELS[name].kernel
    parameters = list(layer.to(graph.device).parameters()) if isinstance(layer, nn.Module) else []
    return Prepared(partial(layer, graph), parameters=parameters)
