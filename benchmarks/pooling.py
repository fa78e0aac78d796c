"""Times batching and pooling beside PyG on molecules: forward and backward, where there is a backward."""

import argparse
import copy
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch_geometric.nn as gnn
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric import data as pyg_data
from torch_geometric import loader as pyg_loader
from torch_geometric.nn.pool.select.topk import topk
from torch_geometric.utils import softmax

import vicinal as vc
from benchmarks import graphs, machine, markdown
from benchmarks.worker import best_time, find_disagreement
from examples.graph_classification import Sample, load_samples

# A function that makes an input, which is not timed, and one that takes it.
Contestant = tuple[Callable[[], Any], Callable[[Any], object]]
# It takes features, then a `Batch` twice, or an edge_index and a batch vector.
Operation = Callable[[Tensor, Any, Any], Tensor]

_BATCH_SIZE = 128
_FEWEST_ROUNDS = 3


def _race(contestants: list[Contestant], seconds: float, device: str) -> list[float]:
    """The best time of each. They take turns, so that a busy moment slows all."""

    def once(prepare: Callable[[], Any], run: Callable[[Any], object]) -> float:
        return best_time(functools.partial(run, prepare()), 0, device)

    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        rounds.append([once(*contestant) for contestant in contestants])
    return [min(times) for times in zip(*rounds, strict=True)]


def _row(label: str, theirs: float, *ours: float) -> list[str]:
    return [label, f"{theirs * 1e3:.3f}", *(f"{theirs / each:.2f}×" for each in ours)]


def _operations(width: int, count: int, device: str) -> Iterator[tuple[str, Operation, Operation]]:
    """Vicinal's and PyG's. PyG is told the `count` of graphs, which spares it a search."""

    def over_graphs(function: Callable[..., Tensor], **options: Any) -> Operation:
        return lambda x, _, batch: function(x, batch, **options)

    def twins(name: str, *arguments: Any) -> list[torch.nn.Module]:
        layers = [getattr(library, name)(*copy.deepcopy(arguments)).to(device) for library in (vc.nn, gnn)]
        layers[0].load_state_dict(layers[1].state_dict())
        return layers

    for name in "global_add_pool", "global_mean_pool", "global_max_pool":
        yield name, *(over_graphs(getattr(library, name), size=count) for library in (vc.nn, gnn))
    yield "global_softmax", over_graphs(vc.nn.global_softmax), over_graphs(softmax, num_nodes=count)
    yield (
        "global_broadcast",
        over_graphs(vc.nn.global_broadcast),
        lambda y, _, batch: y.index_select(0, batch),
    )
    yield (
        "global_top_k",
        lambda x, _, batch: vc.nn.global_top_k(x, batch, ratio=0.5),
        lambda x, _, batch: topk(x, 0.5, batch),
    )
    for name, *arguments in [
        ("AttentionalAggregation", torch.nn.Linear(width, 1)),
        ("Set2Set", width, 3),
        ("SortAggregation", 30),
    ]:
        yield name, *(over_graphs(layer, dim_size=count) for layer in twins(name, *arguments))
    ours, theirs = twins("SAGPooling", width)
    yield (
        "SAGPooling",
        lambda x, g, batch: ours(x, g, batch=None if batch is g else batch)[0],
        lambda x, g, batch: theirs(x, g, batch=batch)[0],
    )


def _step(operation: Operation, x: Tensor, upstream: Tensor, inputs: tuple[Any, Any]) -> dict[str, Tensor]:
    out = operation(x, *inputs)
    return (
        {"output": out, "gradient": torch.autograd.grad(out, x, upstream)[0]}
        if x.requires_grad
        else {"output": out}
    )


def _time_pooling(samples: list[Sample], width: int, seconds: float, device: str) -> Iterator[list[str]]:
    batch = vc.batch(graph for graph, _, _ in samples).to(device)
    edges, owners, count = batch.edge_index, batch.batch, batch.num_graphs
    shapes = {"global_broadcast": (count, width), "global_top_k": (len(owners),)}

    def tensors() -> tuple[Tensor, Tensor]:
        return edges.clone(), owners.clone()

    def new_batch() -> tuple[vc.Batch, vc.Batch]:
        fresh = vc.Batch(edges, owners, count)
        return fresh, fresh

    for name, ours, theirs in _operations(width, count, device):
        x = torch.randn(shapes.get(name, (len(owners), width)), device=device)
        x.requires_grad_(name != "global_top_k")
        upstream = torch.randn_like(ours(x, batch, batch), dtype=x.dtype)
        our_step, their_step = (functools.partial(_step, each, x, upstream) for each in (ours, theirs))
        if failure := find_disagreement(their_step(tensors()), our_step((batch, batch))):
            raise RuntimeError(f"PyG's {name} {failure}")
        contestants: list[Contestant] = [
            (tensors, their_step),
            (lambda: (batch, batch), our_step),
            (new_batch, our_step),
            (tensors, our_step),
        ]
        yield _row(f"{name}, {count:,} graphs", *_race(contestants, seconds, device))


def _time_collating(samples: list[Sample], seconds: float, device: str) -> Iterator[list[str]]:
    """Samples are joined on the CPU, and then move to the device."""
    data = [pyg_data.Data(x, graph.edge_index, y=torch.tensor([y])) for graph, x, y in samples]

    def move(parts: Sequence[Any]) -> list[Any]:
        return [part.to(device) for part in parts]

    for count in _BATCH_SIZE, len(samples):
        contestants: list[Contestant] = [
            (lambda n=count: data[:n], lambda part: pyg_data.Batch.from_data_list(part).to(device)),
            (lambda n=count: samples[:n], lambda part: move(vc.collate(part))),
        ]
        yield _row(f"collate, {count:,} graphs", *_race(contestants, seconds, device))
    contestants = [
        (
            lambda: pyg_loader.DataLoader(data, _BATCH_SIZE, shuffle=True),
            lambda loader: [each.to(device) for each in loader],
        ),
        (
            lambda: DataLoader(samples, _BATCH_SIZE, shuffle=True, collate_fn=vc.collate),
            lambda loader: [move(each) for each in loader],
        ),
    ]
    yield _row(f"an epoch of a DataLoader, {_BATCH_SIZE} at a time", *_race(contestants, seconds, device))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench pooling", description=__doc__)
    add = parser.add_argument
    add("--data", default="nci1", help="graphs in VICINAL_DATA, or an .npz file like it (nci1)")
    add("--width", type=int, default=64, help="of the features (64)")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--seconds", type=float, default=0.5, help="how long to repeat each row for (0.5)")
    options = parser.parse_args()
    seconds, device = options.seconds, options.device
    torch.manual_seed(0)
    samples = load_samples(graphs.locate(options.data))
    print(f"{machine.describe(device)}; {torch.get_num_threads()} threads. Speed-ups; the target is 1×.\n")
    print(markdown.table(["", "PyG, ms", "Vicinal"], list(_time_collating(samples, seconds, device))), "\n")
    rows = [
        row
        for part in (samples[:_BATCH_SIZE], samples)
        for row in _time_pooling(part, options.width, seconds, device)
    ]
    print(markdown.table(["", "PyG, ms", "Same Batch", "New Batch", "New tensors"], rows))


if __name__ == "__main__":
    main()
