"""A layer for each type of edge."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vicinal.nn._inputs import Edges
from vicinal.nn._options import reset

type EdgeType = tuple[str, str, str]  # the sources' type, the relation, the destinations' type

_COMBINERS: dict[str | None, Callable[[list[Tensor]], Tensor]] = {
    "sum": lambda outs: functools.reduce(torch.add, outs),
    "mean": lambda outs: functools.reduce(torch.add, outs) / len(outs),
    "min": lambda outs: torch.stack(outs).min(0).values,
    "max": lambda outs: torch.stack(outs).max(0).values,
    "cat": lambda outs: torch.cat(outs, -1),
    None: lambda outs: torch.stack(outs, 1),
}


class HeteroConv(nn.Module):
    """Runs `convs[edge_type]` on the graph of each edge type, and combines what reaches each vertex type.

    Called `layer(x_dict, g_dict, ...)`, it returns a dict by vertex type. An edge type is a triple such as
    `("user", "buys", "item")`, and one that `g_dict` lacks is passed over. Further arguments are dicts by
    edge or vertex type, and as keywords end in `_dict`: `edge_attr_dict=` reaches the layers as `edge_attr=`.
    `aggr` is `"sum"`, `"mean"`, `"min"`, `"max"`, `"cat"`, or `None`, which stacks the results along axis 1.
    """

    def __init__(self, convs: Mapping[EdgeType, nn.Module], aggr: str | None = "sum") -> None:
        super().__init__()
        if aggr not in _COMBINERS:
            raise ValueError(f"HeteroConv does not support {aggr=}: choose one of {list(_COMBINERS)}")
        for edge_type, conv in convs.items():
            if not isinstance(edge_type, tuple) or len(edge_type) != 3:
                raise ValueError(
                    f"an edge type is (source type, relation, destination type), not {edge_type!r}"
                )
            if edge_type[0] != edge_type[2] and getattr(conv, "add_self_loops", False):
                raise ValueError(
                    f"{edge_type} joins two types of vertex, so its layer needs add_self_loops=False"
                )
        self.aggr, self.edge_types = aggr, list(convs)
        self.convs = _ByEdgeType({_key(edge_type): conv for edge_type, conv in convs.items()})

    def reset_parameters(self) -> None:
        reset(self.convs)

    def forward(
        self,
        x_dict: Mapping[str, Any],
        g_dict: Mapping[EdgeType, Edges],
        *dicts: Mapping[Any, Any],
        **named_dicts: Mapping[Any, Any],
    ) -> dict[str, Tensor]:
        for name in named_dicts:
            if not name.endswith("_dict"):
                raise ValueError(f"HeteroConv's keyword arguments end in _dict, but {name!r} does not")
        positional: list[Mapping[Any, Any]] = [x_dict, g_dict, *dicts]
        arrivals: dict[str, list[Tensor]] = {}
        for edge_type in self.edge_types:
            if edge_type not in g_dict:
                continue
            if edge_type[0] not in x_dict:
                raise ValueError(f"x_dict has no features for {edge_type[0]!r}, the sources of {edge_type}")
            args = [_part(values, edge_type) for values in positional]
            parts = {name.removesuffix("_dict"): _part(each, edge_type) for name, each in named_dicts.items()}
            kwargs = {name: part for name, part in parts.items() if part is not None}
            while args[-1] is None:  # this layer may have no such parameter
                args.pop()
            arrivals.setdefault(edge_type[2], []).append(self.convs[edge_type](*args, **kwargs))
        if not arrivals:
            raise ValueError(
                f"g_dict has {list(g_dict)}, but none of the layer's edge types, {self.edge_types}"
            )
        return {vertex_type: _COMBINERS[self.aggr](outs) for vertex_type, outs in arrivals.items()}


class _ByEdgeType(nn.ModuleDict):
    def __getitem__(self, key: EdgeType | str) -> nn.Module:
        return super().__getitem__(key if isinstance(key, str) else _key(key))


def _key(edge_type: EdgeType) -> str:
    """Its name in PyG's state_dict."""
    return f"<{'___'.join(edge_type)}>".replace(".", "#")


def _part(values: Mapping[Any, Any], edge_type: EdgeType) -> Any:
    """What the layer of this edge type gets: the edges' value, or that of their vertices on each side."""
    src, _, dst = edge_type
    if edge_type in values:
        return values[edge_type]
    if src == dst or (src not in values and dst not in values):
        return values.get(src)
    return values.get(src), values.get(dst)
