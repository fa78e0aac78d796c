import pytest
import torch

import vicinal as vc
from tests.sampling.checks import skewed_graph
from vicinal.sampling import k_hop_subgraph

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize("spread", [1, 97], ids=["table", "hashed"])
@pytest.mark.parametrize("hops", [0, 1, 2, 4, 2**31 - 1])
def test_it_has_the_vertices_within_reach_and_every_edge_between_them(hops, spread):
    edges = skewed_graph(3000, 9000).edge_index * spread
    graph, seeds = vc.Graph(edges, 3000 * spread), torch.tensor([40, 2999, 3, 40]) * spread
    distance = torch.full([graph.num_dst], 99).index_fill(0, seeds, 0)
    for _ in range(min(hops, 30)):
        distance = distance.scatter_reduce(0, edges[0], distance[edges[1]] + 1, "amin")
    reached = distance < 99

    part = k_hop_subgraph(graph, seeds, hops)
    assert not part.graph.is_bipartite
    assert torch.equal(part.vertex_ids.sort().values, reached.nonzero().flatten())
    assert (distance[part.vertex_ids].diff() >= 0).all()
    assert torch.equal(part.edge_ids.sort().values, reached[edges].all(0).nonzero().flatten())
    assert torch.equal(part.vertex_ids[part.graph.edge_index], edges[:, part.edge_ids])
    assert torch.equal(part.vertex_ids[part.seeds], seeds)


def test_no_seeds_give_an_empty_graph():
    assert k_hop_subgraph(skewed_graph(), [], 2).graph.num_vertices == 0


def test_a_bad_argument_is_named():
    with pytest.raises(ValueError, match=r"seeds\[0\] is 300"):
        k_hop_subgraph(skewed_graph(), 300, 1)
    with pytest.raises(ValueError, match="hops"):
        k_hop_subgraph(skewed_graph(), 0, -1)
