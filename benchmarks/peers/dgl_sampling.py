"""Times DGL's samplers on the job in a file from `benchmarks.sampling`, and puts the results in its place."""

import functools
import sys

import dgl
import torch
from torch import Tensor

from benchmarks.worker import best_time


def _time_blocks(
    graph: dgl.DGLGraph, fanouts: list[int], batches: Tensor, fused: bool, seconds: float
) -> tuple[float, int]:
    sampler = dgl.dataloading.NeighborSampler(fanouts, fused=fused)

    def count_edges() -> int:
        return sum(block.num_edges() for seeds in batches for block in sampler.sample_blocks(graph, seeds)[2])

    return best_time(count_edges, seconds, "cpu"), count_edges()


def _time_walks(
    graph: dgl.DGLGraph, starts: Tensor, length: int, p: float, q: float, seconds: float
) -> float:
    starts = starts.to(graph.idtype)
    if p == q == 1:
        walk = functools.partial(dgl.sampling.random_walk, graph, starts, length=length)
    else:
        walk = functools.partial(dgl.sampling.node2vec_random_walk, graph, starts, p, q, length)
    return best_time(walk, seconds, "cpu")


def _build(edges: Tensor, num_vertices: int) -> dgl.DGLGraph:
    graph = dgl.graph(tuple(edges), num_nodes=num_vertices, row_sorted=True, col_sorted=True)
    graph.create_formats_()
    return graph


def main(path: str) -> None:
    """Blocks take the faster of DGL's two samplers, and walks the faster width of ids."""
    job = torch.load(path)
    torch.set_num_threads(job["threads"])
    dgl.utils.set_num_threads(job["threads"])
    edges, size, seconds = job["edge_index"], job["num_vertices"], job["seconds"]
    edges = edges[:, (edges[0] * size + edges[1]).argsort()]  # so that node2vec can search them
    wide, narrow = _build(edges, size), _build(edges.int(), size)
    # With 32-bit ids, the fused sampler's blocks are wrong from its second batch on.
    blocks = [
        min(_time_blocks(wide, *case, fused, seconds) for fused in (True, False)) for case in job["blocks"]
    ]
    walks = [min(_time_walks(graph, *case, seconds) for graph in (wide, narrow)) for case in job["walks"]]
    torch.save([blocks, walks], path)


if __name__ == "__main__":
    main(sys.argv[1])
