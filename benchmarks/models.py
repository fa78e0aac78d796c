"""Times whole training steps of PyG's own three-layer models, with and without `vc.pyg.accelerate`."""

import argparse
import copy
import functools
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from torch import Tensor
from tqdm import tqdm

import vicinal as vc
from benchmarks import graphs, machine, markdown
from benchmarks.worker import best_time
from vicinal.demo.npz import read_arrays

Batch = tuple[Tensor, Tensor, Tensor]  # features, edges, labels

_MODELS = {
    "GCN": gnn.GCN,
    "GraphSAGE": gnn.GraphSAGE,
    "GAT": functools.partial(gnn.GAT, heads=8),
    "GATv2": functools.partial(gnn.GAT, heads=8, v2=True),
}
_TARGETS = {"GCN": 6, "GraphSAGE": 3, "GAT": 8, "GATv2": 8}
_MOLECULES = 128
# A step of PyG can outlast the time allowed, and one alone is often slowed by fresh memory.
_ROUNDS = 3


def _batches(name: str, width: int) -> list[Batch]:
    """NAME-batches is NAME's molecules, 128 to a step, so that no step meets a graph that is remembered."""
    if name.endswith("-batches"):
        arrays = read_arrays(graphs.locate(name.removesuffix("-batches")), ["edge_index", "batch"])
        edges, group = (
            torch.from_numpy(arrays["edge_index"]).long(),
            torch.from_numpy(arrays["batch"]) // _MOLECULES,
        )
        parts = [
            (edges[:, group[edges[0]] == index] - (group < index).sum(), int((group == index).sum()))
            for index in range(int(group.max()))
        ]
    else:
        graph = graphs.load(name).graph
        parts = [(graph.edge_index, graph.num_dst)]
    return [(torch.randn(size, width), edges, torch.randint(width, (size,))) for edges, size in parts]


def _epoch(model: torch.nn.Module, batches: list[Batch]) -> Callable[[], float]:
    optimizer = torch.optim.Adam(model.parameters())

    def train() -> float:
        for features, edges, labels in batches:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(features, edges), labels)
            loss.backward()
            optimizer.step()
        return loss.item()

    return train


def _measure(name: str, width: int, batches: list[Batch], seconds: float) -> list[float]:
    model = _MODELS[name](width, width, 3)
    losses, times = [], []
    for each in copy.deepcopy(model), vc.pyg.accelerate(model, strict=True):
        epoch = _epoch(each, batches)
        losses.append(epoch())
        times.append(min(best_time(epoch, seconds / _ROUNDS, "cpu") for _ in range(_ROUNDS)) / len(batches))
    if abs(losses[0] - losses[1]) > 1e-3 * losses[0]:
        raise RuntimeError(f"{name}'s loss is {losses[1]} when accelerated, and otherwise {losses[0]}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench models", description=__doc__)
    add = parser.add_argument
    add("--graphs", nargs="+", default=["citation"], help="as for ./dev bench, or NAME-batches (citation)")
    add("--models", nargs="+", choices=_MODELS, default=list(_MODELS), help="to time (all)")
    add(
        "--width",
        nargs="+",
        type=int,
        default=[128],
        help="of the features and every layer, a multiple of 8 (128)",
    )
    add("--seconds", type=float, default=6, help="how long to repeat a step for (6)")
    options = parser.parse_args()
    print(f"{machine.describe('cpu')}; {torch.get_num_threads()} threads.\n")
    rows = []
    for graph, width, name in tqdm(list(itertools.product(options.graphs, options.width, options.models))):
        torch.manual_seed(0)
        plain, fast = _measure(name, width, _batches(graph, width), options.seconds)
        target = _TARGETS[name] if (graph, width) == ("citation", 128) else 1
        times = f"{plain * 1e3:.1f}", f"{fast * 1e3:.1f}", f"{plain / fast:.2f}×", f"{target}×"
        rows.append([f"{name} on {graph}, {width} wide", *times])
    print(markdown.table(["Training step", "PyG, ms", "Accelerated, ms", "Speed-up", "Target"], rows))


if __name__ == "__main__":
    main()
