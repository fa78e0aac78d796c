"""How each convolution of `vc.nn` is built and called in the benchmark, for Vicinal and its peer alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn.models.schnet import ShiftedSoftplus

import vicinal as vc

HEADS = 8
EDGE_WIDTH = 16
RELATIONS = 16
# Traffic forecasting, where attention is dense: a sensor for each 12 vertices up to this many, an hour of
# readings every five minutes, and a small batch.
MOST_SENSORS, STEPS, SAMPLES = 883, 12, 4

_VERTEX_TYPES = ["even", "odd"]
_EDGE_TYPES = [(src, "to", dst) for src in _VERTEX_TYPES for dst in _VERTEX_TYPES]


class Inputs:
    """Makes the arguments of a call. Floating ones get gradients, except for the edges' data."""

    def __init__(self, graph: vc.Graph, width: int) -> None:
        self.graph, self.width = _by_destination(graph), width
        self.sensors = max(min(graph.num_dst // 12, MOST_SENSORS), 16)

    def rows(self, width: int | None = None) -> Tensor:
        return torch.randn(self.graph.num_dst, width or self.width, requires_grad=True)

    def edge_rows(self, width: int = EDGE_WIDTH) -> Tensor:
        return torch.rand(self.graph.num_edges, width)

    def plain(self) -> tuple[Any, ...]:
        return self.rows(), self.graph

    def with_edge_rows(self) -> tuple[Any, ...]:
        return self.rows(), self.graph, self.edge_rows()

    def with_relations(self) -> tuple[Any, ...]:
        return self.rows(), self.graph, torch.randint(RELATIONS, [self.graph.num_edges])

    def typed(self) -> tuple[Any, ...]:
        """The even and the odd vertices are two types, with four types of edge between them."""
        edges, counts = self.graph.edge_index, [(self.graph.num_dst + 1) // 2, self.graph.num_dst // 2]
        x_dict = {
            name: torch.randn(n, self.width, requires_grad=True) for name, n in zip(_VERTEX_TYPES, counts)
        }
        g_dict = {}
        for edge_type in _EDGE_TYPES:
            src, dst = _VERTEX_TYPES.index(edge_type[0]), _VERTEX_TYPES.index(edge_type[2])
            chosen = edges[:, (edges[0] % 2 == src) & (edges[1] % 2 == dst)] // 2
            g_dict[edge_type] = vc.Graph(chosen, counts[src] if src == dst else (counts[src], counts[dst]))
        return x_dict, g_dict

    def traffic(self, *shape: int) -> tuple[Any, ...]:
        roads = vc.Graph(torch.randint(self.sensors, [2, 4 * self.sensors]), self.sensors).to_undirected()
        return torch.randn(SAMPLES, *shape, requires_grad=True), _by_destination(roads)


def _by_destination(graph: vc.Graph) -> vc.Graph:
    edges = graph.edge_index
    return vc.Graph(edges[:, edges[1].argsort(stable=True)], graph.num_vertices)


@dataclass(frozen=True)
class LayerCase:
    layer: str  # the class's name
    variant: str
    build: Callable[[Any, Inputs], nn.Module]  # from the module that has the classes
    call: Callable[[Inputs], tuple[Any, ...]]

    @property
    def name(self) -> str:
        return f"{self.layer}, {self.variant}" if self.variant else self.layer


def _case(
    layer: str,
    arguments: Callable[[int], tuple[Any, ...]] = lambda w: (w, w),
    call: Callable[[Inputs], tuple[Any, ...]] = Inputs.plain,
    variant: str = "",
    **options: Any,
) -> LayerCase:
    """For a constructor whose arguments follow from the width."""
    return LayerCase(
        layer,
        variant,
        lambda library, inputs: getattr(library, layer)(*arguments(inputs.width), **options),
        call,
    )


def _mlp(in_width: int, width: int, out_width: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    return nn.Sequential(nn.Linear(in_width, width), activation(), nn.Linear(width, out_width))


def _dgcnn_block(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(2 * width, width, bias=False), nn.BatchNorm1d(width), nn.LeakyReLU(0.2))


def _pna(library: Any, inputs: Inputs) -> nn.Module:
    aggregators, scalers = ["mean", "min", "max", "std"], ["identity", "amplification", "attenuation"]
    return library.PNAConv(
        inputs.width, inputs.width, aggregators, scalers, inputs.graph.in_degree.bincount()
    )


def _hetero(library: Any, inputs: Inputs) -> nn.Module:
    return library.HeteroConv({each: library.SAGEConv(inputs.width, inputs.width) for each in _EDGE_TYPES})


def _heads(width: int) -> tuple[int, int, int]:
    return width, width // HEADS, HEADS


CASES = [
    _case("GCNConv"),
    _case("GCN2Conv", lambda w: (w, 0.1, 0.5, 2), lambda i: (i.rows(), i.rows(), i.graph)),
    _case("SAGEConv"),
    _case("GraphConv"),
    _case("GINConv", lambda w: (_mlp(w, w, w),)),
    _case("GINEConv", lambda w: (_mlp(w, w, w),), Inputs.with_edge_rows, edge_dim=EDGE_WIDTH),
    _case("GATConv", _heads),
    _case("GATv2Conv", _heads),
    _case("TransformerConv", _heads),
    _case("AGNNConv", lambda w: ()),
    _case("APPNP", lambda w: (10, 0.1)),
    _case("SGConv", K=2),
    _case("TAGConv"),
    _case("ChebConv", K=3),
    _case("GatedGraphConv", lambda w: (w, 2)),
    _case("ResGatedGraphConv"),
    _case("EdgeConv", lambda w: (_mlp(2 * w, w, w),)),
    _case("EdgeConv", lambda w: (_dgcnn_block(w),), variant="batch norm"),
    _case("EGNNConv", call=lambda i: (i.rows(), i.graph, i.rows(3))),
    _case("GMMConv", lambda w: (w, w, 2, 3), lambda i: (i.rows(), i.graph, i.edge_rows(2))),
    # PyG stores a matrix for each edge, and its gradient, so the full width would not fit in memory.
    _case(
        "NNConv",
        lambda w: (w // 2, w // 2, _mlp(EDGE_WIDTH, w // 2, (w // 2) ** 2)),
        lambda i: (i.rows(i.width // 2), i.graph, i.edge_rows()),
        variant="half as wide",
    ),
    _case(
        "CFConv",
        lambda w: (w, w, w, _mlp(50, w, w, ShiftedSoftplus), 1.0),
        lambda i: (i.rows(), i.graph, i.edge_rows(1).flatten(), i.edge_rows(50)),
    ),
    _case("GENConv", learn_t=True),
    LayerCase("PNAConv", "", _pna, Inputs.plain),
    _case("RGCNConv", lambda w: (w, w, RELATIONS), Inputs.with_relations),
    _case("RGCNConv", lambda w: (w, w, RELATIONS), Inputs.with_relations, "blocks", num_blocks=4),
    _case("HGTConv", lambda w: (w, w, (_VERTEX_TYPES, _EDGE_TYPES), HEADS // 2), Inputs.typed),
    LayerCase("HeteroConv", "of SAGEConv", _hetero, Inputs.typed),
    LayerCase(
        "STConv",
        "",
        lambda library, i: library.STConv(i.sensors, 2, i.width, i.width, kernel_size=3, K=3),
        lambda i: i.traffic(STEPS, i.sensors, 2),
    ),
    LayerCase(
        "ASTGCN",
        "",
        lambda library, i: library.ASTGCN(2, 2, 3, i.width, i.width, 1, STEPS, STEPS, i.sensors, "sym"),
        lambda i: i.traffic(i.sensors, 2, STEPS),
    ),
]
