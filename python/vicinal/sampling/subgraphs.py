"""Whole neighbourhoods, cut out of a graph."""

from typing import NamedTuple

import numpy as np
import torch

from vicinal import _core
from vicinal._untraced import untraced
from vicinal.graph import ArrayLike, Graph, _as_count
from vicinal.sampling._arguments import as_vertices, check_graph, edges_on_cpu


class Subgraph(NamedTuple):
    graph: Graph
    #: The id of each of its vertices in the whole graph.
    vertex_ids: torch.Tensor
    #: The id of each of its edges in the whole graph.
    edge_ids: torch.Tensor
    #: Which of its vertices each seed is.
    seeds: torch.Tensor


@untraced
def k_hop_subgraph(graph: Graph, seeds: ArrayLike | int, hops: int) -> Subgraph:
    """The vertices with a path of at most `hops` edges to some seed, and all the edges between them.

    The seeds come first, ascending, and the other vertices follow by distance. Edges come by destination.
    """
    check_graph(graph, "k_hop_subgraph")
    distinct, positions = np.unique(as_vertices(seeds, "seeds", graph), return_inverse=True)
    handle, *ids = _core.k_hop_subgraph(
        edges_on_cpu(graph), distinct, _as_count(hops, "hops"), torch.get_num_threads()
    )
    tensors = (torch.from_numpy(each).to(graph.device) for each in (*ids, positions))
    return Subgraph(Graph._adopt(handle, is_bipartite=False).to(graph.device), *tensors)
