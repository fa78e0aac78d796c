"""SAGPooling against PyG's."""

import pytest
import torch
import torch_geometric.nn as gnn
from torch.testing import assert_close

import vicinal as vc
from tests.nn.parity import build, compare, rows
from tests.test_batches import each_batch, random_graphs

WIDTH = 4
BATCH = vc.batch(random_graphs([0, 7, 1, 0, 10, 0]))
N, E = BATCH.num_dst, BATCH.num_edges
OPTIONS = [
    {},
    {"ratio": 0.3, "multiplier": 2.5, "nonlinearity": "sigmoid", "aggr": "mean"},
    {"ratio": 3, "nonlinearity": torch.sin},
    {"ratio": 1.0, "nonlinearity": "prelu"},
    {"min_score": 0.1},
    {"min_score": 0.9},
]


@pytest.mark.parametrize("options", OPTIONS, ids="-".join)
def test_it_keeps_what_pyg_does(options):
    layers = build("SAGPooling", WIDTH, **options)
    compare(layers, rows(N, WIDTH), BATCH.edge_index, rows(E, 2, 3), BATCH.batch)
    compare(layers, rows(N, WIDTH), BATCH.edge_index)
    order = torch.randperm(N)
    compare(layers, rows(N, WIDTH), order.argsort()[BATCH.edge_index], batch=BATCH.batch[order])


def test_another_gnn_on_other_features():
    torch.manual_seed(0)
    ours, theirs = (library.SAGPooling(1, GNN=library.GCNConv).double() for library in (vc.nn, gnn))
    ours.load_state_dict(theirs.state_dict())
    compare((ours, theirs), rows(N, WIDTH), BATCH.edge_index, batch=BATCH.batch, attn=rows(N))


@each_batch
@pytest.mark.parametrize("options", [{}, {"min_score": 0.1}], ids=str)
def test_a_graph_comes_back_as_it_was_given(sizes, options):
    layer, batch = vc.nn.SAGPooling(WIDTH, **options).double(), vc.batch(random_graphs(sizes))
    x = rows(sum(sizes), WIDTH)
    expected = layer(x, batch.edge_index, batch=batch.batch)
    plain = vc.Graph(batch.edge_index, sum(sizes))
    for g, owners in (plain, batch.batch), (batch, batch.batch), (batch, None):
        out, pooled, *rest = layer(x, g, batch=owners)
        assert (type(pooled), pooled.num_vertices) == (type(g), len(out))
        assert_close((out, pooled.edge_index, *rest), expected)
    assert_close((pooled.batch, pooled.num_graphs), (expected[3], len(sizes)))


X = torch.ones(N, WIDTH)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vc.nn.SAGPooling(WIDTH, 1.5), ValueError, "ratio must"),
        (lambda: vc.nn.SAGPooling(WIDTH, 0), ValueError, "ratio must"),
        (lambda: vc.nn.SAGPooling(WIDTH, None), ValueError, "ratio must"),
        (lambda: vc.nn.SAGPooling(WIDTH, 0.3, min_score=0.1), ValueError, "takes the place of ratio"),
        (lambda: vc.nn.SAGPooling(WIDTH, nonlinearity="tahn"), ValueError, "nonlinearity .* 'tahn'"),
        (lambda: vc.nn.SAGPooling(WIDTH, heads=2), TypeError, "heads"),
        (lambda: vc.nn.SAGPooling(WIDTH, GNN=vc.nn.GATConv, heads=2)(X, BATCH), ValueError, "one number"),
        (lambda: vc.nn.SAGPooling(5)(X, BATCH), ValueError, "x has a feature width of 4"),
        (lambda: vc.nn.SAGPooling(WIDTH)(X, BATCH, attn=X[:, 0]), ValueError, "attn has a feature width"),
        (lambda: vc.nn.SAGPooling(WIDTH)(X, BATCH, X), ValueError, "edge_attr must have a row"),
        (lambda: vc.nn.SAGPooling(WIDTH)(X, BATCH, batch=BATCH.batch * 0), ValueError, "in other graphs"),
    ],
)
def test_a_mistake_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
