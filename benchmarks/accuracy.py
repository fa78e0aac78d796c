"""Trains GCN, GAT, SGC and APPNP from `vc.nn` and from PyG over several seeds, and compares test accuracy.

For one seed both start from the same parameters and drop the same features. Each run is scored at its best
epoch on the validation set. The target is a difference within 0.7 points.
"""

import argparse
import functools
import importlib
import itertools
import multiprocessing
import os
import statistics
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from types import ModuleType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from benchmarks import graphs, markdown
from vicinal.demo import datasets
from vicinal.demo.features import DenseFeatures

_LIBRARIES = {"Vicinal": "vicinal.nn", "PyG": "torch_geometric.nn"}
# APPNP's paper uses other splits.
_PUBLISHED = {
    "cora": {"GCN": 81.5, "GAT": 83.0, "SGC": 81.0},
    "citeseer": {"GCN": 70.3, "GAT": 72.5, "SGC": 71.9},
}

Dropout = Callable[[Tensor, float], Tensor]


class GCN(nn.Module):
    learning_rate, weight_decay, epochs = 0.01, 5e-4, 200

    def __init__(self, layers: ModuleType, features: int, classes: int) -> None:
        super().__init__()
        self.hidden = layers.GCNConv(features, 16, cached=True)
        self.output = layers.GCNConv(16, classes, cached=True)

    def forward(self, x: Tensor, edges: Tensor, drop: Dropout) -> Tensor:
        return self.output(drop(self.hidden(drop(x, 0.5), edges).relu(), 0.5), edges)


class GAT(nn.Module):
    learning_rate, weight_decay, epochs = 0.005, 5e-4, 200

    def __init__(self, layers: ModuleType, features: int, classes: int) -> None:
        super().__init__()
        self.hidden = layers.GATConv(features, 8, heads=8, dropout=0.6)
        self.output = layers.GATConv(8 * 8, classes, dropout=0.6)

    def forward(self, x: Tensor, edges: Tensor, drop: Dropout) -> Tensor:
        return self.output(drop(F.elu(self.hidden(drop(x, 0.6), edges)), 0.6), edges)


class SGC(nn.Module):
    learning_rate, weight_decay, epochs = 0.2, 2e-5, 100

    def __init__(self, layers: ModuleType, features: int, classes: int) -> None:
        super().__init__()
        self.output = layers.SGConv(features, classes, K=2, cached=True)

    def forward(self, x: Tensor, edges: Tensor, drop: Dropout) -> Tensor:
        return self.output(x, edges)


class APPNP(nn.Module):
    learning_rate, weight_decay, epochs = 0.01, 5e-4, 200

    def __init__(self, layers: ModuleType, features: int, classes: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(features, 64), nn.Linear(64, classes)
        self.propagate = layers.APPNP(K=10, alpha=0.1, cached=True)

    def forward(self, x: Tensor, edges: Tensor, drop: Dropout) -> Tensor:
        return self.propagate(self.output(drop(self.hidden(drop(x, 0.5)).relu(), 0.5)), edges)


_MODELS: dict[str, Any] = {model.__name__: model for model in (GCN, GAT, SGC, APPNP)}


class Run(NamedTuple):
    data: str
    model: str
    library: str
    seed: int


@functools.cache
def _load(name: str) -> datasets.Dataset:
    return datasets.load(graphs.locate(name))


def _features(data: datasets.Dataset) -> Tensor:
    """A bag of words stays sparse, so that dropout and the first product skip its zeros."""
    x = data.features
    if isinstance(x, DenseFeatures):
        return x.rows
    starts = F.pad(x.row_starts, (0, 1), value=len(x.values))
    return torch.sparse_csr_tensor(starts, x.columns, x.values, (len(x.row_starts), data.num_features))


def _drop(x: Tensor, p: float, generator: torch.Generator) -> Tensor:
    """From a generator of its own, since the libraries draw differently for dropout on attention."""
    if x.is_sparse_csr:
        return torch.sparse_csr_tensor(
            x.crow_indices(), x.col_indices(), _drop(x.values(), p, generator), x.shape
        )
    return x * (torch.rand(x.shape, generator=generator, device=x.device) >= p) / (1 - p)


def _train(run: Run, epochs: int | None, device: str) -> float:
    """The test accuracy in %."""
    data = _load(run.data)
    layers = importlib.import_module(_LIBRARIES[run.library])
    torch.manual_seed(run.seed)
    model = _MODELS[run.model](layers, data.num_features, data.num_classes).to(device)
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        x = _features(data).to_dense() if run.model == "SGC" else _features(data)
    given = x, data.graph.edge_index, data.labels, data.train_ids, data.val_ids, data.test_ids
    x, edges, labels, train, val, test = (tensor.to(device) for tensor in given)
    drop = functools.partial(_drop, generator=torch.Generator(device).manual_seed(run.seed))
    optimizer = torch.optim.Adam(model.parameters(), model.learning_rate, weight_decay=model.weight_decay)
    history = []
    for _ in range(epochs or model.epochs):
        optimizer.zero_grad()
        F.cross_entropy(model.train()(x, edges, drop)[train], labels[train]).backward()
        optimizer.step()
        with torch.no_grad():
            correct = (model.eval()(x, edges, lambda x, _: x).argmax(-1) == labels).float()
        history.append(torch.stack([correct[val].mean(), correct[test].mean()]))
    on_val, on_test = torch.stack(history).T
    return 100 * on_test[on_val.argmax()].item()


def _train_all(runs: list[Run], options: argparse.Namespace) -> list[float]:
    train = functools.partial(_train, epochs=options.epochs, device=options.device)
    if options.processes == 1:
        return list(map(train, tqdm(runs, unit="run")))
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.processes, context, torch.set_num_threads, (1,)) as pool:
        return list(tqdm(pool.map(train, runs), total=len(runs), unit="run"))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench accuracy", description=__doc__)
    add = parser.add_argument
    add(
        "--data",
        nargs="+",
        default=list(_PUBLISHED),
        help="names in VICINAL_DATA, or .npz files (cora citeseer)",
    )
    add("--models", nargs="+", choices=_MODELS, default=list(_MODELS), help="to train (all)")
    add("--seeds", type=int, default=10, help="how many, from 0 (10)")
    add("--epochs", type=int, help="to train for (200, and 100 for SGC)")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--processes", type=int, default=len(os.sched_getaffinity(0)), help="to train in (one for each core)")
    options = parser.parse_args(arguments)
    if any(count is not None and count < 1 for count in (options.seeds, options.epochs, options.processes)):
        parser.error("--seeds, --epochs and --processes must be at least 1")
    try:
        names = {data: _load(data).name for data in options.data}
    except (TypeError, ValueError) as error:
        parser.error(str(error))

    seeds = range(options.seeds)
    runs = list(itertools.starmap(Run, itertools.product(options.data, options.models, _LIBRARIES, seeds)))
    percent = dict(zip(runs, _train_all(runs, options), strict=True))
    rows = []
    for data, model in itertools.product(options.data, options.models):
        ours, theirs = (
            [percent[Run(data, model, library, seed)] for seed in seeds] for library in _LIBRARIES
        )
        spreads = [f"{statistics.mean(side):.2f} ± {statistics.pstdev(side):.2f}" for side in (ours, theirs)]
        difference = f"{statistics.mean(ours) - statistics.mean(theirs):+.2f}"
        published = str(_PUBLISHED.get(names[data], {}).get(model, ""))
        rows.append([f"{model} on {names[data]}", *spreads, difference, published])
    print(f"Test accuracy in %: mean ± standard deviation over seeds 0 to {seeds[-1]}.\n")
    print(markdown.table(["Model", *_LIBRARIES, "Difference", "Paper"], rows))


if __name__ == "__main__":
    main()
