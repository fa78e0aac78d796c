"""A graph's Laplacian, without its self loops."""

from typing import Any

from torch import Tensor

import vicinal as vc
from vicinal.nn._adjacency import inverse_root


def check_normalization(normalization: str | None) -> str | None:
    if normalization not in (None, "sym", "rw"):
        raise ValueError(f"normalization must be None, 'sym' or 'rw', not {normalization!r}")
    return normalization


@vc.vertex
def out_degree(v: Any, w: Tensor) -> Any:
    return sum(w[e] for e in v.out_edges if e.dst != v)


@vc.edge
def laplacian_entries(e: Any, w: Tensor, degree: Tensor, normalization: str | None) -> Any:
    if e.src == e.dst:
        return 0
    if normalization == "sym":
        return -inverse_root(degree[e.src]) * w[e] * inverse_root(degree[e.dst])
    if normalization == "rw":
        return 0 if degree[e.src] == 0 else -w[e] / degree[e.src]
    return -w[e]
