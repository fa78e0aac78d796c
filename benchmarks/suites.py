"""The two sets of measurements: what each runs by default, and what it is meant to reach."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.layers import LAYERS
from benchmarks.workloads import KERNELS

MEAN = "geo. mean"
_MEAN_TARGETS = {"citation": 10, "social": 10, "web_cnr2000": 10, "tolokers": 8, "cora": 4, "nci1-batch": 4}


@dataclass(frozen=True)
class Target:
    """How many times better than the fastest peer, in its default settings, training is meant to be."""

    speed: float | None = None
    memory: float | None = None


@dataclass(frozen=True)
class Suite:
    workloads: tuple[str, ...]
    peers: tuple[str, ...]
    graph: str
    widths: tuple[int, ...]
    seconds: float
    target: Callable[[str, str, int], Target]  # of a workload, on a graph, at a width
    gpu_target: Callable[[str, str, int], Target] = lambda *_: Target()


def _workload_target(workload: str, graph: str, width: int) -> Target:
    if width != 128 or graph not in _MEAN_TARGETS:
        return Target(speed=None if workload == MEAN else 1)
    if workload == MEAN:
        return Target(speed=_MEAN_TARGETS[graph])
    if graph in ("social", "tolokers"):  # where DGL runs from the cache
        return Target(speed={"sum": 1.3, "pna": 1.3, "max": 1}.get(workload, 2))
    if graph == "citation" and workload in ("gat", "gatv2", "transformer"):
        return Target(speed=8)
    return Target(speed=1 if graph in ("cora", "nci1-batch") else 2)


def _workload_gpu_target(workload: str, graph: str, width: int) -> Target:
    if graph not in ("citation", "social") or width != 128 or workload == MEAN:
        return Target()
    return Target(speed={"sum": 1, "weighted": 1, "max": 2, "dot": 2, "pna": 2}.get(workload, 4))


def _layer_target(workload: str, graph: str, width: int) -> Target:
    if width not in (32, 128) or workload == MEAN:
        return Target()
    if workload in LAYERS and LAYERS[workload].multiplies_per_edge:
        return Target(speed=2 if width == 32 else 1.2)
    return Target(speed=5, memory=5)


SUITES = {
    "workloads": Suite(
        tuple(KERNELS),
        peers=("pyg", "pyg-compiled", "torch.sparse", "dgl"),
        graph="citation",
        widths=(128,),
        seconds=2,
        target=_workload_target,
        gpu_target=_workload_gpu_target,
    ),
    "layers": Suite(
        ("edgeconv", "edgeconv_split", *LAYERS),
        peers=("pyg", "pyg-compiled"),
        graph="small",
        widths=(32, 128),
        seconds=1,
        target=_layer_target,
    ),
}
