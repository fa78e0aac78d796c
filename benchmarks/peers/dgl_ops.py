"""DGL's fused operators, on a 32-bit graph with its edges sorted by destination and every format built."""

import math

import dgl
import torch
import torch.nn.functional as F
from dgl import ops
from torch import Tensor

from benchmarks.peers import Prepared
from benchmarks.records import Case


class Workloads:
    def __init__(self, graph: dgl.DGLGraph) -> None:
        self.graph = graph
        self.isolated = (graph.in_degrees() == 0).nonzero().squeeze(1)
        self.degree = graph.in_degrees().clamp(min=1).unsqueeze(-1).float()

    def sum(self, x: Tensor) -> Tensor:
        return ops.copy_u_sum(self.graph, x)

    def weighted(self, x: Tensor, w: Tensor) -> Tensor:
        return ops.u_mul_e_sum(self.graph, x, w.unsqueeze(-1))

    def max(self, x: Tensor) -> Tensor:
        return self._zero_where_isolated(ops.copy_u_max(self.graph, x))

    def dot(self, x: Tensor, y: Tensor) -> Tensor:
        return ops.u_dot_v(self.graph, x, y).squeeze(-1)

    def gat(self, z: Tensor, el: Tensor, er: Tensor) -> Tensor:
        return self._attend(F.leaky_relu(ops.u_add_v(self.graph, el, er), 0.2).unsqueeze(-1), z)

    def gatv2(self, a: Tensor, b: Tensor, att: Tensor) -> Tensor:
        return self._attend((att * F.leaky_relu(ops.u_add_v(self.graph, a, b), 0.2)).sum(-1, keepdim=True), a)

    def transformer(self, q: Tensor, k: Tensor, val: Tensor) -> Tensor:
        return self._attend(ops.u_dot_v(self.graph, k, q) / math.sqrt(q.shape[-1]), val)

    def gated(self, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
        return ops.u_mul_e_sum(self.graph, x, ops.u_add_v(self.graph, b, a).sigmoid_())

    def pna(self, x: Tensor) -> Tensor:
        mean = self.sum(x) / self.degree
        std = ((self.sum(x * x) / self.degree - mean * mean).relu() + 1e-5).sqrt()
        return torch.cat(
            [mean, self.max(x), self._zero_where_isolated(ops.copy_u_min(self.graph, x)), std], dim=1
        )

    def edgeconv(self, x: Tensor, w: Tensor) -> Tensor:
        # With the weights split, and the maximum taken before the rising ReLU, no edge tensor is left.
        top, bottom = w.chunk(2)
        strongest = ops.copy_u_max(self.graph, x @ bottom)
        return self._zero_where_isolated(torch.addmm(strongest, x, top - bottom)).relu_()

    def _attend(self, scores: Tensor, values: Tensor) -> Tensor:
        return ops.u_mul_e_sum(self.graph, values, ops.edge_softmax(self.graph, scores))

    def _zero_where_isolated(self, extremes: Tensor) -> Tensor:
        # DGL leaves an infinity there, and would send that row's gradient to vertex 0.
        return extremes.index_fill_(0, self.isolated, 0) if len(self.isolated) else extremes


def prepare(case: Case) -> Prepared:
    dgl.utils.set_num_threads(torch.get_num_threads())
    order = case.edge_index[1].argsort(stable=True)
    graph = dgl.graph(tuple(case.edge_index[:, order].int()), num_nodes=case.num_vertices)
    graph.create_formats_()
    return Prepared(getattr(Workloads(graph), case.workload), order)
