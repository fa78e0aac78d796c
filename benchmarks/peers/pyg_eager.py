"""PyTorch Geometric's message passing, on edges sorted by destination so that its scatters stay in cache."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax

from benchmarks.peers import Prepared, pyg_layers
from benchmarks.records import Case


class Aggregate(MessagePassing):
    def forward(self, edge_index: Tensor, x: Tensor) -> Tensor:
        return self.propagate(edge_index, x=x)


class Weighted(MessagePassing):
    def forward(self, edge_index: Tensor, x: Tensor, w: Tensor) -> Tensor:
        return self.propagate(edge_index, x=x, w=w)

    def message(self, x_j: Tensor, w: Tensor) -> Tensor:
        return w.unsqueeze(-1) * x_j


class Dot(MessagePassing):
    def forward(self, edge_index: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return self.edge_updater(edge_index, x=x, y=y)

    def edge_update(self, x_j: Tensor, y_i: Tensor) -> Tensor:
        return (x_j * y_i).sum(-1)


def _attend(scores: Tensor, values: Tensor, index: Tensor, num_vertices: int) -> Tensor:
    return softmax(scores, index, num_nodes=num_vertices).unsqueeze(-1) * values


class GAT(MessagePassing):
    def forward(self, edge_index: Tensor, z: Tensor, el: Tensor, er: Tensor) -> Tensor:
        return self.propagate(edge_index, z=z, el=el, er=er)

    def message(self, z_j: Tensor, el_j: Tensor, er_i: Tensor, index: Tensor, size_i: int) -> Tensor:
        return _attend(F.leaky_relu(el_j + er_i, 0.2), z_j, index, size_i)


class GATv2(MessagePassing):
    def forward(self, edge_index: Tensor, a: Tensor, b: Tensor, att: Tensor) -> Tensor:
        return self.propagate(edge_index, a=a, b=b, att=att)

    def message(self, a_j: Tensor, b_i: Tensor, att: Tensor, index: Tensor, size_i: int) -> Tensor:
        return _attend((att * F.leaky_relu(a_j + b_i, 0.2)).sum(-1), a_j, index, size_i)


class Transformer(MessagePassing):
    def forward(self, edge_index: Tensor, q: Tensor, k: Tensor, val: Tensor) -> Tensor:
        return self.propagate(edge_index, q=q, k=k, val=val)

    def message(self, q_i: Tensor, k_j: Tensor, val_j: Tensor, index: Tensor, size_i: int) -> Tensor:
        return _attend((q_i * k_j).sum(-1) / math.sqrt(q_i.shape[-1]), val_j, index, size_i)


class Gated(MessagePassing):
    def forward(self, edge_index: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
        return self.propagate(edge_index, a=a, b=b, x=x)

    def message(self, a_i: Tensor, b_j: Tensor, x_j: Tensor) -> Tensor:
        return torch.sigmoid(a_i + b_j) * x_j


class PNA(Aggregate):
    def update(self, aggregated: Tensor) -> Tensor:
        # PyG's own "std" clamps the variance, where the workload adds to it.
        *others, variance = aggregated.chunk(4, dim=1)
        return torch.cat([*others, (variance.relu() + 1e-5).sqrt()], dim=1)


class EdgeConv(MessagePassing):
    """The message of PyG's own `EdgeConv`, with the weights as an input."""

    def forward(self, edge_index: Tensor, x: Tensor, w: Tensor) -> Tensor:
        return self.propagate(edge_index, x=x, w=w)

    def message(self, x_i: Tensor, x_j: Tensor, w: Tensor) -> Tensor:
        return (torch.cat([x_i, x_j - x_i], dim=1) @ w).relu_()


_WORKLOADS = {
    "sum": Aggregate,
    "weighted": Weighted,
    "max": partial(Aggregate, aggr="max"),
    "dot": Dot,
    "gat": GAT,
    "gatv2": GATv2,
    "transformer": Transformer,
    "gated": Gated,
    "pna": partial(PNA, aggr=["mean", "max", "min", "var"]),
    "edgeconv": partial(EdgeConv, aggr="max"),
}


def prepare(case: Case) -> Prepared:
    order = case.edge_index[1].argsort(stable=True)
    if case.workload in _WORKLOADS:
        module = _WORKLOADS[case.workload](node_dim=0)
    else:
        module = pyg_layers.MODULES[case.workload](case)
    if isinstance(module, pyg_layers.RGCN):
        order = order[pyg_layers.edge_types(case)[order].argsort(stable=True)]
    module.to(case.edge_index.device)
    return Prepared(
        partial(module, case.edge_index[:, order]), order, list(module.parameters()), needs_building=False
    )
