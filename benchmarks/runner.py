"""Has each peer measured on a case, in a process of its own."""

import os
import pickle
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks.graphs import CACHE
from benchmarks.peers import VICINAL, Peer
from benchmarks.records import Case, Failure, Measurement
from benchmarks.worker import Job

_ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Settings:
    device: str
    threads: int
    seconds: float
    times_forward: bool
    memory_limit: int
    cold: bool  # whether `torch.compile` starts each case with an empty cache, as Vicinal always does
    new_graphs: bool = False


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


class Runner(ExitStack):
    """Keeps a worker for each contender, until it is closed."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._workers: dict[Contender, subprocess.Popen[bytes]] = {}

    def run(self, case: Case, contenders: Sequence[Contender]) -> Iterator[Result]:
        """Measures Vicinal and then, if it gave answers to check them against, each of `contenders`."""
        with tempfile.TemporaryDirectory(prefix="vicinal-bench-") as name:
            folder = Path(name)
            case.save(folder / "case.pt")
            ours = self._measure(OURS, folder)
            yield Result(case.workload, OURS, ours)
            if isinstance(ours, Measurement):
                for contender in contenders:
                    yield Result(case.workload, contender, self._measure(contender, folder))

    def _measure(self, contender: Contender, folder: Path) -> Measurement | Failure:
        settings = self._settings
        empty_caches = ["VICINAL_CACHE_DIR", *(["TORCHINDUCTOR_CACHE_DIR"] if settings.cold else [])]
        job = Job(
            case_file=folder / "case.pt",
            answers_file=folder / "answers.pt",
            outcome_file=folder / "outcome.pickle",
            writes_answers=contender == OURS,
            device=settings.device,
            threads=settings.threads,
            seconds=settings.seconds,
            times_forward=settings.times_forward,
            new_graphs=settings.new_graphs,
            memory_limit=settings.memory_limit,
            environment={variable: str(folder / variable) for variable in empty_caches},
        )
        if contender not in self._workers:
            self._workers[contender] = self.enter_context(self._start(contender))
        worker = self._workers[contender]
        try:
            pickle.dump(job, worker.stdin)
            return pickle.load(worker.stdout)
        except (BrokenPipeError, EOFError):
            return Failure("failed", f"its worker ended with exit status {worker.wait()}")

    def _start(self, contender: Contender) -> subprocess.Popen[bytes]:
        environment = os.environ | {
            "OMP_NUM_THREADS": str(self._settings.threads),
            "THP_MEM_ALLOC_ENABLE": str(int(contender.huge_pages)),
            "DGLBACKEND": "pytorch",
            "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor"),
            "PYTHONWARNINGS": "ignore",
        }
        command = [str(contender.peer.python), "-m", "benchmarks.worker", contender.peer.module]
        return subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, cwd=_ROOT
        )
