"""Times a whole training step of three-layer models: forward, cross-entropy, backward and Adam.

Each library runs its own layers from the same parameters, in a process of its own, and must give Vicinal's
logits. Peers get their edges sorted and with self loops, and PyG its normalisation, off the clock.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

import vicinal as vc
from benchmarks import graphs, machine, markdown
from benchmarks.peers import PEERS
from benchmarks.step_models import Task, make_layers
from benchmarks.worker import find_disagreement

_TARGETS = {"GCN": 1.5, "GraphSAGE": 1.5, "GAT": 5}
_OURS = {"vicinal": "Vicinal", "vicinal-fused": "with activation="}
_PEERS = {"pyg": "PyG", "pyg-sparse": "PyG, adj_t", "dgl": "DGL"}
_FEATURES, _CLASSES, _HEADS = 128, 40, 8


def make_task(model: str, graph: vc.Graph, hidden: int, seconds: float) -> Task:
    torch.manual_seed(0)
    widths = _FEATURES, hidden, hidden, _CLASSES
    parameters = [dict(layer.state_dict()) for layer in make_layers(vc.nn, model, widths, _HEADS)]
    features, labels = torch.randn(graph.num_dst, _FEATURES), torch.randint(_CLASSES, (graph.num_dst,))
    return Task(model, widths, _HEADS, graph.edge_index, features, labels, parameters, seconds)


def _run(library: str, folder: str, options: argparse.Namespace) -> tuple[Tensor, float] | None:
    """Nothing if the process fails, as it does when memory runs out. It has then said why."""
    environment = os.environ | {
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "THP_MEM_ALLOC_ENABLE": str(int(options.huge_pages)),
        "DGLBACKEND": "pytorch",
        "PYTHONWARNINGS": "ignore",
    }
    python = PEERS["dgl"].python if library == "dgl" else sys.executable
    command = [python, "-m", "benchmarks.step_models", library, options.device, folder]
    if subprocess.run(command, env=environment, cwd=Path(__file__).parents[1]).returncode:
        return None
    return torch.load(Path(folder, f"{library}.pt"))


def _measure(task: Task, options: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="vicinal-bench-") as folder:
        torch.save(vars(task), Path(folder, "task.pt"))
        outcomes = {library: _run(library, folder, options) for library in [*_OURS, *options.peers]}
    if not all(outcomes[library] for library in _OURS):
        raise RuntimeError(f"Vicinal's {task.model} failed")
    finished = {library: outcome for library, outcome in outcomes.items() if outcome}
    for library, (logits, _) in finished.items():
        if failure := find_disagreement({"output": logits}, {"output": finished["vicinal"][0]}):
            raise RuntimeError(f"{library}'s {task.model} disagrees: {failure.detail}")
    return {library: seconds for library, (_, seconds) in finished.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench steps", description=__doc__)
    add = parser.add_argument
    add("--graphs", nargs="+", default=["citation"], help="as for ./dev bench (citation)")
    add("--models", nargs="+", choices=_TARGETS, default=list(_TARGETS), help="to time (all)")
    add("--hidden", nargs="+", type=int, default=[128], help=f"width, a multiple of {_HEADS} (128)")
    add("--peers", nargs="*", choices=_PEERS, help="to time (PyG's two, and on the CPU DGL if it is there)")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--huge-pages", action="store_true", help="set THP_MEM_ALLOC_ENABLE=1 for every library")
    add("--seconds", type=float, default=6, help="how long to repeat a step for (6)")
    options = parser.parse_args(arguments)
    has_dgl = PEERS["dgl"].python and options.device == "cpu"
    if options.peers is None:
        options.peers = [peer for peer in _PEERS if peer != "dgl" or has_dgl]
    if "dgl" in options.peers and not has_dgl:
        parser.error("DGL runs on the CPU, with the interpreter that VICINAL_DGL_PYTHON names")
    if any(width < 1 or width % _HEADS for width in options.hidden):
        parser.error(f"--hidden must be a positive multiple of {_HEADS}, which is the number of heads")

    print(f"{machine.describe(options.device)}; {torch.get_num_threads()} threads.\n")
    rows = []
    for name, hidden, model in tqdm(list(itertools.product(options.graphs, options.hidden, options.models))):
        times = _measure(make_task(model, graphs.load(name).graph, hidden, options.seconds), options)
        fastest = min((times[peer] for peer in options.peers if peer in times), default=None)
        rows.append(
            [
                f"{model} on {Path(name).stem}, {hidden} wide",
                *(
                    f"{times[each] * 1e3:,.1f}" if each in times else "failed"
                    for each in [*_OURS, *options.peers]
                ),
                *(f"{fastest / times[ours]:.2f}×" if fastest else "" for ours in _OURS),
                f"{_TARGETS[model] if name == 'citation' else 1}×",
            ]
        )
    names = [*_OURS.values(), *(_PEERS[peer] for peer in options.peers)]
    print(markdown.table(["Training step, ms", *names, "Speed-up", "with activation=", "Target"], rows))


if __name__ == "__main__":
    main()
