"""A sample depends on the seed, and not on the threads or the device."""

import pytest
import torch

import vicinal as vc
from tests.cuda.conftest import gpu, runtime  # noqa: F401
from tests.sampling.checks import seeded, skewed_graph
from tests.sampling.test_blocks import by_indexing, contrast, features
from vicinal import sampling

pytestmark = pytest.mark.unrouted

GRAPH = skewed_graph(3000, 60_000)


def blocks(graph, seeds, generator):
    found = next(iter(sampling.NeighborLoader(graph, seeds, [9, 5], 1500, shuffle=True, generator=generator)))
    return [getattr(block, name) for block in found for name in ("edge_index", "src_ids", "edge_ids")]


def walks(graph, seeds, generator):
    return sampling.random_walk(graph, seeds, 5, q=2, return_edge_ids=True, generator=generator)


def negatives(graph, seeds, generator):
    return [sampling.negative_edges(graph, 5000, generator=generator)]


def subgraph(graph, seeds, generator):
    part, *ids = sampling.k_hop_subgraph(graph, seeds, 1)
    return [part.edge_index, *ids]


def nearby(graph, seeds, generator):
    pos = torch.rand(5000, 3, generator=generator).to(graph.device)
    batch = torch.arange(5000, device=graph.device) % 2
    return [vc.knn_graph(pos, 4, batch).edge_index, vc.radius_graph(pos, 0.1, query=pos[:900]).edge_index]


SEEDS = torch.arange(2000)
each_sampler = pytest.mark.parametrize("sample", [blocks, walks, negatives, subgraph, nearby])


@each_sampler
@pytest.mark.parametrize("threads", [3], indirect=True)
def test_any_thread_count_gives_the_same(sample, threads):
    expected = sample(GRAPH, SEEDS, seeded())
    torch.set_num_threads(1)
    torch.testing.assert_close(sample(GRAPH, SEEDS, seeded()), expected)


@pytest.mark.parametrize("sample", [blocks, walks, negatives])
def test_the_global_generator_is_the_default(sample):
    torch.manual_seed(5)
    expected = sample(GRAPH, SEEDS, seeded(5))
    torch.testing.assert_close(sample(GRAPH, SEEDS, None), expected)
    assert not torch.equal(sample(GRAPH, SEEDS, None)[0], expected[0])


@each_sampler
def test_a_gpu_gets_the_same(sample, gpu):  # noqa: F811
    found = sample(GRAPH.to(gpu), SEEDS.to(gpu), seeded())
    assert {each.device for each in found} == {torch.device(gpu)}
    torch.testing.assert_close([each.cpu() for each in found], list(sample(GRAPH, SEEDS, seeded())))


def test_a_block_moves_to_a_gpu_and_runs_there(gpu):  # noqa: F811
    block = sampling.sample_neighbors(GRAPH, [5, 9, 5], 3)
    moved, x = block.to(gpu), features(block)
    assert moved.to(gpu) is moved
    assert torch.equal(moved.to("cpu").dst_ids, block.dst_ids)
    found, expected = contrast(moved, x.to(gpu)).cpu(), by_indexing(block, x)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found.sum(), x), torch.autograd.grad(expected.sum(), x))
    with vc.interpret():
        torch.testing.assert_close(contrast(moved, x.to(gpu)).cpu(), expected)
