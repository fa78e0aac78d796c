"""Schedules change how a kernel runs, and never what it computes beyond rounding."""

import dataclasses
import io
import pickle

import numpy as np
import pytest
import torch

import vicinal as vc
from benchmarks.workloads import WORKLOADS, gat, neighbor_max, neighbor_sum
from tests.test_workloads import check, each_workload, inputs_for, multigraph, train
from vicinal.demo import communities

pytestmark = pytest.mark.cpu_only

EVERYTHING = vc.Schedule(
    order="communities",
    pack_tiles=True,
    layout="aos",
    streaming_stores=True,
    scatter_to_winners=True,
    prefetch=False,
)
SINGLE_SWEEPS = ["sum", "weighted", "dot", "gat", "gatv2", "transformer", "gated", "max", "pna"]


def scheduled(workload, schedule):
    return dataclasses.replace(workload, kernel=workload.kernel.with_schedule(schedule))


def with_hubs():
    edge_index = multigraph(300, 30_000).edge_index
    edge_index[1, :10_000] = 7
    edge_index[0, 8_000:18_000] = 11
    return vc.Graph(edge_index, 300)


@pytest.fixture(scope="module")
def clustered():
    return torch.from_numpy(communities.generate(40_000, 400_000, 40)[0])


@each_workload
@pytest.mark.parametrize("size", [(1, 1), (3, 4), (4, 16)], ids=str)
def test_every_choice_at_once(workload, size):
    workload = scheduled(workload, EVERYTHING)
    for graph in multigraph(40, 200), vc.Graph([[], []], 5), vc.Graph([[], []], 0):
        check(workload, graph, size, torch.float32)


@each_workload
@pytest.mark.parametrize("split_hubs", [False, True])
@pytest.mark.parametrize("threads", [3], indirect=True)
def test_every_choice_with_hubs(workload, split_hubs, threads):
    schedule = dataclasses.replace(EVERYTHING, split_hubs=split_hubs)
    check(scheduled(workload, schedule), with_hubs(), (4, 12), torch.float64)


@pytest.mark.parametrize("name", SINGLE_SWEEPS)
@pytest.mark.parametrize(("parts", "order"), [(3, "ids"), (2, "degrees"), (256, "communities")])
def test_source_partitions(name, parts, order):
    workload = scheduled(WORKLOADS[name], vc.Schedule(source_partitions=parts, order=order))
    check(workload, with_hubs(), (4, 4), torch.float64)


@pytest.mark.parametrize("name", ["sum", "weighted", "max", "gated", "pna"])
@pytest.mark.parametrize("columns", [5, 32])
def test_feature_tiles(name, columns):
    workload = scheduled(WORKLOADS[name], vc.Schedule(feature_tile=columns, streaming_stores=True))
    check(workload, multigraph(40, 200), (5, 16), torch.float32)


@pytest.mark.parametrize("name", ["sum", "max", "gated", "pna", "edgeconv"])
@pytest.mark.parametrize(("columns", "parts"), [(None, 1), (13, 2)])
def test_packed_tiles(name, columns, parts):
    schedule = vc.Schedule(feature_tile=columns, pack_tiles=True, source_partitions=parts, order="degrees")
    check(scheduled(WORKLOADS[name], schedule), multigraph(40, 200), (5, 8), torch.float64)


def test_a_packed_tile_is_read_from_its_own_copy():
    kernel = neighbor_sum.with_schedule(vc.Schedule(feature_tile=16, pack_tiles=True))
    stages = kernel.explain(multigraph(40, 200), torch.ones(40, 32)).stages.values()
    assert [stage.split()[0] for stage in stages] == ["over", "by", "over", "by"]


@each_workload
def test_narrow_rows_keep_their_bits_once_they_go_by_degree(workload):
    graph = multigraph(3_000, 9_000)
    inputs = inputs_for(workload, graph, (1, 2), torch.float32)
    assert workload.kernel.explain(graph, *inputs).schedule.order == "adaptive"
    steps = [train(lambda *args: workload.kernel(graph, *args), inputs) for _ in range(10)]
    assert all(map(torch.equal, steps[0], steps[-1]))


def test_a_bipartite_graph_and_tied_winners():
    graph = vc.Graph([[2, 0, 1, 1], [0, 0, 0, 3]], (3, 5))
    x = torch.tensor([[2.0, 1], [2, 5], [2, 0]], requires_grad=True)
    neighbor_max.with_schedule(EVERYTHING)(graph, x).sum().backward()
    assert x.grad.tolist() == [[0, 0], [1, 2], [1, 0]]


@each_workload
def test_the_order_of_visits_changes_no_bit(workload, clustered):
    graph = vc.Graph(clustered, 40_000)
    inputs = inputs_for(workload, graph, (4, 4), torch.float32)
    kernel = workload.kernel.with_schedule(vc.Schedule(order="adaptive"))
    first = train(lambda *args: kernel(graph, *args), inputs)
    wide = torch.zeros(40_000, 1024)
    neighbor_sum.with_schedule(vc.Schedule(order="adaptive"))(graph, wide)  # which repays the communities
    assert all(map(torch.equal, first, train(lambda *args: kernel(graph, *args), inputs)))


def test_the_cost_model_tells_three_kinds_of_call_apart():
    kernel = vc.vertex(neighbor_max.__wrapped__)
    chosen = set()
    for vertices in [10, 3_000, 40_000]:
        for degree in [1, 50]:
            graph = vc.Graph(torch.randint(vertices, (2, vertices * degree)), vertices)
            x = torch.zeros(vertices, 256)
            kernel(graph, x)
            chosen.add(kernel.explain(graph, x).schedule)
    assert len(chosen) == 3 == sum(kernel.cache_info())
    assert {(each.streaming_stores, each.scatter_to_winners) for each in chosen} == {
        (False, False),
        (True, False),
        (False, True),
    }


def test_explain_shows_the_schedule_and_its_stages():
    graph = multigraph(40, 200)
    kernel = neighbor_max.with_schedule(vc.Schedule(scatter_to_winners=True))
    report = kernel.explain(graph, torch.ones(40, 8, requires_grad=True))
    assert "scatter_to_winners=True" in str(report)
    assert report.stages["backward stage1"].startswith("that scatters")


@pytest.mark.parametrize(
    ("schedule", "reason"),
    [
        (vc.Schedule(source_partitions=4), "no matrix product or winning edge"),
        (vc.Schedule(feature_tile=512), "feature_tile=512 needs a reduction of wider rows"),
    ],
)
def test_a_schedule_that_cannot_apply_is_refused(schedule, reason):
    kernel = vc.vertex("def best(v, x): return vc.argmax(x[u] for u in v.in_neighbors)").with_schedule(
        schedule
    )
    for call in kernel, kernel.explain:
        with pytest.raises(ValueError, match=f"best cannot follow Schedule.*{reason}"):
            call(multigraph(40, 200), torch.ones(40, 8))


def test_a_schedule_that_only_backward_can_use_is_accepted_without_gradients():
    graph = multigraph(40, 200)
    inputs = inputs_for(WORKLOADS["gat"], graph, (2, 4), torch.float32)
    with torch.no_grad():
        assert torch.equal(
            gat.with_schedule(vc.Schedule(source_partitions=4))(graph, *inputs), gat(graph, *inputs)
        )


def test_a_shared_gradient_on_a_bipartite_graph_whose_sources_are_never_named():
    @vc.vertex
    def twice(v, w, x, b, weights):
        hidden = sum(torch.tanh(w[e] * b) for e in v.in_edges) @ weights
        return sum(torch.tanh(w[e] + hidden + x[v]) for e in v.in_edges)

    generator = torch.Generator().manual_seed(0)
    graph = vc.Graph(torch.stack([torch.arange(300) * 100, torch.arange(300) % 4]), (30_000, 4))
    w, x, b, weights = (
        torch.randn(shape, dtype=torch.float64, generator=generator) / 8
        for shape in [(300, 8), (4, 8), (8,), (8, 8)]
    )
    b.requires_grad_()
    found = torch.autograd.grad(twice.with_schedule(EVERYTHING)(graph, w, x, b, weights).sum(), b)
    with vc.interpret():
        torch.testing.assert_close(found, torch.autograd.grad(twice(graph, w, x, b, weights).sum(), b))


def test_a_hub_that_wins_everywhere_gets_an_accurate_gradient():
    count = 1_000_000
    graph = vc.Graph(torch.stack([torch.zeros(count, dtype=torch.long), torch.arange(count)]), (1, count))
    x = torch.ones(1, 2, requires_grad=True)
    neighbor_max.with_schedule(EVERYTHING)(graph, x).backward(torch.full((count, 2), 0.1))
    torch.testing.assert_close(x.grad, torch.full((1, 2), 1e5), rtol=1e-6, atol=0)


def test_a_gpu_refuses_a_schedule():
    with pytest.raises(ValueError, match="a GPU takes none of its choices"):
        neighbor_sum.with_schedule(EVERYTHING).explain(vc.Graph([], 1), torch.ones(1), target="cuda:sm_90")


@pytest.mark.parametrize(
    ("choice", "error", "message"),
    [
        ({"feature_tile": 0}, ValueError, "feature_tile must be between 1 and 1024, not 0"),
        ({"source_partitions": 2.0}, TypeError, "source_partitions must be an int"),
        ({"layout": "rows"}, ValueError, "layout must be one of"),
        ({"prefetch": 8}, TypeError, "prefetch must be True or False"),
    ],
)
def test_a_bad_choice_is_named(choice, error, message):
    with pytest.raises(error, match=message):
        vc.Schedule(**choice)


def test_schedules_and_scheduled_kernels_are_stored():
    schedule = vc.Schedule(source_partitions=np.int64(2), layout="aos")
    stored = io.BytesIO()
    torch.save(schedule, stored)
    assert torch.load(io.BytesIO(stored.getvalue())) == schedule

    graph, x = vc.Graph([[0], [1]], 2), torch.tensor([7.0, 0])
    for kernel in neighbor_sum, vc.vertex("lambda v, x: sum(x[u] for u in v.in_neighbors)"):
        loaded = pickle.loads(pickle.dumps(kernel.with_schedule(schedule)))
        assert loaded.explain(graph, x).schedule.source_partitions == 2
        assert loaded(graph, x).tolist() == [0, 7]


def test_format_one_loads_and_a_later_one_says_what_to_do():
    loaded = vc.Schedule.__new__(vc.Schedule)
    loaded.__setstate__({"format": 1, "choices": {"feature_tile": 32, "order": "ids"}})
    assert loaded == vc.Schedule(feature_tile=32, order="ids")
    with pytest.raises(ValueError, match="upgrade Vicinal"):
        loaded.__setstate__({"format": 2})


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(48))

    @vc.vertex
    def forward(self, v, x):
        return sum(torch.nn.functional.dropout(x[u] * self.scale, 0.5) for u in v.in_neighbors)


def test_tuning_a_method_leaves_gradients_and_the_generator_alone(capsys):
    layer, graph, x = Scaled(), multigraph(40, 200), torch.randn(40, 48, requires_grad=True)
    state = torch.get_rng_state()
    best = layer.forward.tune(graph, x)
    assert "tuning forward" in capsys.readouterr().err
    assert x.grad is None and layer.scale.grad is None and torch.equal(state, torch.get_rng_state())
    tuned = layer.forward.with_schedule(best)(graph, x)
    torch.set_rng_state(state)
    torch.testing.assert_close(tuned, layer(graph, x))
