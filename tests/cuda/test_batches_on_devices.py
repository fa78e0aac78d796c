"""Batches and pooling with tensors that are on a GPU, against the same on the CPU."""

import math
import pickle

import pytest
import torch

import vicinal as vc
from tests.cuda.test_devices import assert_matches
from tests.test_batches import random_graphs

pytestmark = pytest.mark.unrouted

GRAPHS = random_graphs([0, 5, 1, 7, 0])
BATCH = vc.batch(GRAPHS)
X = torch.randn(13, 4, generator=torch.Generator().manual_seed(0))


def describe(batch):
    return batch.edge_index, batch.batch, batch.ptr, batch.readout.edge_index


def test_a_batch_is_made_on_the_device_or_moves_there(gpu):
    moved = BATCH.to(gpu)
    for batch in [
        moved,
        vc.batch(graph.to(gpu) for graph in GRAPHS),
        vc.Batch(moved.edge_index, moved.batch, 5),
        moved.reverse().reverse(),
    ]:
        assert_matches(describe(batch), describe(BATCH), gpu)
    assert_matches(describe(pickle.loads(pickle.dumps(moved.to("cpu")))), describe(BATCH), "cpu")
    assert_matches([g.edge_index for g in vc.unbatch(moved)], [g.edge_index for g in GRAPHS], gpu)
    assert_matches(vc.unbatch(moved, X.to(gpu)), vc.unbatch(BATCH, X), gpu)


def test_mixed_devices_are_named(gpu):
    with pytest.raises(ValueError, match="graph 1 is on cuda:0, but graph 0 is on cpu"):
        vc.batch([GRAPHS[1], GRAPHS[1].to(gpu)])
    with pytest.raises(ValueError, match="edge_index is on cpu, but batch is on cuda:0"):
        vc.Batch(BATCH.edge_index, BATCH.batch.to(gpu))
    with pytest.raises(ValueError, match="scores are on cuda:0, but the batch is on cpu"):
        vc.nn.global_top_k(X[:, 0].to(gpu), BATCH, 1)


def test_a_changed_batch_vector_is_noticed(gpu):
    owners = BATCH.batch.to(gpu)
    for _ in range(2):
        expected = vc.nn.global_add_pool(X, owners.cpu())
        assert_matches([vc.nn.global_add_pool(X.to(gpu), owners)], [expected], gpu)
        owners[0] = 0


@pytest.mark.parametrize("limit", [{"k": 3}, {"ratio": 0.5}])
def test_top_k_orders_ties_and_nan_as_on_the_cpu(gpu, limit):
    score = torch.tensor([1, 0.0, math.nan, -0.0, 1, 2, -math.inf, 0, math.inf, 1, 1, -1])
    owners = torch.tensor([3, 0, 3, 0, 3, 1, 0, 0, 3, 3, 3, 0])
    found = vc.nn.global_top_k(score.to(gpu), owners.to(gpu), **limit)
    assert_matches([found], [vc.nn.global_top_k(score, owners, **limit)], gpu)


def test_sort_aggregation(gpu):
    layer = vc.nn.SortAggregation(3)
    assert_matches([layer(X.to(gpu), BATCH.to(gpu))], [layer(X, BATCH)], gpu)


def test_sag_pooling(gpu):
    torch.manual_seed(0)
    layer = vc.nn.SAGPooling(4)
    out, pooled, _, *rest = layer(X, BATCH)
    parameters = {name: p.detach().to(gpu) for name, p in layer.named_parameters()}
    found, moved, _, *others = torch.func.functional_call(layer, parameters, (X.to(gpu), BATCH.to(gpu)))
    assert_matches([found, *describe(moved), *others], [out, *describe(pooled), *rest], gpu)
