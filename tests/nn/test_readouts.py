"""The functions and modules over each graph of a batch, against PyG's."""

import math

import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn.pool.select.topk import topk
from torch_geometric.utils import softmax

import vicinal as vc
from tests.nn.parity import build, compare, rows
from tests.test_batches import SIZES, each_batch, random_graphs
from vicinal.nn import readouts

POOLS = ["global_add_pool", "global_mean_pool", "global_max_pool"]
BATCH = vc.batch(random_graphs([0, 5, 1, 0, 7, 0]))
SHUFFLED = torch.tensor([4, 1, 4, 2, 1, 1, 4, 4, 1, 4, 4, 1, 4])
N, WIDTH = 13, 4


class Call(nn.Module):
    """Gives `compare` a function or a layer with all but its first argument filled in."""

    def __init__(self, function, *args, **kwargs):
        super().__init__()
        self.function, self.args, self.kwargs = function, args, kwargs

    def forward(self, x):
        return self.function(x, *self.args, **self.kwargs)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=["small", "large"])
def at_any_size(request, monkeypatch):
    """Small sums on the CPU are PyTorch's, and large ones kernels."""
    if request.param == "large":
        monkeypatch.setattr(readouts, "_SMALL", -1)


@pytest.mark.usefixtures("at_any_size")
@each_batch
@pytest.mark.parametrize("name", POOLS)
def test_a_pool_of_a_batch(name, sizes):
    batch = vc.batch(random_graphs(sizes))
    layers = Call(getattr(vc.nn, name), batch), Call(getattr(gnn, name), batch.batch, len(sizes))
    compare(layers, rows(sum(sizes), WIDTH))


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize("shape", [(N,), (N, WIDTH), (2, N, WIDTH)])
@pytest.mark.parametrize("groups", [(SHUFFLED,), (SHUFFLED, 7), (None,)], ids=["unsorted", "size", "one"])
def test_a_pool_of_a_vector(name, shape, groups):
    compare([Call(getattr(library, name), *groups) for library in (vc.nn, gnn)], rows(*shape))


def test_a_vector_may_have_any_form_and_may_change():
    x, owners = rows(N, WIDTH), SHUFFLED.clone()
    for form in owners.int(), owners.numpy(), owners.tolist(), owners.repeat_interleave(2)[::2], owners:
        assert_close(vc.nn.global_add_pool(x, form), gnn.global_add_pool(x, owners))
    owners.numpy()[0] = 0
    assert_close(vc.nn.global_add_pool(x, owners), gnn.global_add_pool(x, owners))


def test_a_batch_made_for_inference_may_be_trained_with():
    with torch.inference_mode():
        batch = vc.batch(random_graphs([2, 3]))
    x = torch.ones(5, WIDTH, requires_grad=True)
    vc.nn.global_broadcast(vc.nn.global_add_pool(x, batch), batch).sum().backward()
    assert x.grad[:, 0].tolist() == [2, 2, 3, 3, 3]


def test_the_mean_of_integers_is_a_float():
    for batch in None, [0, 0]:
        assert_close(vc.nn.global_mean_pool(torch.tensor([1, 2]), batch), torch.tensor([1.5]))


def test_dim_chooses_the_vertices_axis():
    x = rows(N, 2, WIDTH)
    expected = gnn.global_add_pool(x.flatten(1), SHUFFLED).view(-1, 2, WIDTH)
    assert_close(vc.nn.global_add_pool(x, SHUFFLED, dim=0), expected)


@pytest.mark.parametrize("name", POOLS)
def test_a_single_empty_graph_gives_zeros(name):
    assert_close(getattr(vc.nn, name)(rows(0, WIDTH), None), torch.zeros(1, WIDTH, dtype=torch.float64))


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize(("ours", "theirs"), [(BATCH, BATCH.batch), (SHUFFLED, SHUFFLED)])
def test_softmax_and_broadcast(ours, theirs):
    compare([Call(vc.nn.global_softmax, ours), Call(softmax, theirs)], 100 * rows(N, WIDTH))
    compare([Call(vc.nn.global_broadcast, ours), Call(lambda y: y[theirs])], rows(6, WIDTH))


@pytest.mark.parametrize("threads", [1, 2], indirect=True)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_top_k_chooses_what_pyg_does(threads, dtype):
    owners, score = torch.randint(3000, (70_000,)), (torch.randperm(70_000) - 30_000).to(dtype)
    assert_close(vc.nn.global_top_k(score, owners, 20), topk(score, 20, owners))
    assert_close(vc.nn.global_top_k(score, owners, ratio=0.28), topk(score, 0.28, owners))


@pytest.mark.parametrize("k", [0, 1, 300])
def test_top_k_of_a_large_graph_is_a_stable_sort(k):
    for score in torch.randint(-50, 50, [5000]).float(), torch.arange(5000), torch.full([5000], -(2**63)):
        assert_close(vc.nn.global_top_k(score, None, k), score.argsort(descending=True, stable=True)[:k])


def test_top_k_of_ties_nan_and_other_dtypes():
    score = torch.tensor([-0.0, 1, -math.inf, math.nan, 0, math.inf, 1, -2])
    for each in score, score.half(), score.bfloat16(), score.repeat_interleave(2)[::2]:
        assert vc.nn.global_top_k(each, None, ratio=1.0).tolist() == [3, 5, 1, 6, 0, 4, 7, 2]
    assert vc.nn.global_top_k(torch.tensor([2**60, -(2**63), 2**60 + 1]), None, 5).tolist() == [2, 0, 1]
    assert vc.nn.global_top_k(torch.tensor([2**24, 2**24 + 1]).int(), None, 1).tolist() == [1]
    assert (
        vc.nn.global_top_k(score, None, 0).tolist() == vc.nn.global_top_k(score[:0], None, 2).tolist() == []
    )


AGGREGATIONS = {
    "attention": lambda: build("AttentionalAggregation", nn.Linear(WIDTH, 1)),
    "attention by column": lambda: build("AttentionalAggregation", nn.Linear(WIDTH, 3), nn.Linear(WIDTH, 3)),
    "set2set": lambda: build("Set2Set", WIDTH, 3),
    "set2set, deep": lambda: build("Set2Set", WIDTH, 2, num_layers=2, bias=False),
    "sort": lambda: build("SortAggregation", 3),
    "sort, all": lambda: build("SortAggregation", 9),
}


@pytest.mark.parametrize("name", AGGREGATIONS)
def test_an_aggregation(name):
    ours, theirs = layers = AGGREGATIONS[name]()
    x, owners = rows(N, WIDTH), BATCH.batch
    compare([Call(ours, BATCH), Call(theirs, owners, dim_size=6)], x)
    compare([Call(ours, ptr=BATCH.ptr), Call(theirs, owners, dim_size=6)], x)
    compare(layers, x, owners, BATCH.ptr)
    compare(layers, x, owners)
    compare(layers, x)
    order = SHUFFLED.argsort(stable=True)
    assert_close(ours(x, SHUFFLED), theirs(x[order], SHUFFLED[order]))


@pytest.mark.parametrize("name", AGGREGATIONS)
def test_an_aggregation_of_empty_graphs_alone(name):
    layer, _ = AGGREGATIONS[name]()
    layer.reset_parameters()
    empty = vc.batch(random_graphs(SIZES["all empty"]))
    assert_close(layer(rows(0, WIDTH), empty), layer(rows(N, WIDTH), BATCH)[[0, 0]])


def test_set2set_drops_out_between_layers_only_in_training():
    ours, theirs = layers = build("Set2Set", WIDTH, 2, num_layers=2, dropout=1.0)
    compare(layers, rows(N, WIDTH), SHUFFLED)
    compare((ours.eval(), theirs.eval()), rows(N, WIDTH), SHUFFLED)


def test_attention_takes_pygs_mlps_and_further_axes():
    mlps = gnn.MLP([WIDTH, 5, 1], norm="graph_norm"), gnn.MLP([WIDTH, 3])
    compare(build("AttentionalAggregation", *mlps), rows(N, WIDTH), SHUFFLED)
    compare(AGGREGATIONS["attention"](), rows(2, N, WIDTH), SHUFFLED)


def test_new_batches_reuse_what_torch_compile_made():
    attention = vc.nn.AttentionalAggregation(nn.Linear(WIDTH, 1)).double()

    def model(x, batch):
        x = x - vc.nn.global_broadcast(vc.nn.global_mean_pool(x, batch), batch)
        return attention(x, batch) + vc.nn.global_max_pool(vc.nn.global_softmax(x, batch), batch)

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for sizes in [3, 5, 9], [6, 0, 2, 7, 8]:
            batch = vc.batch(random_graphs(sizes))
            compare([Call(compiled, batch), Call(model, batch)], rows(sum(sizes), WIDTH))


X = torch.ones(N, WIDTH)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vc.nn.global_add_pool(X[1:], BATCH), ValueError, "12 vertices, but the batch has 13"),
        (lambda: vc.nn.global_add_pool(X, BATCH, 5), ValueError, "5 graphs .* the batch has 6"),
        (lambda: vc.nn.global_add_pool(X, SHUFFLED, 4), ValueError, "names graph 4, but there are 4"),
        (lambda: vc.nn.global_add_pool(X, vc.Graph([], N)), TypeError, "plain vc.Graph"),
        (lambda: vc.nn.global_add_pool(X, BATCH, dim=2), ValueError, "dim is 2"),
        (lambda: vc.nn.global_add_pool(BATCH, X), TypeError, "x must be a tensor"),
        (lambda: vc.nn.global_broadcast(X, BATCH), ValueError, "13 graphs .* the batch has 6"),
        (lambda: vc.nn.global_broadcast(X, None), TypeError, "needs a vc.Batch"),
        (lambda: vc.nn.global_top_k(X, BATCH, 1), ValueError, "score must be a vector"),
        (lambda: vc.nn.global_top_k(X[:, 0].cfloat(), BATCH, 1), TypeError, "must be real"),
        (lambda: vc.nn.global_top_k(X[:, 0], BATCH), TypeError, "either k or ratio"),
        (lambda: vc.nn.global_top_k(X[:, 0], BATCH, 1, ratio=0.5), TypeError, "either k or ratio"),
        (lambda: vc.nn.global_top_k(X[:, 0], BATCH, 0.5), TypeError, "k must be an int"),
        (lambda: vc.nn.global_top_k(X[:, 0], BATCH, ratio=2), ValueError, "ratio must be between"),
        (lambda: vc.nn.AttentionalAggregation(nn.Linear(WIDTH, 3))(X, BATCH), ValueError, "gate_nn must"),
        (lambda: vc.nn.Set2Set(5, 1)(X, BATCH), ValueError, "width of 4, but the layer takes 5"),
        (lambda: vc.nn.Set2Set(5, 1, bidirectional=True), ValueError, "bidirectional"),
        (lambda: vc.nn.Set2Set(5, 1, heads=2), TypeError, "heads"),
        (lambda: vc.nn.SortAggregation(2)(X, BATCH, dim=1), ValueError, "dim=1"),
        (lambda: vc.nn.SortAggregation(2)(X, BATCH, max_num_elements=3), ValueError, "max_num_elements"),
        (lambda: vc.nn.SortAggregation(2)(X, ptr=[0, 5]), ValueError, "ptr must"),
        (lambda: vc.nn.SortAggregation(2)(X, ptr=[0.0, 13.0]), TypeError, "ptr must"),
        (lambda: vc.nn.SortAggregation(2)(X, ptr=[0, 13], dim_size=2), ValueError, "dim_size is 2"),
        (lambda: vc.nn.SortAggregation(2)(X, SHUFFLED, BATCH.ptr), ValueError, "index and ptr"),
    ],
)
def test_a_mistake_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
