"""Hooks and pruning on a layer's submodules either act as in PyG, or are refused by name."""

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch_geometric.nn.models import schnet

import vicinal as vc
from benchmarks import references
from tests.nn.parity import build, compare, edges, rows

X, ATTR, LOOP = rows(11, 4), rows(40, 2), ("a", "to", "a")
ON_EDGES, BY_TYPE = (X, edges(), ATTR), ({"a": X}, {LOOP: edges()})


def pruned(layers, *paths):
    """The parameters change after pruning, so a layer that does not call the module keeps the old ones."""
    for layer in layers:
        for path in paths:
            owner, _, name = path.rpartition(".")
            module = prune.l1_unstructured(layer.get_submodule(owner), name, 0.25)
            module.get_parameter(f"{name}_orig").data.mul_(-3)
    return layers


@pytest.mark.parametrize(
    ("name", "arguments", "inputs", "paths"),
    [
        ("GatedGraphConv", (5, 2), (X, edges()), "rnn.weight_hh"),
        ("HGTConv", (4, 4, (["a"], [LOOP]), 2), BY_TYPE, "kqv_lin.lins.a.weight k_rel.weight"),
        ("ResGatedGraphConv", (4, 5), (X, edges()), "lin_key.weight lin_skip.weight"),
        ("NNConv", (4, 5, nn.Linear(2, 20)), ON_EDGES, "lin.weight"),
        ("GMMConv", (4, 5, 2, 3), ON_EDGES, "root.weight"),
        ("SAGPooling", (4,), (X, edges()), "select.weight"),
        ("Set2Set", (4, 2), (X, torch.arange(11) // 4), "lstm.weight_ih_l0"),
    ],
)
def test_pruning_acts_as_in_pyg(name, arguments, inputs, paths):
    compare(pruned(build(name, *arguments), *paths.split()), *inputs)


def test_pruning_the_maps_of_gen():
    layers = build("GENConv", 4, 5, edge_dim=2, msg_norm=True)
    compare(pruned(layers, "lin_src.weight", "lin_edge.weight", "lin_dst.weight"), *ON_EDGES)


@pytest.mark.parametrize(
    ("kind", "arguments", "inputs", "paths"),
    [
        (
            schnet.CFConv,
            (4, 5, 6, nn.Linear(2, 6), 5.0),
            (X, edges(), rows(40), ATTR),
            "lin1.weight lin2.weight",
        ),
        (
            references.STConv,
            (11, 2, 4, 3, 2, 2),
            (rows(2, 4, 11, 2), edges()),
            "_temporal_conv2.conv_2.weight",
        ),
        (
            references.ASTGCN,
            (1, 2, 2, 3, 5, 1, 3, 4, 11),
            (rows(2, 11, 2, 4), edges()),
            "_final_conv.weight _blocklist.0._time_convolution.weight",
        ),
    ],
)
def test_pruning_acts_as_in_plain_pytorch(kind, arguments, inputs, paths):
    ours, plain = getattr(vc.nn, kind.__name__)(*arguments).double(), kind(*arguments).double()
    plain.load_state_dict(ours.state_dict())
    compare(pruned((ours, plain), *paths.split()), *inputs)


@pytest.mark.parametrize(
    ("make", "inputs", "name"),
    [
        (lambda: vc.nn.ResGatedGraphConv(4, 5, edge_dim=2), ON_EDGES, "lin_value"),
        (lambda: vc.nn.GENConv(4, 4, ["sum", "max"]), (X, edges()), "lin_aggr_out"),
        (lambda: vc.nn.PNAConv(4, 4, ["sum"], ["linear"], torch.ones(3)), (X, edges()), "pre_nns.0.0"),
        (lambda: vc.nn.EGNNConv(4, 4), (X, edges(), rows(11, 3)), "pos_mlp.2"),
        (lambda: vc.nn.HGTConv(4, 4, (["a"], [LOOP]), 2), BY_TYPE, "out_lin.lins.a"),
    ],
)
def test_hooks_inside_a_kernel_are_refused_by_name(make, inputs, name):
    (layer,) = pruned([make().double()], f"{name}.weight")
    with pytest.raises(ValueError, match=f"compiles {name} into a kernel"):
        layer(*inputs)
