"""Vertices and edges as Python objects, which index tensors as integers do."""

import torch
from torch import Tensor

from vicinal import _host
from vicinal._interpreter.rehearsal import Rehearsal
from vicinal._interpreter.tensors import TensorRules
from vicinal._interpreter.values import PerEdge
from vicinal.graph import Graph

SOURCE, DESTINATION = 0, 1


class Topology:
    """A graph as lists. Index 0 stands for any vertex or edge in a rehearsal, even if the graph has none."""

    def __init__(self, graph: Graph, rules: TensorRules, rehearsal: Rehearsal) -> None:
        self.graph = graph
        self.rules = rules
        self.rehearsal = rehearsal
        self.endpoints: list[list[int]] = graph.edge_index.tolist()
        self.edges_at: list[dict[int, list[int]]] = [{}, {}]
        for vertices, edges_at in zip(self.endpoints, self.edges_at):
            for edge, vertex in enumerate(vertices):
                edges_at.setdefault(vertex, []).append(edge)


class Handle:
    def __init__(self, topology: Topology, index: int, role: str, count: int) -> None:
        self._topology = topology
        self._index = index
        self._role = role
        self._count = count

    @property
    def id(self) -> Tensor:
        return self._counted(self._index)

    def check_rows(self, tensor: Tensor, name: str) -> None:
        if len(tensor) != self._count:
            raise ValueError(
                f"`{name}` has {len(tensor)} rows, but needs one for each {self._role}, "
                f"and the graph has {self._count}"
            )

    def __index__(self) -> int:
        return self._index

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Handle):
            return NotImplemented
        return self._topology.rehearsal.decide(self._index == other._index)

    def __hash__(self) -> int:
        return self._index

    def __repr__(self) -> str:
        return f"<{self._role} {self._index}>"

    def _counted(self, number: int) -> Tensor:
        return self._topology.rules.counted(torch.tensor(number))


class Edge(Handle):
    def __init__(self, topology: Topology, index: int) -> None:
        super().__init__(topology, index, "edge", topology.graph.num_edges)

    @property
    def src(self) -> "Vertex":
        return self.endpoint(SOURCE)

    @property
    def dst(self) -> "Vertex":
        return self.endpoint(DESTINATION)

    def endpoint(self, side: int) -> "Vertex":
        vertices = self._topology.endpoints[side]
        return Vertex(self._topology, vertices[self._index] if vertices else 0, side)


class Vertex(Handle):
    def __init__(self, topology: Topology, index: int, side: int = DESTINATION) -> None:
        graph = topology.graph
        role = ("source vertex", "destination vertex")[side] if graph.is_bipartite else "vertex"
        super().__init__(topology, index, role, (graph.num_src, graph.num_dst)[side])
        self._side = side

    def check_rows(self, tensor: Tensor, name: str) -> None:
        is_destination = self._side == DESTINATION
        super().check_rows(
            _host.destination_rows(tensor, self._topology.graph) if is_destination else tensor, name
        )

    @property
    def in_edges(self) -> PerEdge:
        return self._edges(DESTINATION)

    @property
    def out_edges(self) -> PerEdge:
        return self._edges(SOURCE)

    @property
    def in_neighbors(self) -> PerEdge:
        return _endpoints(self.in_edges, SOURCE)

    @property
    def out_neighbors(self) -> PerEdge:
        return _endpoints(self.out_edges, DESTINATION)

    @property
    def in_degree(self) -> Tensor:
        return self._counted(len(self._edge_ids(DESTINATION)))

    @property
    def out_degree(self) -> Tensor:
        return self._counted(len(self._edge_ids(SOURCE)))

    def _edge_ids(self, side: int) -> list[int]:
        if self._topology.graph.is_bipartite and side != self._side:
            raise AttributeError(
                f"a {self._role} of a bipartite graph has no {('out', 'in')[side]}-edges; "
                "pass `graph.reverse()` to go the other way"
            )
        return self._topology.edges_at[side].get(self._index, [])

    def _edges(self, side: int) -> PerEdge:
        ids = self._edge_ids(side)
        return PerEdge([Edge(self._topology, each) for each in ids], ids, lambda: Edge(self._topology, 0))


def _endpoints(edges: PerEdge, side: int) -> PerEdge:
    return PerEdge([edge.endpoint(side) for edge in edges], edges.edges, lambda: edges.sample.endpoint(side))
