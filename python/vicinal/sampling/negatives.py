"""Pairs of vertices without an edge, as counter-examples in link prediction."""

import torch

from vicinal import _core
from vicinal._untraced import untraced
from vicinal.graph import Graph, _as_count
from vicinal.sampling._arguments import check_graph, links_of, random_seed


@untraced
def negative_edges(
    graph: Graph, count: int | None = None, *, replace: bool = False, generator: torch.Generator | None = None
) -> torch.Tensor:
    """`[2, count]` pairs u→v that are not edges of the graph, uniform among all such pairs, in random order.

    None is a loop. On a bipartite graph, they join a source to a destination.

    Args:
        count: by default, the number of edges.
        replace: whether a pair may be drawn again. If not, there must be enough of them.
    """
    check_graph(graph, "negative_edges", may_be_bipartite=True)
    count = graph.num_edges if count is None else _as_count(count, "count")
    pairs = _core.negative_edges(
        links_of(graph), count, replace, random_seed(generator), torch.get_num_threads()
    )
    return torch.from_numpy(pairs.reshape(2, count)).to(graph.device)
