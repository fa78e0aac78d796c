"""Per-edge sequences, and the rows and numbers in them."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

type Row = Tensor | float


class PerEdge(list[Any]):
    """An item for each of some edges of one vertex, whose ids are `edges`.

    `sample` has the shape and dtype of an item, even where there is none.
    """

    def __init__(self, items: Iterable[Any], edges: list[int], make_sample: Callable[[], Any]) -> None:
        super().__init__(items)
        self.edges = edges
        # A number may stand for the tensor of a branch that no edge took.
        shaped = [item for item in self if not isinstance(item, float | int)]
        self.sample = shaped[0] if shaped else make_sample()


class Deferred(Iterator[Any]):
    """A generator over edges. It reads its variables when first used, as Python's own does."""

    def __init__(self, produce: Callable[[], PerEdge]) -> None:
        self.produce = produce

    @functools.cached_property
    def _items(self) -> Iterator[Any]:
        return iter(self.produce())

    def __next__(self) -> Any:
        return next(self._items)


def evaluated(value: Any) -> Any:
    return value.produce() if isinstance(value, Deferred) else value


def blank(sample: Any) -> Any:
    """Zeros like `sample`. They need gradients if it does, but pass none to it, since it may hold NaN."""
    if not isinstance(sample, Tensor):
        return type(sample)(0)
    return torch.zeros_like(sample).requires_grad_(sample.requires_grad).clone()


def widened(value: Any, other: Any) -> Any:
    """`value`, with the shape and dtype of a run-time choice between it and `other`."""
    if isinstance(value, PerEdge) and isinstance(other, PerEdge):
        return PerEdge(value, value.edges, lambda: widened(value.sample, other.sample))
    if type(value) is tuple and type(other) is tuple:
        return tuple(map(widened, value, other))
    if not (isinstance(value, Tensor | float | int) and isinstance(other, Tensor | float | int)):
        return value
    if isinstance(value, Tensor) or isinstance(other, Tensor):
        return torch.where(torch.tensor(True), value, blank(other))
    return value if type(value) is type(other) else value + blank(other)


def stacked(rows: Sequence[Row], sample: Row, number_dtype: torch.dtype = torch.float64) -> Tensor:
    """The rows along a new first axis. A number among tensors takes their shape and dtype."""
    kinds = {_kind(row): row for row in (sample, *rows)}
    if len(kinds) > 1:
        sample = functools.reduce(widened, kinds.values())
        rows = [widened(row, sample) for row in rows]
    if not isinstance(sample, Tensor):
        return torch.tensor(rows, dtype=number_dtype if isinstance(sample, float) else _dtype_of(sample))
    return torch.stack(rows) if rows else blank(sample)[None][:0]  # type: ignore[arg-type]


def reduced(terms: PerEdge, reduce: Callable[[Tensor], Tensor]) -> Any:
    """`reduce` of the stacked terms. The result is a Python number if they are."""
    result = reduce(stacked(terms, terms.sample))
    return result if any(isinstance(each, Tensor) for each in (terms.sample, *terms)) else result.tolist()


def _kind(row: object) -> object:
    if not isinstance(row, Tensor | float | int):
        raise TypeError(f"expected a tensor or a number, but got {type(row).__name__}")
    return (row.shape, row.dtype) if isinstance(row, Tensor) else type(row)


def _dtype_of(number: int) -> torch.dtype:
    return torch.bool if isinstance(number, bool) else torch.int64
