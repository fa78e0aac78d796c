"""Joins the samples of a `DataLoader` field by field. A *column* is one field's value in each sample."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal._host import from_numpy
from vicinal.graph import Graph

_NUMERIC = Tensor | np.ndarray | np.number | np.bool_ | int | float
_KINDS = Graph, _NUMERIC, str | bytes, type(None), Mapping, tuple | list


def collate(samples: Sequence[Any], join_graphs: Callable[[Sequence[Graph]], Graph]) -> Any:
    graph_columns = list(_graph_columns(samples, "sample"))
    if not graph_columns:
        raise TypeError("collate needs a vc.Graph in each sample")
    lengths = [[1] * len(samples)]
    for graphs in graph_columns:
        lengths += [graph.num_dst for graph in graphs], [graph.num_edges for graph in graphs]

    def join(column: Sequence[Any], name: str) -> Any:
        first = column[0]
        if isinstance(first, Graph):
            return join_graphs(column)
        if isinstance(first, _NUMERIC):
            return _join_numbers(column, name, lengths)
        if isinstance(first, str | bytes):
            return list(column)
        if first is None:
            return None
        fields = {key: join(field, f"{name}[{key!r}]") for key, field in _fields(column, name)}
        if isinstance(first, Mapping):
            return fields
        return first._make(fields.values()) if hasattr(first, "_make") else type(first)(fields.values())

    return join(samples, "sample")


def _graph_columns(column: Sequence[Any], name: str) -> Iterator[Sequence[Graph]]:
    """On the way, checks that the samples are alike in structure."""
    types = set(map(type, column))
    if not any(all(issubclass(each, kind) for each in types) for kind in _KINDS):
        raise TypeError(
            f"collate cannot join {name}, which is {' or '.join(sorted(each.__name__ for each in types))}; "
            "a field is a vc.Graph, a tensor, a number, a string, None, or a tuple, list or dict of these, "
            "and is of the same kind in every sample"
        )
    if isinstance(column[0], Graph):
        yield column
    elif isinstance(column[0], Mapping | tuple | list):
        for key, field in _fields(column, name):
            yield from _graph_columns(field, f"{name}[{key!r}]")


def _fields(column: Sequence[Any], name: str) -> list[tuple[Any, Sequence[Any]]]:
    first = column[0]
    if isinstance(first, Mapping):
        if all(each.keys() == first.keys() for each in column):
            return [(key, [each[key] for each in column]) for key in first]
    elif len(set(map(len, column))) == 1:
        return list(enumerate(zip(*column)))
    raise ValueError(f"{name} must have the same fields in every sample")


def _join_numbers(column: Sequence[Any], name: str, lengths: list[list[int]]) -> Tensor:
    """`lengths` has what the rows may number. They catch a mistake, and never choose how to join."""
    if all(isinstance(each, int | float) for each in column):
        return torch.tensor(column)
    tensors = [each if isinstance(each, Tensor) else from_numpy(np.asarray(each), name) for each in column]
    shapes = [tensor.shape for tensor in tensors]
    if not any(shapes):
        return torch.stack(tensors)
    if all(shapes) and [shape[0] for shape in shapes] in lengths:
        try:
            return torch.cat(tensors)
        except RuntimeError as error:
            error.add_note(f"This was in joining {name}.")
            raise
    found = ", ".join(str(list(shape)) for shape in shapes[:3]) + ", ..." * (len(shapes) > 3)
    raise ValueError(
        f"{name} has the shapes {found}, but needs in every sample a row for each vertex, for each edge, or "
        "one for the graph; give a graph's own vector or matrix y as y[None]"
    )
