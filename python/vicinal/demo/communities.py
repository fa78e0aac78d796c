"""Random graphs shaped like real networks: symmetric, with power-law degrees and communities."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

type Ids = npt.NDArray[np.int64]

_DEGREE_EXPONENT = 2.5
_SHARE_INSIDE_COMMUNITIES = 0.7


def generate(num_vertices: int, num_edges: int, num_communities: int, seed: int = 0) -> tuple[Ids, Ids]:
    """Returns `edge_index`, sorted by source, and each vertex's community.

    Both directions of a link count toward `num_edges`. There are no loops or duplicates, and a vertex's id
    says nothing about its degree or its community.
    """
    num_links = num_edges // 2
    if num_communities < 2 or 4 * num_links * num_communities > num_vertices**2:
        raise ValueError(f"{num_edges} edges are too many for {num_communities} communities of this size")
    rng = np.random.default_rng(seed)

    # Vertices lie on a line, community by community, with lengths in proportion to their expected degrees.
    community = np.arange(num_vertices) * num_communities // num_vertices
    lengths = (1.0 + rng.permutation(num_vertices)) ** (-1 / (_DEGREE_EXPONENT - 1))
    starts = np.concatenate([[0], np.cumsum(lengths)])
    borders = starts[np.searchsorted(community, np.arange(num_communities + 1))]

    def vertices_at(points: npt.NDArray[np.float64]) -> Ids:
        return np.searchsorted(starts[1:-1], points, side="right")

    def draw_anywhere(count: int) -> Ids:
        return vertices_at(rng.uniform(0, starts[-1], count))

    def draw_inside(count: int) -> tuple[Ids, Ids]:
        u = draw_anywhere(count)
        return u, vertices_at(rng.uniform(borders[community[u]], borders[community[u] + 1]))

    def draw_across(count: int) -> tuple[Ids, Ids]:
        u, v = draw_anywhere(count), draw_anywhere(count)
        crosses = community[u] != community[v]
        return u[crosses], v[crosses]

    def distinct_links(count: int, draw: Callable[[int], tuple[Ids, Ids]]) -> Ids:
        links = np.empty(0, dtype=np.int64)
        while len(links) < count:
            u, v = draw(count - len(links) + count // 8 + 1)
            drawn = (np.minimum(u, v) * num_vertices + np.maximum(u, v))[u != v]
            links = np.sort(np.concatenate([links, drawn]))
            links = links[np.diff(links, prepend=-1) != 0]
        return rng.permutation(links)[:count]

    num_inside = round(_SHARE_INSIDE_COMMUNITIES * num_links)
    links = [distinct_links(num_inside, draw_inside), distinct_links(num_links - num_inside, draw_across)]
    new_id = rng.permutation(num_vertices)
    u, v = (new_id[ends] for ends in np.divmod(np.concatenate(links), num_vertices))
    edges = np.sort(np.concatenate([u * num_vertices + v, v * num_vertices + u]))
    return np.stack(np.divmod(edges, num_vertices)), community[np.argsort(new_id)]
