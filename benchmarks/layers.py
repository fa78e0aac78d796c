"""The layers of docs/examples as workloads, with the tensors that they take and the graphs that they need."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.graphs import Dataset
from benchmarks.records import Operand, Sizes
from docs.examples import deepergcn, egnn, gatedgcn, graph_transformer, meshgraphnet, nbfnet, rgcn, schnet

QUERIES = 4  # NBFNet's batch
INTERACTIONS = 1  # SchNet's depth, so that it too is one layer

# In place of ReLU after a matrix product. Rounding decides on which side of ReLU's kink a value falls, so
# two correct libraries would not agree on the gradients.
ACTIVATION = nn.SiLU


class Operands:
    """Makes the tensors of one case. Each method is one kind."""

    def __init__(self, dataset: Dataset, sizes: Sizes, generator: torch.Generator) -> None:
        self._graph, self._arrays = dataset.graph, dataset.arrays
        self._sizes, self._generator = sizes, generator

    def rows(self) -> Operand:
        return Operand(self._random(self._graph.num_dst, self._sizes.width))

    def edge_rows(self) -> Operand:
        return Operand(self._random(self._graph.num_edges, self._sizes.width), per_edge=True)

    def vectors(self) -> Operand:
        return Operand(self._random(self._graph.num_dst, 3))

    def query_rows(self) -> Operand:
        return Operand(self._random(self._graph.num_dst, QUERIES, self._sizes.width))

    def query_relations(self) -> Operand:
        return Operand(self._random(self._sizes.num_types, QUERIES, self._sizes.width))

    def edge_types(self) -> Operand:
        return Operand(self._arrays["edge_type"].long(), per_edge=True)

    def edges_alike(self) -> Operand:
        return Operand(rgcn.count_alike(self._graph, self._arrays["edge_type"]), per_edge=True)

    def species(self) -> Operand:
        return Operand(self._arrays["x"].argmax(1))

    def positions(self) -> Operand:
        return Operand(self._arrays["pos"])

    def _random(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, requires_grad=True)


Kind = Callable[[Operands], Operand]


@dataclass(frozen=True)
class Layer:
    name: str
    build: Callable[[Sizes], Callable[..., Any]]  # a module or a kernel, called with (graph, *inputs)
    inputs: tuple[Kind, ...]
    outputs: tuple[Kind, ...]
    multiplies_per_edge: bool  # by a matrix, in a way that no algebra moves to the vertices
    graph: str | None = None  # the data set that it needs, if not any graph will do


_ROWS_AND_EDGES = (Operands.rows, Operands.edge_rows)
_ROWS_AND_VECTORS = (Operands.rows, Operands.vectors)

# EdgeConv is one of `WORKLOADS`.
LAYERS = {
    layer.name: layer
    for layer in [
        Layer(
            "deepergcn",
            lambda sizes: deepergcn.DeeperGCN(sizes.width),
            inputs=(Operands.rows,),
            outputs=(Operands.rows,),
            multiplies_per_edge=False,
        ),
        Layer(
            "nbfnet",
            lambda _: nbfnet.bellman_ford_step,
            inputs=(Operands.query_rows, Operands.query_rows, Operands.query_relations, Operands.edge_types),
            outputs=(Operands.query_rows,),
            multiplies_per_edge=False,
            graph="fb15k237",
        ),
        Layer(
            "graph_transformer",
            lambda sizes: graph_transformer.GraphTransformer(sizes.width, sizes.heads),
            inputs=_ROWS_AND_EDGES,
            outputs=(Operands.rows,),
            multiplies_per_edge=True,
        ),
        Layer(
            "rgcn",
            lambda sizes: rgcn.RGCN(sizes.width, sizes.num_types),
            inputs=(Operands.rows, Operands.edge_types, Operands.edges_alike),
            outputs=(Operands.rows,),
            multiplies_per_edge=True,
            graph="fb15k237",
        ),
        Layer(
            "gatedgcn",
            lambda sizes: gatedgcn.GatedGCN(sizes.width, ACTIVATION),
            inputs=_ROWS_AND_EDGES,
            outputs=_ROWS_AND_EDGES,
            multiplies_per_edge=True,
        ),
        Layer(
            "meshgraphnet",
            lambda sizes: meshgraphnet.MeshGraphNetBlock(sizes.width, ACTIVATION),
            inputs=_ROWS_AND_EDGES,
            outputs=_ROWS_AND_EDGES,
            multiplies_per_edge=True,
        ),
        Layer(
            "egnn",
            lambda sizes: egnn.EGNN(sizes.width),
            inputs=_ROWS_AND_VECTORS,
            outputs=_ROWS_AND_VECTORS,
            multiplies_per_edge=True,
        ),
        # Its output is the forces, so training it takes second derivatives.
        Layer(
            "schnet",
            lambda sizes: schnet.SchNet(sizes.num_types, sizes.width, INTERACTIONS),
            inputs=(Operands.species, Operands.positions),
            outputs=(Operands.vectors,),
            multiplies_per_edge=True,
            graph="cox2-pairs",
        ),
    ]
}
