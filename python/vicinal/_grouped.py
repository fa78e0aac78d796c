"""Graphs around edges that the core has made itself, which need neither checking nor sorting."""

import torch

from vicinal import _core
from vicinal._compile.ticket import Ticket
from vicinal.graph import Graph


def adopt[G: Graph](kind: type[G], handle: _core.Graph, *, is_bipartite: bool) -> G:
    """An instance of `kind`, of which only the part that is a `Graph` is initialised."""
    graph = kind.__new__(kind)
    graph._handle, graph._is_bipartite, graph._device = handle, is_bipartite, torch.device("cpu")
    graph._num_src, graph._num_dst, graph._num_edges = handle.num_src, handle.num_dst, handle.num_edges
    graph._ticket = Ticket(handle, graph._num_dst, graph._num_src, graph._num_edges)
    return graph
