import itertools

import pytest
import torch

import vicinal as vc
from tests.sampling.checks import assert_distributed, seeded
from vicinal.sampling import negative_edges

pytestmark = pytest.mark.cpu_only


def pairs(edge_index):
    return list(zip(*edge_index.tolist()))


def with_density(density, num_vertices):
    """The graph, in which each edge comes twice, and its free pairs."""
    shape = num_vertices if isinstance(num_vertices, tuple) else (num_vertices, num_vertices)
    joined = torch.rand(shape, generator=seeded()) < density
    joined[1] = True
    graph = vc.Graph(joined.nonzero().T.flip(1).repeat(1, 2), num_vertices)
    return graph, [(u, v) for u, v in pairs((~joined).nonzero().T) if graph.is_bipartite or u != v]


@pytest.mark.parametrize("num_vertices", [20, (9, 31), (20, 20)])
@pytest.mark.parametrize("density", [0, 0.2, 0.97])
def test_exactly_the_free_pairs_are_drawn_and_equally_often(density, num_vertices):
    graph, free = with_density(density, num_vertices)
    assert sorted(pairs(negative_edges(graph, len(free)))) == free
    drawn = negative_edges(graph, 20_000, replace=True, generator=seeded())
    assert_distributed(pairs(drawn), dict.fromkeys(free, 1))


def test_without_replacement_every_order_is_equally_likely():
    graph, generator = vc.Graph([[0, 1], [1, 2]], 3), seeded()
    draws = [tuple(pairs(negative_edges(graph, 3, generator=generator))) for _ in range(1500)]
    assert_distributed(draws, dict.fromkeys(itertools.permutations([(0, 2), (1, 0), (2, 0), (2, 1)], 3), 1))


def test_pairs_beyond_32_bits_are_uniform():
    drawn = negative_edges(vc.Graph([[0], [1]], 400_000), 5000, generator=seeded())
    assert_distributed(pairs(drawn // 100_000), dict.fromkeys(itertools.product(range(4), repeat=2), 1))


def test_by_default_there_are_as_many_as_edges():
    assert negative_edges(vc.Graph([[0, 1], [1, 2]], 3)).shape == (2, 2)
    assert negative_edges(vc.Graph([], 0)).shape == (2, 0)


def test_too_few_free_pairs_are_an_error():
    with pytest.raises(ValueError, match=r"count is 5, but only 4 pairs.*replace=True"):
        negative_edges(vc.Graph([[0, 1], [1, 2]], 3), 5)
    with pytest.raises(ValueError, match="only 0 pairs"):
        negative_edges(vc.Graph([[0, 1], [1, 0]], 2), 1, replace=True)
