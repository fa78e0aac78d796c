"""The example layers in PyG: its own where it has them, and otherwise as their authors publish them.

Each has the example's parameters, in the same order.
"""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GENConv, MessagePassing, TransformerConv
from torch_geometric.nn.models.schnet import GaussianSmearing, InteractionBlock
from torch_geometric.utils import scatter

from benchmarks.layers import LAYERS
from benchmarks.records import Case
from docs.examples import schnet


class DeeperGCN(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.conv = GENConv(case.sizes.width, case.sizes.width, learn_t=True, num_layers=1)

    def forward(self, edge_index: Tensor, x: Tensor) -> Tensor:
        return self.conv(x, edge_index)


class GraphTransformer(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        width, heads, _ = case.sizes
        self.conv = TransformerConv(width, width // heads, heads, edge_dim=width, bias=False)

    def forward(self, edge_index: Tensor, x: Tensor, edge_attr: Tensor) -> Tensor:
        return self.conv(x, edge_index, edge_attr)


class NBFNet(MessagePassing):
    def __init__(self, case: Case) -> None:
        super().__init__(node_dim=0)

    def forward(
        self, edge_index: Tensor, h: Tensor, boundary: Tensor, relation: Tensor, edge_type: Tensor
    ) -> Tensor:
        return boundary + self.propagate(edge_index, h=h, relation=relation, edge_type=edge_type)

    def message(self, h_j: Tensor, relation: Tensor, edge_type: Tensor) -> Tensor:
        return h_j * relation.index_select(0, edge_type)


class _WithExampleWeights(MessagePassing):
    """Borrows the example's dense parts, which are plain PyTorch. Its kernel is never called."""

    def __init__(self, case: Case) -> None:
        super().__init__(node_dim=0)
        self.dense = LAYERS[case.workload].build(case.sizes)


class RGCN(_WithExampleWeights):
    """One product for each run of edges of one type, which is `RGCNConv`'s method when it has pyg-lib.

    Without that, `RGCNConv` multiplies every vertex by every matrix, and `FastRGCNConv` copies a matrix for
    each edge. Both are far slower.
    """

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.runs = edge_types(case).bincount(minlength=case.sizes.num_types).tolist()

    def forward(self, edge_index: Tensor, x: Tensor, edge_type: Tensor, count: Tensor) -> Tensor:
        return self.dense.root(x) + self.propagate(edge_index, x=x, count=count)

    def message(self, x_j: Tensor, count: Tensor) -> Tensor:
        runs = zip(x_j.split(self.runs), self.dense.weight.unbind())
        return torch.cat([rows @ weight for rows, weight in runs]) / count.unsqueeze(-1)


def edge_types(case: Case) -> Tensor:
    """R-GCN's, by which its edges are to be sorted."""
    return case.inputs[1].tensor


class GatedGCN(_WithExampleWeights):
    def forward(self, edge_index: Tensor, h: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        dense = self.dense
        scores = self.edge_updater(edge_index, a=dense.A(h), b=dense.B(h), c=dense.C(state))
        gates = scores.sigmoid()
        gathered = self.propagate(edge_index, value=dense.V(h), gates=gates)
        gathered = gathered / (scatter(gates, edge_index[1], dim_size=len(h)) + 1e-6)
        return h + dense.finish_vertex(dense.U(h) + gathered), state + dense.finish_edge(scores)

    def edge_update(self, a_i: Tensor, b_j: Tensor, c: Tensor) -> Tensor:
        return a_i + b_j + c

    def message(self, value_j: Tensor, gates: Tensor) -> Tensor:
        return gates * value_j


class MeshGraphNet(_WithExampleWeights):
    def forward(self, edge_index: Tensor, h: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        messages = self.edge_updater(edge_index, h=h, state=state)
        gathered = scatter(messages, edge_index[1], dim_size=len(h))
        return h + self.dense.vertex_mlp(torch.cat([h, gathered], dim=1)), state + messages

    def edge_update(self, h_i: Tensor, h_j: Tensor, state: Tensor) -> Tensor:
        return self.dense.edge_mlp(torch.cat([state, h_j, h_i], dim=1))


class EGNN(_WithExampleWeights):
    def forward(self, edge_index: Tensor, h: Tensor, pos: Tensor) -> tuple[Tensor, Tensor]:
        messages, shifts = self.edge_updater(edge_index, h=h, pos=pos)
        gathered = scatter(messages, edge_index[1], dim_size=len(h))
        shift = scatter(shifts, edge_index[1], dim_size=len(h), reduce="mean")
        return h + self.dense.phi_h(torch.cat([h, gathered], dim=1)), pos + shift

    def edge_update(self, h_i: Tensor, h_j: Tensor, pos_i: Tensor, pos_j: Tensor) -> tuple[Tensor, Tensor]:
        offsets = pos_i - pos_j
        messages = self.dense.phi_e(torch.cat([h_i, h_j, offsets.square().sum(1, keepdim=True)], dim=1))
        return messages, offsets * self.dense.phi_x(messages)


class SchNet(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        example, width = LAYERS[case.workload].build(case.sizes), case.sizes.width
        self.embedding = example.embedding
        self.expand = GaussianSmearing(0, schnet.CUTOFF, schnet.GAUSSIANS)
        self.interactions = nn.ModuleList(
            InteractionBlock(width, schnet.GAUSSIANS, width, schnet.CUTOFF) for _ in example.interactions
        )
        self.readout = example.readout

    def energy(self, pos: Tensor, edge_index: Tensor, species: Tensor) -> Tensor:
        distance = (pos.index_select(0, edge_index[0]) - pos.index_select(0, edge_index[1])).norm(dim=1)
        h, expanded = self.embedding(species), self.expand(distance)
        for interaction in self.interactions:
            h = h + interaction(h, edge_index, distance, expanded)
        return self.readout(h).sum()

    def forward(self, edge_index: Tensor, species: Tensor, pos: Tensor) -> Tensor:
        # `torch.compile` refuses a second backward pass, but can trace this form of the first.
        return -torch.func.grad(self.energy)(pos, edge_index, species)


MODULES = {
    "deepergcn": DeeperGCN,
    "nbfnet": NBFNet,
    "graph_transformer": GraphTransformer,
    "rgcn": RGCN,
    "gatedgcn": GatedGCN,
    "meshgraphnet": MeshGraphNet,
    "egnn": EGNN,
    "schnet": SchNet,
}
