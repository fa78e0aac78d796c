"""Finds a fast schedule by timing, one choice at a time."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from vicinal._program import Input, Program, ScheduleError
from vicinal.graph import Graph
from vicinal.schedule import Schedule

_CANDIDATES: dict[str, tuple[Any, ...]] = {
    "order": ("ids", "degrees", "communities"),
    "scatter_to_winners": (False, True),
    "streaming_stores": (False, True),
    "prefetch": (False, True),
    "layout": ("soa", "aos"),
    "feature_tile": (16, 32, 64),
    "pack_tiles": (False, True),
    "source_partitions": (1, 4, 8),
}
_LEAST_ROUNDS = 3
_LEAST_SECONDS = 0.1
# A smaller gain may be noise.
_LEAST_GAIN = 1.03


def tune(program: Program, graph: Graph, inputs: Sequence[Input], progress: bool) -> Schedule:
    if graph.device.type != "cpu":
        raise ValueError("only a CPU has schedules to choose among, and this graph is on a GPU")
    # Copies, so that no hook or gradient of the caller's is touched.
    inputs = [x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs]
    cotangents: list[Tensor] = []

    @functools.cache
    def step_with(schedule: Schedule) -> Callable[[], None]:
        return functools.partial(
            _step, Program(program.function, program.name, schedule), graph, inputs, cotangents
        )

    best = program.schedule_for(graph)
    if best.order == "adaptive":
        best = dataclasses.replace(best, order="ids")
    changes = [{name: value} for name, values in _CANDIDATES.items() for value in values]
    for change in tqdm(changes, desc=f"tuning {program.name}", unit="schedule", disable=not progress):
        candidate = dataclasses.replace(best, **change)
        try:
            if candidate != best and _speed_up(step_with(best), step_with(candidate)) > _LEAST_GAIN:
                best = candidate
        except ScheduleError:
            continue
    return best


def _step(program: Program, graph: Graph, inputs: Sequence[Input], cotangents: list[Tensor]) -> None:
    outputs = [y for y in program(graph, inputs) if y.requires_grad]
    if outputs:
        cotangents[:] = cotangents or map(torch.ones_like, outputs)
        torch.autograd.grad(
            outputs, [x for x in inputs if isinstance(x, Tensor) and x.requires_grad], cotangents
        )


def _speed_up(holder: Callable[[], None], challenger: Callable[[], None]) -> float:
    """They take turns, so that a busy moment slows both."""
    challenger()
    times: tuple[list[float], list[float]] = [], []
    while len(times[0]) < _LEAST_ROUNDS or sum(times[1]) < _LEAST_SECONDS:
        for step, taken in zip((holder, challenger), times, strict=True):
            start = time.perf_counter()
            step()
            taken.append(time.perf_counter() - start)
    return min(times[0]) / min(times[1])
