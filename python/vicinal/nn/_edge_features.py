"""Checks edge features against the width that a layer was built for."""

from torch import Tensor

from vicinal.graph import Graph
from vicinal.nn._inputs import check_width, edge_rows


def edge_features(edge_attr: Tensor | None, graph: Graph, edge_dim: int | None) -> Tensor | None:
    """As `[E, edge_dim]`. They are given exactly if the layer has an `edge_dim`."""
    if edge_dim is None:
        if edge_attr is not None:
            raise ValueError("edge_attr is given, but the layer was built without edge_dim")
        return None
    if edge_attr is None:
        raise ValueError(f"edge_attr is missing, but the layer takes a width of {edge_dim} for each edge")
    edge_attr = edge_rows("edge_attr", edge_attr, graph)
    check_width("edge_attr", edge_attr, edge_dim)
    return edge_attr
