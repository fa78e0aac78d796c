"""Reducers over a vertex's edges, beside Python's own `sum`, `max`, `min`, `any`, `all` and `len`.

The compiler recognises these functions and never runs them; `vc.interpret()` does. Each works elementwise.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from vicinal._interpreter.values import PerEdge, evaluated, reduced, stacked

type Terms = Iterable[Tensor | float]


def mean(sequence: Terms) -> Tensor:
    """The mean; zero over no edges."""
    return _of_floats(sequence, _mean)


def var(sequence: Terms) -> Tensor:
    """The population variance, accurate however large the mean; zero over no edges."""
    return _of_floats(sequence, lambda rows: _mean((rows - _mean(rows)).square()))


def std(sequence: Terms, eps: float = 1e-5) -> Tensor:
    """`sqrt(var(sequence) + eps)`."""
    return (var(sequence) + eps) ** 0.5


def logsumexp(sequence: Terms) -> Tensor:
    """`log(sum(exp(term)))` without overflow; -inf over no edges."""
    return _of_floats(sequence, lambda rows: _unless_all_masked(torch.logsumexp, rows, -math.inf))


def softmax(sequence: Terms) -> list[Tensor]:
    """Weights that sum to one over the edges, or are all zero where every score is -inf."""
    terms = _per_edge(sequence)
    weights = _of_floats(terms, lambda rows: _unless_all_masked(torch.softmax, rows, 0))
    return PerEdge(weights, terms.edges, lambda: mean(terms))


def argmax(sequence: Terms) -> Tensor:
    """The id of the first edge with the largest term; -1 over no edges."""
    return _winner(sequence, torch.max)


def argmin(sequence: Terms) -> Tensor:
    """The id of the first edge with the smallest term; -1 over no edges."""
    return _winner(sequence, torch.min)


def _mean(rows: Tensor) -> Tensor:
    return rows.sum(0) / max(len(rows), 1)


def _unless_all_masked(function: Callable[[Tensor, int], Tensor], scores: Tensor, result: float) -> Tensor:
    masked = (scores == -math.inf).all(0)
    return function(scores.masked_fill(masked, 0), 0).masked_fill(masked, result)


def _winner(sequence: Terms, pick: Callable[[Tensor, int], Any]) -> Tensor:
    terms = _per_edge(sequence)
    rows = stacked(terms, terms.sample)
    if not terms:
        return torch.full(rows.shape[1:], -1)
    return torch.tensor(terms.edges).take(pick(rows, 0).indices)


def _of_floats(sequence: Terms, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    def in_32_bits_or_more(rows: Tensor) -> Tensor:
        rows = rows * 1.0
        return reduce(rows.to(torch.promote_types(rows.dtype, torch.float32))).to(rows.dtype)

    return reduced(_per_edge(sequence), in_32_bits_or_more)  # type: ignore[no-any-return]


def _per_edge(sequence: Terms) -> PerEdge:
    """Outside a kernel, positions stand for the edges' ids."""
    terms = evaluated(sequence)
    if isinstance(terms, PerEdge):
        return terms
    rows = [torch.as_tensor(term) for term in terms]
    if not rows:
        raise ValueError("outside a kernel, an empty sequence has no shape to give its result")
    return PerEdge(rows, list(range(len(rows))), lambda: rows[0])
