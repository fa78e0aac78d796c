"""Checks and measures one peer on one case, alone in its process. `runner` starts it."""

import importlib
import math
import pickle
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import memory
from benchmarks.records import OUT_OF_MEMORY, Case, Failure, Measurement

# On the norm of the difference, relative to that of Vicinal's tensor: room for float32 rounding and no more.
TOLERANCE = 1e-4

_ALLOCATION_FAILED = re.compile(r"can't allocate memory|bad_alloc")


@dataclass(frozen=True)
class Job:
    peer_module: str
    case_file: Path
    answers_file: Path  # Vicinal's output and gradients
    writes_answers: bool
    threads: int
    seconds: float
    memory_limit: int


def best_time(action: Callable[[], object], seconds: float) -> float:
    """The fastest of as many runs as fit in `seconds`, and of at least two."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def find_disagreement(results: list[Tensor], answers: list[Tensor]) -> Failure | None:
    """Compares an output and its inputs' gradients with Vicinal's."""
    for position, (result, answer) in enumerate(zip(results, answers, strict=True)):
        name = f"the gradient of input {position}" if position else "the output"
        if result.shape != answer.shape:
            return Failure("disagrees", f"{name} has shape {list(result.shape)}, not {list(answer.shape)}")
        error, size = (result - answer).norm().item(), answer.norm().item()
        if not error <= TOLERANCE * size < math.inf:  # NaN fails too
            return Failure(
                "disagrees", f"{name} is {error:.3g} away from Vicinal's, whose norm is {size:.3g}"
            )
    return None


def warm_up_autograd() -> None:
    """A process's first backward pass imports large modules, whose time and memory are no peer's doing."""
    leaf = torch.ones(1, requires_grad=True)
    torch.autograd.grad(leaf * 2, leaf, torch.ones(1))


def measure(job: Job) -> Measurement | Failure:
    peer = importlib.import_module(job.peer_module, package="benchmarks.peers")
    case = Case.load(job.case_file)
    warm_up_autograd()
    baseline = memory.resident()

    start = time.perf_counter()
    prepared = peer.prepare(case.workload, case.edge_index, case.num_vertices)
    preparation = time.perf_counter() - start

    def in_peers_order(tensors: list[Tensor]) -> list[Tensor]:
        """Takes a tensor shaped like the output, then one like each input."""
        if prepared.edge_order is None:
            return tensors
        per_edge = [case.output_is_per_edge, *case.input_is_per_edge]
        return [tensor[prepared.edge_order] if flag else tensor for tensor, flag in zip(tensors, per_edge)]

    upstream, *inputs = in_peers_order([case.upstream, *case.inputs])
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    del case.inputs[:]  # or an edge tensor would be held in both orders

    def train() -> list[Tensor]:
        output = prepared.function(*inputs)
        return [output.detach(), *torch.autograd.grad(output, inputs, upstream)]

    start = time.perf_counter()
    results = train()
    first_call = time.perf_counter() - start
    if job.writes_answers:
        torch.save(results, job.answers_file)
    elif failure := find_disagreement(
        results, in_peers_order(torch.load(job.answers_file, weights_only=True))
    ):
        return failure
    result_bytes = sum(result.nbytes for result in results)
    del results

    memory.reset_peak()
    training = best_time(train, job.seconds)
    extra_bytes = max(0, memory.peak() - baseline - result_bytes)
    with torch.no_grad():
        forward = best_time(lambda: prepared.function(*inputs), job.seconds / 2)
    return Measurement(forward, training, preparation, max(0, first_call - training), extra_bytes)


def main(outcome_file: Path) -> None:
    job = pickle.load(sys.stdin.buffer)
    memory.limit(job.memory_limit)
    torch.set_num_threads(job.threads)
    try:
        outcome = measure(job)
    except Exception as error:
        if not isinstance(error, MemoryError) and not _ALLOCATION_FAILED.search(str(error)):
            raise
        outcome = OUT_OF_MEMORY
    outcome_file.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
