"""Samples of a graph: neighbourhoods for mini-batches, walks, subgraphs and missing edges.

Random ones follow `torch.manual_seed` or a `generator`, whatever the thread count or the graph's device.
"""

from vicinal.sampling.block import Block
from vicinal.sampling.negatives import negative_edges
from vicinal.sampling.neighbors import NeighborLoader, sample_neighbors
from vicinal.sampling.subgraphs import Subgraph, k_hop_subgraph
from vicinal.sampling.walks import random_walk

__all__ = [
    "Block",
    "NeighborLoader",
    "Subgraph",
    "k_hop_subgraph",
    "negative_edges",
    "random_walk",
    "sample_neighbors",
]
