"""Reducers over a vertex's edges, beside Python's own `sum`, `max`, `min`, `any`, `all` and `len`.

In a kernel the compiler recognises these functions and never runs them. Their bodies say what they mean for
a vertex with edges. Each works elementwise.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

Terms = Iterable[Tensor | float]


def mean(sequence: Terms) -> Tensor:
    """The mean; zero over no edges."""
    return _stack(sequence).mean(0)


def var(sequence: Terms) -> Tensor:
    """The population variance, accurate however large the mean; zero over no edges."""
    return _stack(sequence).var(0, correction=0)


def std(sequence: Terms, eps: float = 1e-5) -> Tensor:
    """`sqrt(var(sequence) + eps)`."""
    return (var(sequence) + eps).sqrt()


def logsumexp(sequence: Terms) -> Tensor:
    """`log(sum(exp(term)))` without overflow; -inf over no edges."""
    return _stack(sequence).logsumexp(0)


def softmax(sequence: Terms) -> list[Tensor]:
    """Weights that sum to one over the edges, or are all zero where every score is -inf."""
    terms = list(sequence)
    if not terms:
        return []
    scores = _stack(terms)
    masked = (scores == -math.inf).all(0)
    return list(scores.masked_fill(masked, 0).softmax(0).masked_fill(masked, 0))


def argmax(sequence: Terms) -> Tensor:
    """The id of the first edge with the largest term; -1 over no edges."""
    raise TypeError(_NEEDS_EDGES.format("argmax"))


def argmin(sequence: Terms) -> Tensor:
    """The id of the first edge with the smallest term; -1 over no edges."""
    raise TypeError(_NEEDS_EDGES.format("argmin"))


_NEEDS_EDGES = "vc.{} gives the id of an edge, so it has a meaning only inside a kernel"


def _stack(sequence: Terms) -> Tensor:
    terms = [torch.as_tensor(term) for term in sequence]
    if not terms:
        raise ValueError("outside a kernel, an empty sequence has no shape to give its result")
    stacked = torch.stack(terms)
    return stacked if stacked.is_floating_point() else stacked.to(torch.get_default_dtype())
