"""Graph network layers, each a kernel plus `torch.nn`."""

from vicinal.nn.aggregations import AttentionalAggregation, Set2Set, SortAggregation
from vicinal.nn.agnn import AGNNConv
from vicinal.nn.appnp import APPNP
from vicinal.nn.astgcn import ASTGCN
from vicinal.nn.cf_conv import CFConv
from vicinal.nn.edge_conv import EdgeConv
from vicinal.nn.egnn import EGNNConv
from vicinal.nn.gat import GATConv, GATv2Conv
from vicinal.nn.gated_graph import GatedGraphConv
from vicinal.nn.gcn import GCN2Conv, GCNConv
from vicinal.nn.gen import GENConv
from vicinal.nn.gin import GINConv, GINEConv
from vicinal.nn.gmm import GMMConv
from vicinal.nn.hetero import HeteroConv
from vicinal.nn.hgt import HGTConv
from vicinal.nn.nn_conv import NNConv
from vicinal.nn.pna import PNAConv
from vicinal.nn.polynomial import ChebConv, TAGConv
from vicinal.nn.pooling import SAGPooling
from vicinal.nn.readouts import (
    global_add_pool,
    global_broadcast,
    global_max_pool,
    global_mean_pool,
    global_softmax,
    global_top_k,
)
from vicinal.nn.res_gated import ResGatedGraphConv
from vicinal.nn.rgcn import RGCNConv
from vicinal.nn.sage import GraphConv, SAGEConv
from vicinal.nn.sg import SGConv
from vicinal.nn.st_conv import STConv
from vicinal.nn.transformer import TransformerConv

__all__ = [
    "APPNP",
    "ASTGCN",
    "AGNNConv",
    "AttentionalAggregation",
    "CFConv",
    "ChebConv",
    "EGNNConv",
    "EdgeConv",
    "GATConv",
    "GATv2Conv",
    "GCN2Conv",
    "GCNConv",
    "GENConv",
    "GINConv",
    "GINEConv",
    "GMMConv",
    "GatedGraphConv",
    "GraphConv",
    "HGTConv",
    "HeteroConv",
    "NNConv",
    "PNAConv",
    "RGCNConv",
    "ResGatedGraphConv",
    "SAGEConv",
    "SAGPooling",
    "SGConv",
    "STConv",
    "Set2Set",
    "SortAggregation",
    "TAGConv",
    "TransformerConv",
    "global_add_pool",
    "global_broadcast",
    "global_max_pool",
    "global_mean_pool",
    "global_softmax",
    "global_top_k",
]
