"""Random walks, uniform or biased as in node2vec (Grover and Leskovec 2016)."""

from typing import Literal, overload

import torch
from torch import Tensor

from vicinal import _core
from vicinal._untraced import untraced
from vicinal.graph import ArrayLike, Graph, _as_count
from vicinal.sampling._arguments import as_vertices, check_graph, edges_on_cpu, links_of, random_seed

# No ratio of two weights rounds to zero.
_MAX_BIAS = 1e100


@overload
def random_walk(
    graph: Graph,
    starts: ArrayLike | int,
    length: int,
    *,
    p: float = 1.0,
    q: float = 1.0,
    return_edge_ids: Literal[False] = False,
    generator: torch.Generator | None = None,
) -> Tensor: ...
@overload
def random_walk(
    graph: Graph,
    starts: ArrayLike | int,
    length: int,
    *,
    p: float = 1.0,
    q: float = 1.0,
    return_edge_ids: Literal[True],
    generator: torch.Generator | None = None,
) -> tuple[Tensor, Tensor]: ...
@untraced
def random_walk(
    graph: Graph,
    starts: ArrayLike | int,
    length: int,
    *,
    p: float = 1.0,
    q: float = 1.0,
    return_edge_ids: bool = False,
    generator: torch.Generator | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """`[len(starts), length + 1]` vertices: each start, then `length` steps along out-edges.

    A walk ends at a vertex without out-edges, and the rest of its row is -1.

    Args:
        p: a step back to the vertex before has the weight `1 / p`.
        q: a step to a vertex that the one before has no edge to has the weight `1 / q`. Others have 1.
        return_edge_ids: whether to return the `[len(starts), length]` edges too.
    """
    check_graph(graph, "random_walk")
    ids, length = as_vertices(starts, "starts", graph), _as_count(length, "length")
    for name, value in ("p", p), ("q", q):
        if not 1 / _MAX_BIAS <= float(value) <= _MAX_BIAS:
            raise ValueError(f"{name} must be positive, from {1 / _MAX_BIAS} to {_MAX_BIAS}, not {value}")
    links, seed = None if q == 1 else links_of(graph), random_seed(generator)
    vertices, edges = _core.random_walks(
        edges_on_cpu(graph), ids, length, p, q, links, return_edge_ids, seed, torch.get_num_threads()
    )
    walks = torch.from_numpy(vertices.reshape(len(ids), length + 1)).to(graph.device)
    if return_edge_ids:
        return walks, torch.from_numpy(edges.reshape(len(ids), length)).to(graph.device)
    return walks
