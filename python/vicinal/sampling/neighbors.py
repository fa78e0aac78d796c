"""Neighbour sampling, as in GraphSAGE (Hamilton, Ying and Leskovec 2017)."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
import torch

from vicinal import _core
from vicinal._untraced import untraced
from vicinal.graph import ArrayLike, Graph, _as_count
from vicinal.sampling._arguments import Ids, as_vertices, check_graph, device_of, edges_on_cpu, random_seed
from vicinal.sampling.block import Block


@overload
def sample_neighbors(
    graph: Graph,
    seeds: ArrayLike | int,
    fanouts: int,
    *,
    replace: bool = False,
    generator: torch.Generator | None = None,
) -> Block: ...
@overload
def sample_neighbors(
    graph: Graph,
    seeds: ArrayLike | int,
    fanouts: Sequence[int],
    *,
    replace: bool = False,
    generator: torch.Generator | None = None,
) -> list[Block]: ...
@untraced
def sample_neighbors(
    graph: Graph,
    seeds: ArrayLike | int,
    fanouts: int | Sequence[int],
    *,
    replace: bool = False,
    generator: torch.Generator | None = None,
) -> Block | list[Block]:
    """A uniform sample of each seed's in-edges: one block, or for a list of fan-outs a block for each layer.

    Args:
        seeds: ids, which may repeat, or a mask. They are the destinations of the last block, in order.
        fanouts: how many edges each destination gets, or -1 for all. Like the blocks, these are in the order
            of the layers, so the last is for the seeds' own edges.
        replace: whether an edge may be drawn again. If not, a vertex with too few edges gets them all.
    """
    check_graph(graph, "sample_neighbors")
    blocks = _sample(graph, as_vertices(seeds, "seeds", graph), _as_fanouts(fanouts), replace, generator)
    return blocks if np.iterable(fanouts) else blocks[0]


class NeighborLoader:
    """Goes through the seeds in batches, and yields the blocks that `sample_neighbors` gives for each.

    A model's input is the rows `blocks[0].src_ids`, and its output is for the batch, `blocks[-1].dst_ids`.
    Every pass draws new samples.
    """

    def __init__(
        self,
        graph: Graph,
        seeds: ArrayLike,
        fanouts: Sequence[int],
        batch_size: int,
        *,
        shuffle: bool = False,
        drop_last: bool = False,
        replace: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        check_graph(graph, "NeighborLoader")
        self._graph = graph
        self._seeds = as_vertices(seeds, "seeds", graph)
        self._fanouts = _as_fanouts(fanouts)
        self._batch_size = _as_count(batch_size, "batch_size")
        if self._batch_size == 0:
            raise ValueError("batch_size must be at least 1, not 0")
        self._shuffle, self._drop_last, self._replace = shuffle, drop_last, replace
        self._generator, self._generator_device = generator, device_of(generator)

    def __len__(self) -> int:
        full, rest = divmod(len(self._seeds), self._batch_size)
        return full + (rest > 0 and not self._drop_last)

    def __iter__(self) -> Iterator[list[Block]]:
        seeds, size = self._seeds, self._batch_size
        if self._shuffle:
            order = torch.randperm(len(seeds), generator=self._generator, device=self._generator_device)
            seeds = seeds[order.cpu().numpy()]
        for start in range(0, len(self) * size, size):
            yield _sample(
                self._graph, seeds[start : start + size], self._fanouts, self._replace, self._generator
            )


@untraced
def _sample(
    graph: Graph, seeds: Ids, fanouts: list[int], replace: bool, generator: torch.Generator | None
) -> list[Block]:
    edges, threads = edges_on_cpu(graph), torch.get_num_threads()
    blocks = []
    for fanout in reversed(fanouts):
        handle, seeds, edge_ids = _core.sample_neighbors(
            edges, seeds, fanout, replace, random_seed(generator), threads
        )
        blocks.append(Block._around(handle, seeds, edge_ids).to(graph.device))
    return blocks[::-1]


def _as_fanouts(fanouts: Any) -> list[int]:
    given = list(fanouts) if np.iterable(fanouts) else [fanouts]
    if not given:
        raise ValueError("fanouts is empty, but needs a fan-out for each layer")
    return [
        -1 if each == -1 else _as_count(each, "each of fanouts, unless it is -1 for all,") for each in given
    ]
