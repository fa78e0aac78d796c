import itertools

import numpy as np
import pytest
import torch
from scipy.stats import chi2

import vicinal as vc
from tests.sampling.checks import assert_distributed, seeded, skewed_graph
from vicinal.sampling import NeighborLoader, sample_neighbors

pytestmark = pytest.mark.cpu_only

GRAPH = skewed_graph()


def draws_from_a_star(degree, fanout, repeats, replace=False):
    star = vc.Graph([list(range(1, degree + 1)), [0] * degree], degree + 1)
    block = sample_neighbors(star, [0] * repeats, fanout, replace=replace, generator=seeded())
    return block.edge_ids.view(repeats, fanout)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("fanout", [-1, 0, 1, 5, 100, 2000])
@pytest.mark.parametrize("spread", [1, 997], ids=["table", "hashed"])
def test_a_block_holds_the_right_number_of_each_seeds_edges(spread, fanout, replace):
    graph = vc.Graph(GRAPH.edge_index * spread, 300 * spread)
    seeds = torch.tensor([7, 0, 299, 7, 150, 1, 0]) * spread
    block = sample_neighbors(graph, seeds, fanout, replace=replace)
    assert torch.equal(block.dst_ids, seeds)
    assert torch.equal(block.src_ids[block.edge_index], graph.edge_index[:, block.edge_ids])
    degrees = graph.in_degree[seeds]
    expected = degrees if fanout == -1 else fanout * (degrees > 0) if replace else degrees.clamp(max=fanout)
    assert torch.equal(block.in_degree, expected)
    assert torch.equal(block.edge_index[1].bincount(minlength=len(seeds)), expected)
    others = set(graph.edge_index[0, block.edge_ids].tolist()) - set(seeds.tolist())
    assert sorted(block.src_ids[len(seeds) :].tolist()) == sorted(others)
    if not replace:
        assert len(set(zip(block.edge_index[1].tolist(), block.edge_ids.tolist()))) == block.num_edges


def test_every_subset_of_the_edges_is_equally_likely():
    subsets = draws_from_a_star(7, 3, 7000).sort().values.tolist()
    assert_distributed(map(tuple, subsets), dict.fromkeys(itertools.combinations(range(7), 3), 1))


def test_draws_with_replacement_are_independent():
    draws = draws_from_a_star(3, 4, 8000, replace=True).tolist()
    assert_distributed(map(tuple, draws), dict.fromkeys(itertools.product(range(3), repeat=4), 1))


@pytest.mark.parametrize(("degree", "fanout"), [(64, 30), (65, 60), (700, 25), (300, 200), (20_000, 70)])
def test_each_edge_of_a_hub_is_equally_likely(degree, fanout):
    repeats, share = 4000, fanout / degree
    draws = draws_from_a_star(degree, fanout, repeats)
    assert (draws.sort().values.diff() > 0).all()
    deviations = draws.flatten().bincount(minlength=degree) - repeats * share
    # Without replacement, the counts vary less than Pearson's statistic assumes.
    statistic = deviations.square().sum() / (repeats * share * (1 - share)) * (degree - 1) / degree
    assert 1e-3 < chi2.sf(statistic.item(), degree - 1) < 1 - 1e-3


def test_blocks_chain_in_the_order_of_the_layers():
    blocks = sample_neighbors(GRAPH, [0, 1], [2, 3, 4])
    assert [block.in_degree.max() for block in blocks] == [2, 3, 4]
    assert blocks[-1].dst_ids.tolist() == [0, 1]
    for block, following in itertools.pairwise(blocks):
        assert torch.equal(block.dst_ids, following.src_ids)


def test_seeds_and_fanouts_come_in_any_form():
    ids = [3, 5, 200]
    mask = torch.zeros(300, dtype=torch.bool).index_fill(0, torch.tensor(ids), True)
    expected = sample_neighbors(GRAPH, ids, 4, generator=seeded()).edge_ids
    for seeds in np.array(ids, np.uint8), torch.tensor([3, 0, 5, 0, 200]).int()[::2], mask, mask.numpy():
        assert torch.equal(sample_neighbors(GRAPH, seeds, np.int32(4), generator=seeded()).edge_ids, expected)
    assert torch.equal(sample_neighbors(GRAPH, ids, torch.tensor(4), generator=seeded()).edge_ids, expected)
    assert torch.equal(sample_neighbors(GRAPH, ids, np.array([4]), generator=seeded())[0].edge_ids, expected)
    assert sample_neighbors(GRAPH, 3, 4).dst_ids.tolist() == [3]


@pytest.mark.parametrize("graph", [GRAPH, vc.Graph([], 0)])
def test_no_seeds_give_empty_blocks(graph):
    assert [block.num_vertices for block in sample_neighbors(graph, [], [2, -1])] == [(0, 0), (0, 0)]


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [8, 8, 4]), (True, [8, 8])])
def test_the_loader_goes_through_the_seeds_in_order(drop_last, sizes):
    loader = NeighborLoader(GRAPH, range(20, 40), [2, 2], 8, drop_last=drop_last)
    batches = [blocks[-1].dst_ids for blocks in loader]
    assert [len(batch) for batch in batches] == sizes
    assert len(loader) == len(sizes)
    assert torch.cat(batches).tolist() == list(range(20, 20 + sum(sizes)))


def test_each_pass_of_the_loader_is_new_and_a_seed_repeats_them():
    def passes():
        loader = NeighborLoader(GRAPH, range(50), [3], 16, shuffle=True, replace=True, generator=seeded())
        return [torch.cat([block.edge_ids for (block,) in loader]) for _ in range(2)]

    first, second = passes()
    seeds = [GRAPH.edge_index[1, edges[::3]].tolist() for edges in (first, second)]
    assert seeds[0] != seeds[1]
    assert sorted(seeds[0]) == sorted(seeds[1]) == list(range(50))
    torch.testing.assert_close(passes(), [first, second])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sample_neighbors(GRAPH, [0, 300], 2), ValueError, r"seeds\[1\] is 300.*range\(300\)"),
        (lambda: sample_neighbors(GRAPH, [-1], 2), ValueError, r"seeds\[0\] is -1"),
        (lambda: sample_neighbors(GRAPH, [0.5], 2), TypeError, "seeds must be an array of integers"),
        (lambda: sample_neighbors(GRAPH, [[0]], 2), ValueError, "seeds must be a vector"),
        (lambda: sample_neighbors(GRAPH, [True], 2), ValueError, "mask, seeds must have 300"),
        (lambda: sample_neighbors(GRAPH, [0], -2), ValueError, "fanouts.*not -2"),
        (lambda: sample_neighbors(GRAPH, [0], [2, 0.5]), TypeError, "fanouts.*not 0.5"),
        (lambda: sample_neighbors(GRAPH, [0], []), ValueError, "fanouts is empty"),
        (lambda: sample_neighbors(GRAPH, [0, 1], 2**30, replace=True), ValueError, "edges, not 2147483648"),
        (lambda: sample_neighbors(GRAPH, [0], 2, generator=0), TypeError, "generator must be"),
        (lambda: sample_neighbors(GRAPH.edge_index, [0], 2), TypeError, "takes a vc.Graph"),
        (lambda: sample_neighbors(vc.Graph([], (2, 2)), [0], 2), ValueError, "bipartite"),
        (lambda: NeighborLoader(GRAPH, [0, 0, 999], [2], 1), ValueError, r"seeds\[2\] is 999"),
        (lambda: NeighborLoader(GRAPH, [0], [2], 0), ValueError, "batch_size"),
        (lambda: NeighborLoader(GRAPH, [0], [2], 1, disjoint=True), TypeError, "disjoint"),
    ],
)
def test_a_bad_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
