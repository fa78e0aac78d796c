"""Times neighbour sampling and random walks beside DGL, and graphs of nearby points beside SciPy."""

import argparse
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

import vicinal as vc
from benchmarks import graphs, machine, markdown
from benchmarks.peers import PEERS
from benchmarks.worker import best_time
from vicinal.demo.npz import read_arrays

Row = list[str]

# Fan-outs in the order of the layers, and the batch size.
_BLOCKS = [([10, 10], 64), ([10, 25], 1024), ([5, 10, 15], 1024), ([-1], 4096)]
_BATCHES = 4
# How many walks, their length, p and q.
_WALKS = [(20_000, 40, 1.0, 1.0), (2_000, 40, 0.5, 2.0)]
_SAMPLING_TARGET = 2


def _compared(label: str, ours: float, theirs: float | None, target: float | None) -> Row:
    if theirs is None:
        return [label, f"{ours * 1e3:.2f}", "", "", ""]
    verdict = f"{target}× {'met' if theirs >= target * ours else 'MISSED'}" if target else ""
    return [label, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{theirs / ours:.1f}×", verdict]


def _ask_dgl(job: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """For each case of blocks its time and its edges, and for each case of walks its time."""
    if not (python := PEERS["dgl"].python):
        return [None] * len(job["blocks"]), [None] * len(job["walks"])
    environment = os.environ | {"DGLBACKEND": "pytorch", "PYTHONWARNINGS": "ignore"}
    with tempfile.NamedTemporaryFile(suffix=".pt") as file:
        torch.save(job, file.name)
        command = [python, "-m", "benchmarks.peers.dgl_sampling", file.name]
        subprocess.run(command, env=environment, cwd=Path(__file__).parents[1], check=True)
        return torch.load(file.name)


def _count_edges(loader: vc.sampling.NeighborLoader) -> int:
    return sum(block.num_edges for blocks in loader for block in blocks)


def sampling(dataset: graphs.Dataset, seconds: float) -> Iterator[Row]:
    """Both get the same seeds, and have sorted the graph beforehand. Blocks are timed for each batch."""
    graph, size = dataset.graph, dataset.graph.num_dst
    job = {
        "edge_index": graph.edge_index,
        "num_vertices": size,
        "threads": torch.get_num_threads(),
        "seconds": seconds,
        "blocks": [
            (fanouts, torch.stack([torch.randperm(size)[:count] for _ in range(_BATCHES)]))
            for fanouts, count in _BLOCKS
        ],
        "walks": [(torch.randint(size, [count]), *options) for count, *options in _WALKS],
    }
    their_blocks, their_walks = _ask_dgl(job)
    for (fanouts, batches), theirs in zip(job["blocks"], their_blocks):
        loader = vc.sampling.NeighborLoader(graph, batches.flatten(), fanouts, batches.shape[1])
        edges = _count_edges(loader)
        if theirs and abs(theirs[1] - edges) > 0.1 * edges:
            raise RuntimeError(f"with {fanouts}, DGL samples {theirs[1]} edges and Vicinal {edges}")
        ours = best_time(functools.partial(_count_edges, loader), seconds, "cpu")
        label = f"{dataset.name}: {batches.shape[1]:,} seeds, {fanouts}, {edges // _BATCHES:,} edges"
        yield _compared(label, ours / _BATCHES, theirs and theirs[0] / _BATCHES, _SAMPLING_TARGET)
    for (starts, length, p, q), theirs in zip(job["walks"], their_walks):
        walk = functools.partial(vc.sampling.random_walk, graph, starts, length, p=p, q=q)
        walk()
        label = f"{dataset.name}: {len(starts):,} walks of {length}, p={p:g}, q={q:g}"
        yield _compared(label, best_time(walk, seconds, "cpu"), theirs, None)


def _nearest_by_products(clouds: Tensor, k: int) -> Tensor:
    """As DGCNN finds them."""
    scores = torch.baddbmm(clouds.square().sum(-1).unsqueeze(1), clouds, clouds.mT, alpha=-2)
    return scores.topk(k, largest=False).indices


def geometry(name: str, seconds: float) -> Iterator[Row]:
    """Building the tree counts, for both."""
    pos, workers = read_arrays(graphs.locate(name), ["pos"])["pos"], torch.get_num_threads()

    def race(
        label: str, target: float | None, ours: Callable[[], object], *theirs: Callable[[], object]
    ) -> Row:
        fastest = min(best_time(each, seconds, "cpu") for each in theirs)
        return _compared(label, best_time(ours, seconds, "cpu"), fastest, target)

    def race_at(k: int) -> Iterator[Row]:
        yield race(
            f"{Path(name).stem}: knn_graph, k={k}, SciPy",
            1,
            lambda: vc.knn_graph(pos, k, loop=True),
            lambda: cKDTree(pos).query(pos, k, workers=workers),
        )
        r = np.median(cKDTree(pos).query(pos, [k], workers=workers)[0])
        yield race(
            f"{Path(name).stem}: radius_graph, {vc.radius_graph(pos, r).num_edges:,} edges, SciPy",
            1,
            lambda: vc.radius_graph(pos, r),
            lambda: cKDTree(pos).query_pairs(r, output_type="ndarray"),
            lambda: cKDTree(pos).query_ball_point(pos, r, workers=workers, return_sorted=False),
        )

    for k in 8, 32:
        yield from race_at(k)
    clouds, batch = torch.randn(16, 1024, 64), torch.arange(16).repeat_interleave(1024)
    yield race(
        "16 clouds of 1,024 in 64-D noise: knn_graph, k=20, torch.topk",
        None,
        lambda: vc.knn_graph(clouds.flatten(0, 1), 20, batch, loop=True),
        lambda: _nearest_by_products(clouds, 20),
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench sampling", description=__doc__)
    real = "VICINAL_DATA" in os.environ
    parser.add_argument(
        "--graphs",
        nargs="*",
        default=["citation", "social", *["web_cnr2000"] * real],
        help="as for ./dev bench (citation, social, and with VICINAL_DATA web_cnr2000)",
    )
    parser.add_argument(
        "--points", nargs="*", default=["bunny"] * real, help="files with `pos` (with VICINAL_DATA, bunny)"
    )
    parser.add_argument("--seconds", type=float, default=0.4, help="to repeat each case for (0.4)")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)
    print(f"{machine.describe('cpu')}; {torch.get_num_threads()} threads.")
    samples = [row for name in options.graphs for row in sampling(graphs.load(name), options.seconds)]
    searches = [row for name in options.points for row in geometry(name, options.seconds)]
    for title, peer, rows in ("Sampling, ms", "DGL", samples), ("Nearby points, ms", "peer", searches):
        if rows:
            print("\n" + markdown.table([title, "Vicinal", peer, "speed-up", "target"], rows))


if __name__ == "__main__":
    main()
