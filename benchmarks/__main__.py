"""Times Vicinal beside its peers, after checking that their results agree, and prints Markdown tables."""

import argparse
import json
import math
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from tqdm import tqdm

import vicinal as vc
from benchmarks import graphs, machine, memory
from benchmarks.peers import PEERS
from benchmarks.records import OUT_OF_MEMORY, Failure
from benchmarks.report import Report
from benchmarks.runner import OURS, Contender, Result, Settings, run_case
from benchmarks.workloads import WORKLOADS


def _positive(kind: type[int | float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be positive, not {text}")
        return value

    return positive_number


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="DGL runs in the Python that VICINAL_DGL_PYTHON names. See also ./dev bench accuracy --help.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    generated = ", ".join(graphs.GENERATED)
    installed = [name for name, peer in PEERS.items() if peer.python]
    spare_gb = round(0.8 * memory.available() / 1e9, 1)
    add("--graphs", nargs="+", default=["citation"], help=f"{generated}, a name in VICINAL_DATA, FILE.npz")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME", help="to time")
    add("--peers", nargs="*", choices=PEERS, default=installed, metavar="NAME", help="any of %(choices)s")
    add("--huge-pages", action="store_true", help="measure each peer again with THP_MEM_ALLOC_ENABLE=1")
    add("--width", type=_positive(int), default=128, help="features per vertex, over all heads")
    add("--heads", type=_positive(int), default=8, help="attention heads")
    add("--threads", type=_positive(int), default=torch.get_num_threads(), help="for every peer")
    add("--seconds", type=_positive(float), default=2, help="how long to repeat each training call for")
    add("--memory-gb", type=_positive(float), default=spare_gb, help="the most that one peer may allocate")
    add("--json", type=argparse.FileType("w"), metavar="FILE", help="also write every measurement here")
    return parser


def _choose_contenders(names: Sequence[str], huge_pages: bool) -> list[Contender]:
    for name in names:
        python = PEERS[name].python
        if not python or not shutil.which(python):
            raise ValueError(f"{name} is not installed" + (f": there is no {python}" if python else ""))
    settings = [False, True] if huge_pages else [False]
    return [Contender(PEERS[name], setting) for setting in settings for name in dict.fromkeys(names)]


def _measure_graph(
    name: str, graph: vc.Graph, workloads: Sequence[str], contenders: Sequence[Contender], settings: Settings
) -> list[Result]:
    results = []
    total = sum(who.peer.supports(workload) for workload in workloads for who in [OURS, *contenders])
    with tqdm(total=total, desc=name, unit="run") as bar:
        for workload in workloads:
            bar.set_postfix_str(workload)
            for result in run_case(WORKLOADS[workload], graph, contenders, settings):
                if isinstance(failure := result.outcome, Failure):
                    bar.write(
                        f"{workload}, {result.contender.name}: {failure.reason}. {failure.detail}", sys.stderr
                    )
                results.append(result)
                bar.update()
    return results


def _is_fault(result: Result) -> bool:
    """A peer that runs out of memory is a finding. Any other failure makes the comparison unsound."""
    return isinstance(result.outcome, Failure) and (
        result.contender == OURS or result.outcome != OUT_OF_MEMORY
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _make_parser()
    options = parser.parse_args(arguments)
    if options.width % options.heads:
        parser.error(f"--width {options.width} is not a multiple of --heads {options.heads}")
    try:
        contenders = _choose_contenders(options.peers, options.huge_pages)
        chosen_graphs = {Path(name).stem: graphs.load(name) for name in options.graphs}
    except (TypeError, ValueError) as error:
        parser.error(str(error))
    settings = Settings(
        options.heads,
        options.width // options.heads,
        options.threads,
        options.seconds,
        int(options.memory_gb * 1e9),
    )

    print(f"{machine.describe()}; {options.threads} threads.")
    print(f"Features are float32, {options.width} wide, in {options.heads} heads.")
    print("Times are the best of repeated calls, and speed-ups are against the fastest peer in each column.")
    print("Extra memory is the peak in training, beyond inputs, outputs and their gradients.", flush=True)
    results = {}
    for name, graph in chosen_graphs.items():
        results[name] = _measure_graph(name, graph, options.workloads, contenders, settings)
        print(f"\n## {name}: {graph.num_dst:,} vertices, {graph.num_edges:,} edges\n")
        print(Report(name, results[name]), flush=True)

    if options.json:
        rows = [
            {"graph": name, "workload": result.workload, "peer": result.contender.peer.name}
            | {"huge_pages": result.contender.huge_pages, **asdict(result.outcome)}
            for name in results
            for result in results[name]
        ]
        with options.json as file:
            json.dump({"machine": machine.describe(), **asdict(settings), "results": rows}, file, indent=2)
    return int(any(_is_fault(result) for name in results for result in results[name]))


if __name__ == "__main__":
    sys.exit(main())
