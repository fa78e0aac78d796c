"""What the attention layers share."""

from numbers import Real
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import vicinal as vc
from vicinal.nn._inputs import check_width, derived
from vicinal.nn._options import Activation, aggregate, finish

# A layer's output, or that with `(edge_index, weights)`.
type Attended = Tensor | tuple[Tensor, tuple[Tensor, Tensor]]
type Fill = float | Tensor | str

_REDUCTIONS = ("add", "sum", "mean", "min", "max")


def dropped(weights: Any, dropout: float | None) -> Any:
    """In a kernel, dropout on a per-edge list. `None` draws no random numbers, as 0.0 would."""
    return weights if dropout is None else [F.dropout(weight, dropout) for weight in weights]


def dropout_in_force(layer: Any) -> float | None:
    return layer.dropout if layer.training and layer.dropout > 0 else None


def join_heads(weights: Any, values: Any, concat: bool) -> Any:
    """In a kernel, the weighted sum of `[heads, width]` rows, with the heads side by side or averaged."""
    total: Any = sum(weight.unsqueeze(-1) * value for weight, value in zip(weights, values))
    return total.flatten() if concat else total.mean(0)


def check_fill(fill_value: Fill, edge_dim: int | None, add_self_loops: bool) -> Fill:
    if not isinstance(fill_value, Real | Tensor) and fill_value not in _REDUCTIONS:
        raise ValueError(
            f"fill_value={fill_value!r} must be a number, a tensor or one of {', '.join(_REDUCTIONS)}"
        )
    if (edge_dim is None or not add_self_loops) and not (
        isinstance(fill_value, str) and fill_value == "mean"
    ):
        raise ValueError(
            "fill_value gives added loops their features, so it needs edge_dim and add_self_loops"
        )
    return fill_value


def attended(graph: vc.Graph, result: Any, activation: Activation) -> Attended:
    """From a kernel's output, or its output and weights. `activation` has yet to be applied."""
    if isinstance(result, Tensor):
        return finish(result, None, activation)
    return finish(result[0], None, activation), (graph.edge_index, result[1])


def with_one_loop_each(
    graph: vc.Graph, edge_attr: Tensor | None = None, fill: Fill = "mean"
) -> tuple[vc.Graph, Tensor | None]:
    """Drops the edges i→i, and appends one for each i that is on both sides. Its features are `fill`.

    A name there stands for that reduction of the features of the other edges into i.
    """
    looped, kept = derived(graph, with_one_loop_each, lambda: _replace_loops(graph))
    if edge_attr is None:
        return looped, None
    count = min(graph.num_src, graph.num_dst)
    if isinstance(fill, str):
        loops = _reduce_others(graph, edge_attr, fill)[:count]
    else:
        loops = torch.as_tensor(fill, dtype=edge_attr.dtype, device=edge_attr.device)
        if loops.numel() > 1:
            check_width("fill_value", loops, edge_attr.shape[1])
        loops = loops.expand(count, edge_attr.shape[1])
    return looped, torch.cat([edge_attr if kept is None else edge_attr.index_select(0, kept), loops])


def _replace_loops(graph: vc.Graph) -> tuple[vc.Graph, Tensor | None]:
    """With the ids of the edges that are kept, unless all are."""
    edges, kept = graph.edge_index, None
    if not (is_kept := edges[0] != edges[1]).all():
        kept = is_kept.nonzero().squeeze(1)
        edges = edges.index_select(1, kept)
    loops = torch.arange(min(graph.num_src, graph.num_dst), device=graph.device).expand(2, -1)
    return vc.Graph(torch.cat([edges, loops], 1), graph.num_vertices), kept


@vc.vertex
def _reduce_others(v: Any, edge_attr: Tensor, name: str) -> Any:
    return aggregate(name, [edge_attr[e] for e in v.in_edges if e.src.id != v.id])
