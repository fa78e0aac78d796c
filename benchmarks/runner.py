"""Makes a case, and has each peer measured on it in a process of its own."""

import os
import pickle
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

import vicinal as vc
from benchmarks.peers import VICINAL, Peer
from benchmarks.records import OUT_OF_MEMORY, Case, Failure, Measurement
from benchmarks.worker import Job
from benchmarks.workloads import Input, Workload

_ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Settings:
    heads: int
    head_width: int
    threads: int
    seconds: float
    memory_limit: int


@dataclass(frozen=True)
class Contender:
    peer: Peer
    huge_pages: bool = False

    @property
    def name(self) -> str:
        return f"{self.peer.name}, huge pages" if self.huge_pages else self.peer.name


OURS = Contender(VICINAL)


@dataclass(frozen=True)
class Result:
    workload: str
    contender: Contender
    outcome: Measurement | Failure


def make_case(workload: Workload, graph: vc.Graph, settings: Settings) -> Case:
    generator = torch.Generator().manual_seed(0)
    inputs = workload.make_inputs(
        graph.num_dst, graph.num_edges, settings.heads, settings.head_width, torch.float32, generator
    )
    edge_index = graph.edge_index
    # On the meta device the reference gives the output's shape without computing anything.
    output = workload.reference(
        edge_index.to("meta"), graph.num_dst, *(tensor.to("meta") for tensor in inputs)
    )
    return Case(
        workload.name,
        edge_index,
        graph.num_dst,
        [tensor.detach() for tensor in inputs],
        upstream=torch.randn(output.shape, generator=generator),
        input_is_per_edge=[kind is Input.EDGE_SCALARS for kind in workload.inputs],
        output_is_per_edge=workload.returns_edges,
    )


def run_case(
    workload: Workload, graph: vc.Graph, contenders: Sequence[Contender], settings: Settings
) -> Iterator[Result]:
    """Measures Vicinal and then, if it gave answers to check them against, each of `contenders`."""
    with tempfile.TemporaryDirectory(prefix="vicinal-bench-") as name:
        folder = Path(name)
        make_case(workload, graph, settings).save(folder / "case.pt")
        ours = _run_worker(OURS, folder, settings)
        yield Result(workload.name, OURS, ours)
        if isinstance(ours, Measurement):
            for contender in contenders:
                if contender.peer.supports(workload.name):
                    yield Result(workload.name, contender, _run_worker(contender, folder, settings))


def _run_worker(contender: Contender, folder: Path, settings: Settings) -> Measurement | Failure:
    job = Job(
        contender.peer.module,
        case_file=folder / "case.pt",
        answers_file=folder / "answers.pt",
        writes_answers=contender == OURS,
        threads=settings.threads,
        seconds=settings.seconds,
        memory_limit=settings.memory_limit,
    )
    environment = os.environ | {
        "OMP_NUM_THREADS": str(settings.threads),
        "THP_MEM_ALLOC_ENABLE": str(int(contender.huge_pages)),
        "DGLBACKEND": "pytorch",
        # Both compilers start with an empty cache, so that their first calls compare.
        "VICINAL_CACHE_DIR": str(folder / "vicinal"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
    }
    outcome_file = folder / "outcome.pickle"
    command = [str(contender.peer.python), "-m", "benchmarks.worker", str(outcome_file)]
    process = subprocess.run(
        command, input=pickle.dumps(job), env=environment, cwd=_ROOT, capture_output=True
    )
    if process.returncode == -signal.SIGKILL:  # how Linux ends a process when memory runs out
        return OUT_OF_MEMORY
    if process.returncode != 0:
        return Failure(
            "failed", f"exit status {process.returncode}\n{process.stderr.decode(errors='replace')}"
        )
    return pickle.loads(outcome_file.read_bytes())
