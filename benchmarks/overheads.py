"""Times what the tables of training leave out, and prints each figure beside its target."""

import argparse
import functools
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse
import torch
from torch_geometric.nn import SimpleConv

import vicinal as vc
from benchmarks import graphs, machine, markdown
from benchmarks.worker import best_time
from benchmarks.workloads import WORKLOADS, neighbor_sum
from vicinal.explain import Report

Row = list[str]
Step = Callable[[], object]

_FIRST_CALL = """
import time, torch, vicinal as vc
from benchmarks.worker import warm_up_autograd
from benchmarks.workloads import gat
warm_up_autograd("cpu")
graph = vc.Graph(torch.randint(100, (2, 1000)), 100)
inputs = [torch.randn(100, *row, requires_grad=True) for row in [(8, 16), (8,), (8,)]]
start = time.perf_counter()
gat(graph, *inputs).sum().backward()
print(time.perf_counter() - start)
"""
_ITEM_BYTES = {"f32": 4, "i32": 4, "f64": 8, "i64": 8, "bool": 1}


def _race(*steps: Step, seconds: float = 0.3) -> list[float]:
    """The best time of each. They take turns, so that a busy moment slows all."""
    rounds = [[best_time(step, seconds, "cpu") for step in steps] for _ in range(4)]
    return [min(times) for times in zip(*rounds, strict=True)]


@functools.lru_cache(maxsize=1)
def _inputs(name: str, graph: vc.Graph) -> list[torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    return WORKLOADS[name].make_inputs(graph.num_dst, graph.num_edges, 8, 16, torch.float32, generator)


def _training(name: str, graph: vc.Graph, schedule: vc.Schedule | None = None) -> Step:
    kernel, inputs = WORKLOADS[name].kernel, _inputs(name, graph)
    kernel = kernel.with_schedule(schedule) if schedule else kernel
    upstream = torch.randn_like(kernel(graph, *inputs))
    return lambda: torch.autograd.grad(kernel(graph, *inputs), inputs, upstream)


def building(graph: vc.Graph) -> Iterator[Row]:
    order = torch.randperm(graph.num_edges, generator=torch.Generator().manual_seed(0))
    edges, size = graph.edge_index[:, order].contiguous(), graph.num_dst
    entries = np.ones(graph.num_edges, dtype=np.float32), tuple(edges.numpy()[::-1])
    ours, theirs = _race(
        lambda: vc.Graph(edges, size).in_degree, lambda: scipy.sparse.coo_array(entries, (size, size)).tocsr()
    )
    yield ["sorting edges, against SciPy", f"{ours * 1e3:.1f} ms, {theirs / ours:.1f}× as fast", "2×"]

    kernel, x = neighbor_sum.with_schedule(vc.Schedule(order="adaptive")), torch.ones(size, 128)
    fresh = vc.Graph(edges, size)
    times = [best_time(lambda: kernel(fresh, x), 0, "cpu") for _ in range(16)]
    yield ["finding communities, once", f"{(max(times[1:]) - min(times)) * 1e3:.0f} ms", ""]


def first_call(_: vc.Graph) -> Iterator[Row]:
    def seconds(folder: str) -> float:
        environment = os.environ | {"VICINAL_CACHE_DIR": folder}
        return float(subprocess.check_output([sys.executable, "-c", _FIRST_CALL], env=environment))

    with tempfile.TemporaryDirectory() as folder:
        yield ["gat's first call, cold", f"{seconds(folder) * 1e3:.0f} ms", "500 ms"]
        yield [
            "gat's first call, from disk",
            f"{min(seconds(folder) for _ in range(3)) * 1e3:.0f} ms",
            "30 ms",
        ]


def tiny_call(_: vc.Graph) -> Iterator[Row]:
    edges, x = torch.randint(10, (2, 20)), torch.randn(10, 128)
    graph, peer, leaf = vc.Graph(edges, 10), SimpleConv(), x.clone().requires_grad_()
    for label, target, steps in [
        ("forward", "1×", [lambda: neighbor_sum(graph, x), lambda: peer(x, edges)]),
        (
            "training",
            "1.5×",
            [
                lambda: torch.autograd.grad(neighbor_sum(graph, leaf), leaf, x),
                lambda: torch.autograd.grad(peer(leaf, edges), leaf, x),
            ],
        ),
    ]:
        ours, theirs = _race(*steps)
        yield [
            f"20 edges, {label}, against SimpleConv",
            f"{ours * 1e6:.0f} µs, {ours / theirs:.2f}× as long",
            target,
        ]


def threads(graph: vc.Graph) -> Iterator[Row]:
    count = torch.get_num_threads()

    def on(threads: int, step: Step) -> Step:
        return lambda: (torch.set_num_threads(threads), step())

    for name in "gatv2", "gated", "edgeconv":
        step = _training(name, graph)
        one, every = _race(on(1, step), on(count, step), seconds=0)
        yield [f"{name} on {count} threads, against one", f"{one / every:.2f}× as fast", "1.7× on two"]


def tuning(graph: vc.Graph) -> Iterator[Row]:
    for name, workload in WORKLOADS.items():
        best = workload.kernel.tune(graph, *_inputs(name, graph), progress=False)
        default, tuned = _race(_training(name, graph), _training(name, graph, best))
        yield [f"{name}, against its tuned schedule", f"{default / tuned:.2f}× as long", "1.15×"]


def _bytes_moved(report: Report, graph: vc.Graph) -> int:
    """A stage moves each of its buffers once, and a traversal the far end's row for each edge."""
    plans = "".join(text for key, text in report.ir.items() if key.endswith("fuse_into_stages"))
    rows = {"vertex": graph.num_dst, "edge": graph.num_edges, "": 1}
    total = 0
    for stage in plans.split("# stage ")[1:]:
        nodes = re.findall(r"%(\d+) = (\w+ \w*).* : (\w+)(?:\[(.*)\])?@?(\w*)", stage)
        returned = re.findall(r"%(\d+)", stage.rpartition("return")[2].partition("\n")[0])
        far = {"by dst": "gather src", "by src": "gather dst"}.get(stage[:6])
        for number, operation, dtype, shape, domain in nodes:
            if operation in ("input ", far) or number in returned:
                total += (
                    rows[domain] * _ITEM_BYTES[dtype] * math.prod(map(int, filter(None, shape.split(","))))
                )
    return total


def bandwidth(graph: vc.Graph) -> Iterator[Row]:
    large = torch.ones(1 << 27)
    peak = large.nbytes / best_time(large.sum, 1, "cpu")
    yield ["reading memory, by torch.sum", f"{peak / 1e9:.0f} GB/s", ""]
    for name, workload in WORKLOADS.items():
        rate = _bytes_moved(workload.kernel.explain(graph, *_inputs(name, graph)), graph)
        rate /= _race(_training(name, graph))[0]
        yield [f"{name}, rows moved", f"{rate / 1e9:.0f} GB/s, {rate / peak:.0%} of that", ""]


_PARTS = {part.__name__: part for part in [building, first_call, tiny_call, threads, bandwidth, tuning]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench overheads", description=__doc__)
    parser.add_argument("--graph", default="citation", help="as for ./dev bench (citation)")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS), help="to measure (all)")
    options = parser.parse_args()
    dataset = graphs.load(options.graph)
    print(f"{machine.describe('cpu')}; {torch.get_num_threads()} threads. On {dataset}.\n")
    rows = [row for part in options.parts for row in _PARTS[part](dataset.graph)]
    print(markdown.table(["", "Measured", "Target"], rows))


if __name__ == "__main__":
    main()
