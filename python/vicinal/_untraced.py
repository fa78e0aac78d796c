"""Keeps `torch.compile` out of functions that make graphs, whose NumPy it would otherwise trace in pieces."""

import functools
from collections.abc import Callable

import torch
from torch.compiler import is_dynamo_compiling


def untraced[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """As `torch.compiler.disable`, which as a decorator would make every program import Dynamo."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if not is_dynamo_compiling():
            return function(*args, **kwargs)
        disabled: Callable[P, R] = torch.compiler.disable(function)  # type: ignore[no-untyped-call]
        return disabled(*args, **kwargs)

    return call
