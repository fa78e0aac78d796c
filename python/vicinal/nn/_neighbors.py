"""Aggregates the neighbours' rows, weighted or not."""

from typing import Any

from torch import Tensor

import vicinal as vc
from vicinal.nn._options import Aggregation, aggregate


def pooled_row(v: Any, aggr: Aggregation, x: Tensor, w: Tensor | None) -> Any:
    return aggregate(aggr, [x[e.src] if w is None else w[e] * x[e.src] for e in v.in_edges])


pool = vc.vertex(pooled_row)
