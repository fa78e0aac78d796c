"""Times the training of every convolution of `vc.nn` beside PyG's, or plain PyTorch where PyG has none."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import torch_geometric
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map
from torch_geometric.nn.models.schnet import CFConv
from tqdm import tqdm

import vicinal as vc
from benchmarks import graphs, machine, markdown, references
from benchmarks.library_cases import CASES, HEADS, Inputs, LayerCase
from benchmarks.records import OUT_OF_MEMORY, Failure
from benchmarks.worker import best_time, find_disagreement

_PLAIN = {name: getattr(references, name) for name in ("EGNNConv", "STConv", "ASTGCN")}
_PEER = SimpleNamespace(**vars(torch_geometric.nn), CFConv=CFConv, **_PLAIN)
_TARGET = 1.0
# The two sides take turns, so that a slow spell of the machine does not fall on one alone.
_ROUNDS = 2

# Gives the outputs and the inputs' gradients by name, and the parameters' gradients.
Trainer = Callable[[], tuple[dict[str, Tensor], Sequence[Tensor]]]


class Times(NamedTuple):
    peer: float
    ours: float
    needed_float64: bool


def _trainer(layer: nn.Module, arguments: Any, device: str, dtype: torch.dtype, as_edges: bool) -> Trainer:
    """The forward pass and every gradient, from a dense upstream one."""

    def place(value: Any) -> Any:
        if isinstance(value, vc.Graph):
            return value.edge_index.to(device) if as_edges else value.to(device)
        moved = value.detach().to(device, dtype if value.is_floating_point() else None)
        return moved.requires_grad_(value.requires_grad)

    layer, arguments = layer.to(device, dtype), tree_map(place, arguments)
    inputs = [x for x in tree_leaves(arguments) if isinstance(x, Tensor) and x.requires_grad]
    parameters = [parameter for _, parameter in sorted(layer.named_parameters())]
    upstream: list[Tensor] = []

    def train() -> tuple[dict[str, Tensor], Sequence[Tensor]]:
        outputs = tree_leaves(layer(*arguments))
        if not upstream:
            generator = torch.Generator().manual_seed(0)
            upstream.extend(torch.randn(y.shape, generator=generator).to(y) for y in outputs)
        gradients = torch.autograd.grad(outputs, inputs + parameters, upstream, materialize_grads=True)
        results = {f"output {i}": y.detach() for i, y in enumerate(outputs, 1)}
        results |= {f"the gradient of input {i}": x for i, x in enumerate(gradients[: len(inputs)], 1)}
        return results, gradients[len(inputs) :]

    return train


def _results(train: Trainer) -> dict[str, Tensor]:
    """The parameters count as one, since the gradient of a bias before a softmax is nothing but rounding."""
    results, gradients = train()
    if gradients:
        results["the parameters' gradient"] = torch.cat([gradient.flatten() for gradient in gradients])
    return results


def _measure(case: LayerCase, inputs: Inputs, options: argparse.Namespace) -> Times | Failure:
    torch.manual_seed(0)
    ours, peer, arguments = case.build(vc.nn, inputs), case.build(_PEER, inputs), case.call(inputs)
    peer.load_state_dict(ours.state_dict())

    def trainers(dtype: torch.dtype) -> list[Trainer]:
        sides = (peer, True), (ours, options.edge_index)
        return [_trainer(layer, arguments, options.device, dtype, as_edges) for layer, as_edges in sides]

    both = trainers(torch.float32)
    theirs, answers = map(_results, both)
    if failure := find_disagreement(
        theirs, {name: y for name, y in answers.items() if name.startswith("output")}
    ):
        return failure
    needs_float64 = find_disagreement(theirs, answers) is not None
    del theirs, answers
    rounds = [
        [best_time(train, options.seconds / _ROUNDS, options.device) for train in both]
        for _ in range(_ROUNDS)
    ]
    # Rounding decides on which side of a kink or a tie a value falls, and that changes whole gradients.
    if needs_float64 and (failure := find_disagreement(*map(_results, trainers(torch.float64)))):
        return failure
    return Times(*map(min, zip(*rounds)), needs_float64)


def _cells(outcome: Times | Failure) -> list[str]:
    if isinstance(outcome, Failure):
        return ["", "", outcome.reason]
    ratio = outcome.peer / outcome.ours
    note = ("†" if outcome.needed_float64 else "") + (" MISSED" if ratio < _TARGET else "")
    return [f"{outcome.peer * 1e3:.2f}", f"{outcome.ours * 1e3:.2f}", f"{ratio:.2f}×{note}"]


def _geometric_mean(outcomes: Sequence[Times | Failure]) -> str:
    logs = [math.log(each.peer / each.ours) for each in outcomes if isinstance(each, Times)]
    return f"{math.exp(sum(logs) / len(logs)):.2f}×" if logs else ""


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench library", description=__doc__)
    add, layers = parser.add_argument, list(dict.fromkeys(case.layer for case in CASES))
    add("--graphs", nargs="+", default=["tiny", "medium"], help="as for ./dev bench (tiny medium)")
    add(
        "--layers", nargs="+", choices=layers, default=layers, metavar="NAME", help="any of %(choices)s (all)"
    )
    add("--width", type=int, default=64, help=f"of features and results, a multiple of {HEADS} (64)")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where both sides run (cpu)")
    add("--edge-index", action="store_true", help="give Vicinal the edge_index too, and not a vc.Graph")
    add("--seconds", type=float, default=0.4, help="how long to repeat a call for (0.4)")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = _make_parser()
    options = parser.parse_args(arguments)
    if options.width < 1 or options.width % HEADS:
        parser.error(f"--width must be a positive multiple of {HEADS}, not {options.width}")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"--device cuda needs a GPU, and PyTorch {torch.__version__} finds none")
    try:
        datasets = [graphs.load(name) for name in options.graphs]
    except (TypeError, ValueError) as error:
        parser.error(str(error))
    torch.backends.cudnn.allow_tf32 = False  # by default cuDNN alone would round to ten bits
    cases = [case for case in CASES if case.layer in options.layers]
    columns: list[list[Times | Failure]] = []
    for dataset in datasets:
        columns.append([])
        inputs = Inputs(dataset.graph, options.width)
        for case in tqdm(cases, dataset.name, unit="layer"):
            try:
                outcome = _measure(case, inputs, options)
            except torch.OutOfMemoryError:
                outcome = OUT_OF_MEMORY
            if isinstance(outcome, Failure):
                tqdm.write(f"{case.name} on {dataset.name}: {outcome.reason}. {outcome.detail}", sys.stderr)
            columns[-1].append(outcome)

    described, threads = machine.describe(options.device), torch.get_num_threads()
    print(f"{described}, PyG {torch_geometric.__version__}; {threads} threads. Target: {_TARGET:g}× or more.")
    print(
        f"Forward and backward in float32, {options.width} wide. Both sides get edges sorted by destination."
    )
    print(*(f"- {dataset}." for dataset in datasets), "", sep="\n")
    header = [
        "Layer",
        *(cell for each in datasets for cell in (f"{each.name}: PyG, ms", "Vicinal, ms", "Speed-up")),
    ]
    rows = [
        [
            case.name + "*" * (case.layer in _PLAIN),
            *(cell for outcome in outcomes for cell in _cells(outcome)),
        ]
        for case, *outcomes in zip(cases, *columns)
    ]
    rows.append(
        ["Geometric mean", *(cell for column in columns for cell in ("", "", _geometric_mean(column)))]
    )
    print(markdown.table(header, rows))
    print("\n\\* Against plain PyTorch. † The outputs agree in float32, and the gradients in float64.")
    return int(
        any(isinstance(each, Failure) and each != OUT_OF_MEMORY for column in columns for each in column)
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
