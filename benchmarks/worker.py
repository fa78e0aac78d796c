"""Checks and measures one peer, on each case that `runner` sends.

Imports take seconds, so they happen once. Each case then gets a forked process, with its own peak memory.
On a GPU they share the process, since CUDA does not survive a fork.
"""

import gc
import importlib
import math
import os
import pickle
import re
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from benchmarks import gpu_memory, memory
from benchmarks.records import OUT_OF_MEMORY, Case, Failure, Measurement, Operand

# On the norm of the difference, relative to that of Vicinal's tensor: room for float32 rounding and no more.
TOLERANCE = 1e-4
# In bfloat16 maxima tie, and libraries share their gradients out differently, so only outputs are compared.
_BFLOAT16_TOLERANCE = 0.05

# Vicinal keeps to one thread in a process that was forked after it had been imported.
_IMPORTED_AFTER_FORK = {".vicinal_kernels"}

_ALLOCATION_FAILED = re.compile(r"can't allocate memory|bad_alloc|CUDA out of memory")

_MEMORY = {"cpu": memory, "cuda": gpu_memory}


@dataclass(frozen=True)
class Job:
    case_file: Path
    answers_file: Path  # Vicinal's outputs and gradients
    outcome_file: Path
    writes_answers: bool
    device: str
    threads: int
    seconds: float
    times_forward: bool
    new_graphs: bool
    memory_limit: int
    environment: dict[str, str]


def now(device: str) -> float:
    """The time, once the device has finished what it was given."""
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def best_time(action: Callable[[], object], seconds: float, device: str) -> float:
    """The fastest of the runs that start within `seconds`."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = now(device)
        action()
        times.append(now(device) - start)
    return min(times)


def find_disagreement(results: dict[str, Tensor], answers: dict[str, Tensor]) -> Failure | None:
    """Compares outputs and gradients with Vicinal's."""
    for name, answer in answers.items():
        result = results[name]
        if result.shape != answer.shape:
            return Failure("disagrees", f"{name} has shape {list(result.shape)}, not {list(answer.shape)}")
        is_coarse = answer.dtype == torch.bfloat16
        if is_coarse and not name.startswith("output"):
            continue
        error, size = (result.float() - answer.float()).norm().item(), answer.float().norm().item()
        if not error <= (_BFLOAT16_TOLERANCE if is_coarse else TOLERANCE) * size < math.inf:  # NaN fails too
            return Failure(
                "disagrees", f"{name} is {error:.3g} away from Vicinal's, whose norm is {size:.3g}"
            )
    return None


def warm_up_autograd(device: str) -> None:
    """A process's first backward pass imports large modules, whose time and memory are no peer's doing."""
    leaf = torch.ones(1, device=device, requires_grad=True)
    torch.autograd.grad(leaf * 2, leaf, torch.ones_like(leaf))


def measure(peer: ModuleType, job: Job) -> Measurement | Failure:
    device, meter = job.device, _MEMORY[job.device]
    case = Case.load(job.case_file, device)
    torch.set_default_dtype(case.upstream[0].tensor.dtype)
    warm_up_autograd(device)
    meter.reset_peak()
    baseline = meter.resident()

    start = now(device)
    prepared = peer.prepare(case)
    preparation = now(device) - start

    def in_peers_order(tensor: Tensor, per_edge: bool) -> Tensor:
        return tensor[prepared.edge_order] if per_edge and prepared.edge_order is not None else tensor

    def take(operands: list[Operand]) -> list[Operand]:
        taken = [
            Operand(in_peers_order(tensor.detach(), per_edge).requires_grad_(tensor.requires_grad), per_edge)
            for tensor, per_edge in operands
        ]
        operands.clear()  # or an edge tensor would be held in both orders
        return taken

    inputs, upstream = take(case.inputs), take(case.upstream)
    for parameter, value in zip(prepared.parameters, case.parameters, strict=True):
        parameter.data = value
    parameters = [Operand(parameter) for parameter in prepared.parameters]

    # What training returns, by name, each with a tensor of its shape.
    outputs = {f"output {position}": each for position, each in enumerate(upstream, 1)}
    leaves = {
        f"the gradient of {kind} {position}": each
        for kind, operands in [("input", inputs), ("parameter", parameters)]
        for position, each in enumerate(operands, 1)
        if each.tensor.requires_grad
    }
    returned = outputs | leaves

    def forward() -> tuple[Tensor, ...]:
        current = peer.prepare(case) if job.new_graphs and prepared.needs_building else prepared
        result = current.function(*_tensors(inputs))
        return result if isinstance(result, tuple) else (result,)

    def train() -> dict[str, Tensor]:
        values = forward()
        gradients = torch.autograd.grad(values, _tensors(leaves.values()), _tensors(upstream))
        return dict(zip(returned, [*map(Tensor.detach, values), *gradients], strict=True))

    start = now(device)
    results = train()
    first_call = now(device) - start
    if job.writes_answers:
        torch.save(results, job.answers_file)
    else:
        answers = torch.load(job.answers_file, weights_only=True)
        answers = {name: in_peers_order(answers[name], returned[name].per_edge) for name in answers}
        if failure := find_disagreement(results, answers):
            return failure
        del answers
    result_bytes = sum(result.nbytes for result in results.values())
    given_bytes = sum(tensor.nbytes for tensor in _tensors([*inputs, *parameters, *upstream]))
    del results

    meter.reset_peak()
    training = best_time(train, job.seconds, device)
    extra_bytes = max(0, meter.peak() - baseline - result_bytes)
    with torch.no_grad():
        if job.times_forward:
            forward()  # which compiles again, now that nothing is kept for a backward pass
        forward_time = best_time(forward, job.seconds / 2, device) if job.times_forward else None
    compilation = max(0, first_call - training)
    return Measurement(
        forward_time, training, preparation, compilation, extra_bytes, given_bytes + result_bytes
    )


def _tensors(operands: Iterable[Operand]) -> list[Tensor]:
    return [operand.tensor for operand in operands]


def _import_peer(peer_module: str) -> ModuleType:
    return importlib.import_module(peer_module, package="benchmarks.peers")


def _attempt(peer_module: str, job: Job) -> Measurement | Failure:
    try:
        os.environ.update(job.environment)
        _MEMORY[job.device].limit(job.memory_limit)
        torch.set_num_threads(job.threads)
        return measure(_import_peer(peer_module), job)
    except Exception as error:
        if isinstance(error, MemoryError) or _ALLOCATION_FAILED.search(str(error)):
            return OUT_OF_MEMORY
        return Failure("failed", traceback.format_exc())


def _run_here(peer_module: str, job: Job) -> Measurement | Failure:
    outcome = _attempt(peer_module, job)
    # The next case must compile as if it were the first, and the other peers need the memory.
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
    return outcome


def _run_in_child(peer_module: str, job: Job) -> Measurement | Failure:
    if (child := os.fork()) == 0:
        job.outcome_file.write_bytes(pickle.dumps(_attempt(peer_module, job)))
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGKILL:  # how Linux ends a process when memory runs out
        return OUT_OF_MEMORY
    return (
        Failure("failed", f"exit status {status}") if status else pickle.loads(job.outcome_file.read_bytes())
    )


def main(peer_module: str) -> None:
    """Answers each job on standard input. Nothing here may start OpenMP, whose threads a fork would lose."""
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # so that what a peer prints is not taken for a reply
    if peer_module not in _IMPORTED_AFTER_FORK:
        _import_peer(peer_module)
    importlib.import_module("torch.fx.experimental.symbolic_shapes")  # most of `warm_up_autograd`'s time
    while sys.stdin.buffer.peek(1):
        job = pickle.load(sys.stdin.buffer)
        pickle.dump((_run_here if job.device == "cuda" else _run_in_child)(peer_module, job), replies)


if __name__ == "__main__":
    main(sys.argv[1])
