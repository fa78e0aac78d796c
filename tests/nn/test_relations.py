"""The layers for graphs with types: RGCNConv, HGTConv and HeteroConv."""

import pytest
import torch
import torch_geometric.nn as gnn

import vicinal as vc
from tests.nn.parity import build, compare, edges, rows


def edge_types(count=40):
    """Of four relations, the last has no edges."""
    return torch.randint(3, (count,), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_bases": 2, "aggr": "add", "bias": False},
        {"num_blocks": 2, "root_weight": False},
        {"aggr": "max"},
    ],
    ids=str,
)
def test_rgcn(options):
    compare(build("RGCNConv", 4, 6, 4, **options), rows(11, 4), edges(), edge_types())


def test_rgcn_on_a_bipartite_graph():
    graph = vc.Graph(edges(11, 7), (11, 7))
    compare(build("RGCNConv", (4, 3), 6, 4), (rows(11, 4), rows(7, 3)), graph, edge_types().int())


def test_rgcn_needs_the_destinations_features_only_for_its_root():
    x, graph = rows(11, 4), vc.Graph(edges(11, 7), (11, 7))
    layer = vc.nn.RGCNConv(4, 6, 4, root_weight=False).double()
    torch.testing.assert_close(
        layer((x, None), graph, edge_types()), layer((x, rows(7, 4)), graph, edge_types())
    )
    with pytest.raises(ValueError, match="needs the destinations' features"):
        vc.nn.RGCNConv(4, 6, 4).double()((x, None), graph, edge_types())


@pytest.mark.parametrize("num_bases", [None, 2])
def test_rgcn_without_features(num_bases):
    layers = build("RGCNConv", 11, 6, 4, num_bases=num_bases)
    compare(layers, None, edges(), edge_types())
    compare(layers, torch.tensor([3, 3, 10, 0, 1, 2, 4, 5, 9, 8, 7]), edges(), edge_types())


def test_rgcn_follows_types_that_change_in_place():
    layers, graph, types = build("RGCNConv", 4, 6, 4), vc.Graph(edges(), 11), edge_types()
    compare(layers, rows(11, 4), graph, types)
    types.numpy()[1] = 3
    compare(layers, rows(11, 4), graph, types)


def test_rgcn_without_edges():
    compare(build("RGCNConv", 4, 6, 4), rows(11, 4), edges()[:, :0], edge_types(0))


@pytest.mark.parametrize(
    ("options", "x", "types", "error", "message"),
    [
        ({}, torch.ones(11, 5), edge_types(), ValueError, "width of 5, but the layer takes 4"),
        ({}, torch.ones(11, 4), edge_types() + 2, IndexError, "edge_type holds 4.*num_relations=4"),
        ({}, torch.ones(11, 4), edge_types() - 1, IndexError, "edge_type holds -1"),
        ({}, torch.ones(11, 4), edge_types(39), ValueError, r"edge_type must have shape \[40\]"),
        ({}, torch.ones(11, 4), edge_types().float(), TypeError, "edge_type must be a tensor of integers"),
        ({}, torch.arange(11), edge_types(), IndexError, "x holds 4.*in_channels=4"),
        ({"num_blocks": 2}, torch.arange(11) % 4, edge_types(), ValueError, "num_blocks needs floating"),
        ({"num_blocks": 3}, None, None, ValueError, "num_blocks=3 must divide"),
        ({"num_blocks": 2, "num_bases": 2}, None, None, ValueError, "num_bases or num_blocks"),
    ],
)
def test_rgcn_names_what_is_wrong(options, x, types, error, message):
    with pytest.raises(error, match=message):
        vc.nn.RGCNConv(4, 6, 4, **options)(x, edges(), types)


WRITES, CITES, READS = (
    ("author", "writes", "paper"),
    ("paper", "cites", "paper"),
    ("paper", "read.by", "author"),
)
METADATA = ["author", "paper"], [WRITES, CITES, READS]


def features(author_width=4):
    return {"author": rows(7, author_width), "paper": rows(11, 4)}


def graphs():
    # Some papers have edges of only one type, and the last has none.
    return {WRITES: vc.Graph(edges(7, 11, 9, seed=1), (7, 11)), CITES: edges(), READS: edges(11, 7, seed=2)}


def test_hgt():
    ours, theirs = build("HGTConv", {"author": 3, "paper": 4}, 4, METADATA, heads=2)
    x = features(3)
    compare((ours, theirs), x, graphs())
    # PyG itself is right only if the graphs are in the order of the metadata.
    torch.testing.assert_close(ours(x, dict(reversed(graphs().items()))), ours(x, graphs()))


def test_hgt_with_a_destination_type_that_gets_no_graph():
    layers = build("HGTConv", {"author": 3, "paper": 4}, 4, METADATA, heads=2)
    compare(layers, features(3), {READS: graphs()[READS]})


def test_hgt_finds_widths_of_minus_one():
    layer = vc.nn.HGTConv(-1, 4, METADATA, heads=2).double()
    assert layer(features(3), graphs())["author"].shape == (7, 4)
    assert layer.state_dict()["kqv_lin.lins.author.weight"].shape == (12, 3)


@pytest.mark.parametrize(
    ("x_dict", "g_dict", "message"),
    [
        (features(5), graphs(), r"x_dict\['author'\] has a feature width of 5"),
        (features() | {"venue": rows(2, 4)}, graphs(), "vertex type 'venue'"),
        (features(), {("paper", "likes", "paper"): edges()}, "likes.*not in the layer's metadata"),
        ({"paper": rows(11, 4)}, {READS: edges(11, 7)}, "both ends of"),
    ],
)
def test_hgt_names_what_is_wrong(x_dict, g_dict, message):
    with pytest.raises(ValueError, match=message):
        vc.nn.HGTConv(4, 4, METADATA).double()(x_dict, g_dict)


@pytest.mark.parametrize("aggr", ["sum", "mean", "min", "max", "cat", None])
def test_hetero(aggr):
    def make(library):
        convs = {
            WRITES: library.ResGatedGraphConv((3, 4), 5),
            CITES: library.GMMConv(4, 5, dim=2, kernel_size=3),
            READS: library.ResGatedGraphConv((4, 3), 5),
        }
        return library.HeteroConv(convs, aggr).double()

    ours, theirs = make(vc.nn), make(gnn)
    ours.load_state_dict(theirs.state_dict())
    coordinates = {CITES: rows(40, 2) / 4}
    compare((ours, theirs), features(3), graphs(), edge_attr_dict=coordinates)
    compare((ours, theirs), features(3), {CITES: edges(), READS: edges(11, 7)}, coordinates)
    assert isinstance(ours.convs[CITES], vc.nn.GMMConv)


def test_hetero_names_what_is_wrong():
    conv = vc.nn.ResGatedGraphConv(4, 4)
    with pytest.raises(ValueError, match="aggr='lstm'"):
        vc.nn.HeteroConv({CITES: conv}, "lstm")
    with pytest.raises(ValueError, match="'edge_attr' does not"):
        vc.nn.HeteroConv({CITES: conv})(features(), graphs(), edge_attr={})
    with pytest.raises(ValueError, match="no features for 'paper'"):
        vc.nn.HeteroConv({CITES: conv})({}, graphs())
    with pytest.raises(ValueError, match=r"'cite'.*none of the layer's edge types"):
        vc.nn.HeteroConv({CITES: conv})(features(), {("paper", "cite", "paper"): edges()})
    conv.add_self_loops = True
    with pytest.raises(ValueError, match="add_self_loops=False"):
        vc.nn.HeteroConv({WRITES: conv})
