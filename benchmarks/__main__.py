"""Times Vicinal beside its peers, after checking that their results agree, and prints Markdown tables."""

import argparse
import functools
import itertools
import json
import math
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from tqdm import tqdm

from benchmarks import graphs, machine, memory
from benchmarks.cases import make_case
from benchmarks.layers import LAYERS
from benchmarks.peers import PEERS
from benchmarks.records import OUT_OF_MEMORY, Case, Failure
from benchmarks.report import Report
from benchmarks.runner import OURS, Contender, Result, Runner, Settings
from benchmarks.suites import MEAN, SUITES, Suite
from benchmarks.workloads import BY_HAND


def _positive(kind: type[int | float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be positive, not {text}")
        return value

    return positive_number


def _make_parser(suite: Suite) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="./dev bench layers times the layers of docs/examples instead, with these options. DGL runs "
        "in the Python that VICINAL_DGL_PYTHON names. ./dev help lists the other benchmarks.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    generated = ", ".join(graphs.GENERATED)
    installed = [name for name in suite.peers if PEERS[name].python]
    spare_gb = round(0.8 * memory.available() / 1e9, 1)
    add(
        "--graphs",
        nargs="+",
        default=[suite.graph],
        help=f"{generated}, star, a name in VICINAL_DATA, FILE.npz; NAME-shuffled, NAME-batch",
    )
    add(
        "--workloads",
        nargs="+",
        choices=suite.workloads,
        default=suite.workloads,
        metavar="NAME",
        help="to time",
    )
    add("--peers", nargs="*", choices=PEERS, default=installed, metavar="NAME", help="any of %(choices)s")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where every peer runs")
    add("--huge-pages", action="store_true", help="measure each peer again with THP_MEM_ALLOC_ENABLE=1")
    add("--forward", action="store_true", help="also time the forward pass alone")
    add("--cold", action="store_true", help="start torch.compile with an empty cache, as Vicinal always is")
    add("--width", nargs="+", type=_positive(int), default=suite.widths, help="features, over all heads")
    add(
        "--heads",
        type=_positive(int),
        default=8,
        help="attention heads, or the most that divide both this and the width",
    )
    add("--dtype", choices=["float32", "float64", "bfloat16"], default="float32", help="of the features")
    add("--new-graphs", action="store_true", help="count building the graph in every call")
    add("--threads", type=_positive(int), default=torch.get_num_threads(), help="for every peer")
    add("--seconds", type=_positive(float), default=suite.seconds, help="how long to repeat a call for")
    add("--memory-gb", type=_positive(float), default=spare_gb, help="the most that one peer may allocate")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    return parser


def _choose_contenders(names: Sequence[str], huge_pages: bool) -> list[Contender]:
    for name in names:
        python = PEERS[name].python
        if not python or not shutil.which(python):
            raise ValueError(f"{name} is not installed" + (f": there is no {python}" if python else ""))
    settings = [False, True] if huge_pages else [False]
    return [Contender(PEERS[name], setting) for setting in settings for name in dict.fromkeys(names)]


def _choose_datasets(graph_names: Sequence[str], workloads: Sequence[str]) -> list[dict[str, graphs.Dataset]]:
    """For each graph, what each workload runs on: that graph, unless it needs a data set of its own."""
    load = functools.cache(graphs.load)
    own = {name: layer.graph for name, layer in LAYERS.items()}
    return [{workload: load(own.get(workload) or name) for workload in workloads} for name in graph_names]


def _rivals(workload: str, contenders: Sequence[Contender], device: str) -> list[Contender]:
    if any(workload == variant.name for variant in BY_HAND.values()):
        return []
    return [contender for contender in contenders if contender.peer.supports(workload, device)]


def _measure(
    settings: Settings,
    datasets: dict[str, graphs.Dataset],
    make: Callable[[str, graphs.Dataset], Case],
    contenders: Sequence[Contender],
) -> list[Result]:
    results = []
    rivals = {workload: _rivals(workload, contenders, settings.device) for workload in datasets}
    total = sum(1 + len(each) for each in rivals.values())
    with Runner(settings) as runner, tqdm(total=total, unit="run") as bar:
        for workload, dataset in datasets.items():
            bar.set_postfix_str(f"{workload} on {dataset.name}")
            for result in runner.run(make(workload, dataset), rivals[workload]):
                if isinstance(failure := result.outcome, Failure):
                    bar.write(
                        f"{workload}, {result.contender.name}: {failure.reason}. {failure.detail}", sys.stderr
                    )
                results.append(result)
                bar.update()
    return results


def _heading(datasets: dict[str, graphs.Dataset], width: int) -> str:
    users = defaultdict(list)
    for workload, dataset in datasets.items():
        users[str(dataset)].append(workload)
    lines = [f"- On {dataset}: {', '.join(workloads)}." for dataset, workloads in users.items()]
    return "\n".join(["", f"## Width {width}", "", *lines, ""])


def _is_fault(result: Result) -> bool:
    """A peer that runs out of memory is a finding. Any other failure makes the comparison unsound."""
    return isinstance(result.outcome, Failure) and (
        result.contender == OURS or result.outcome != OUT_OF_MEMORY
    )


def main(arguments: Sequence[str]) -> int:
    named = bool(arguments) and arguments[0] in SUITES
    suite = SUITES[arguments[0] if named else "workloads"]
    parser = _make_parser(suite)
    options = parser.parse_args(arguments[1:] if named else arguments)
    if options.dtype != "float32" and any(name in LAYERS for name in options.workloads):
        parser.error("the layers are measured in float32 only")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"--device cuda needs a GPU, and PyTorch {torch.__version__} finds none")
    try:
        contenders = _choose_contenders(options.peers, options.huge_pages)
        chosen_datasets = _choose_datasets(options.graphs, options.workloads)
    except (TypeError, ValueError) as error:
        parser.error(str(error))
    memory_limit = int(options.memory_gb * 1e9)
    settings = Settings(
        options.device,
        options.threads,
        options.seconds,
        options.forward,
        memory_limit,
        options.cold,
        options.new_graphs,
    )

    described = machine.describe(options.device)
    print(f"{described}; {options.threads} threads. {options.dtype}, in up to {options.heads} heads.")
    print("Times are the best of the calls after a first, checked one. Ratios are against the fastest peer.")
    print("Peak memory in training counts inputs, outputs and their gradients; extra memory is the rest.")
    print(
        f"Vicinal compiles afresh, and torch.compile {'too' if options.cold else 'keeps its cache'}.",
        flush=True,
    )
    rows, faulty = [], False
    target = suite.gpu_target if options.device == "cuda" else suite.target
    for datasets, width in itertools.product(chosen_datasets, options.width):
        results = _measure(
            settings,
            datasets,
            functools.partial(
                make_case, width=width, heads=options.heads, dtype=getattr(torch, options.dtype)
            ),
            contenders,
        )
        targets = {name: target(name, dataset.name, width) for name, dataset in datasets.items()}
        targets[MEAN] = target(MEAN, datasets[options.workloads[0]].name, width)
        print(_heading(datasets, width), Report(results, targets), sep="\n", flush=True)
        faulty |= any(map(_is_fault, results))
        rows += [
            {"graph": datasets[result.workload].name, "width": width, "workload": result.workload}
            | {"peer": result.contender.peer.name, "huge_pages": result.contender.huge_pages}
            | asdict(result.outcome)
            for result in results
        ]

    if options.json:
        context = {"machine": described, "heads": options.heads, **asdict(settings)}
        options.json.write_text(json.dumps(context | {"results": rows}, indent=2))
    return int(faulty)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
