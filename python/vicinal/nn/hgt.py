"""The heterogeneous graph transformer (Hu et al. 2020)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn._dense import is_plain, refuse_hooks
from vicinal.nn._inputs import Edges, as_graph, check_input
from vicinal.nn._options import check_count, linear, refuse_options, reset
from vicinal.nn.hetero import EdgeType


class HGTConv(nn.Module):
    """Attention over all edges into a vertex, with keys, values and priors that depend on the edge's type.

    Called `layer(x_dict, g_dict)`, it returns a dict with each vertex type that is a destination in
    `metadata`, which is `(vertex types, edge types)`. `in_channels` is one width, or a dict by vertex type.
    """

    def __init__(
        self,
        in_channels: int | Mapping[str, int],
        out_channels: int,
        metadata: tuple[Sequence[str], Sequence[EdgeType]],
        heads: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        refuse_options(self, kwargs)
        if out_channels % check_count("heads", heads):
            raise ValueError(f"{heads=} must divide {out_channels=}")
        self.node_types, self.edge_types = list(metadata[0]), list(metadata[1])
        if not isinstance(in_channels, Mapping):
            in_channels = dict.fromkeys(self.node_types, in_channels)
        self.in_channels, self.out_channels, self.heads = dict(in_channels), out_channels, heads
        self.kqv_lin = _Linears(in_channels, 3 * out_channels)
        self.out_lin = _Linears(dict.fromkeys(self.node_types, out_channels), out_channels)
        self.k_rel = _Maps(heads * len(self.edge_types), out_channels // heads)
        self.v_rel = _Maps(heads * len(self.edge_types), out_channels // heads)
        self.skip = nn.ParameterDict([(name, torch.ones(1)) for name in self.node_types])
        self.p_rel = nn.ParameterDict([(_key(each), torch.ones(1, heads)) for each in self.edge_types])

    def reset_parameters(self) -> None:
        reset(self.kqv_lin, self.out_lin, self.k_rel, self.v_rel)
        for parameter in (*self.skip.values(), *self.p_rel.values()):
            nn.init.ones_(parameter)

    def forward(self, x_dict: Mapping[str, Tensor], g_dict: Mapping[EdgeType, Edges]) -> dict[str, Tensor]:
        projected = {name: self._project(name, x) for name, x in x_dict.items()}
        key_maps, value_maps = self.k_rel(self.heads), self.v_rel(self.heads)
        graphs: dict[str, vc.Graph] = {}
        parts: dict[str, list[Any]] = {dst: [] for _, _, dst in self.edge_types}
        for edge_type, g in g_dict.items():
            if edge_type not in self.edge_types:
                raise ValueError(
                    f"g_dict has the edge type {edge_type}, which is not in the layer's metadata"
                )
            src, _, dst = edge_type
            if src not in x_dict or dst not in x_dict:
                raise ValueError(f"x_dict must have features for both ends of {edge_type}")
            (key, _, value), (_, query, _) = projected[src], projected[dst]
            index, prior = self.edge_types.index(edge_type), self.p_rel[_key(edge_type)]
            graphs[dst] = graph = as_graph(g, len(key), len(query))
            parts[dst].append(
                self._attend(graph, query, key, value, key_maps[index], value_maps[index], prior)
            )
        try:
            return {
                name: self._update(graphs[name] if parts[name] else _without_edges(x), x, parts[name], name)
                for name, x in x_dict.items()
                if name in parts
            }
        except vc.CompileError:
            refuse_hooks(self, "out_lin")
            raise

    def _project(self, name: str, x: Tensor) -> list[Tensor]:
        """Keys, queries and values. They stay apart, since each kernel reads only some."""
        if name not in self.kqv_lin.lins:
            raise ValueError(f"x_dict has the vertex type {name!r}, which is not in the layer's metadata")
        if x.dim() != 2:
            raise ValueError(f"x_dict[{name!r}] must have shape [vertices, features], not {list(x.shape)}")
        lin: Any = self.kqv_lin.lins[name]
        check_input(f"x_dict[{name!r}]", x, lin)
        if not is_plain(lin):
            return list(lin(x).chunk(3, -1))
        return [F.linear(x, weight, bias) for weight, bias in zip(lin.weight.chunk(3), lin.bias.chunk(3))]

    @vc.vertex
    def _attend(
        self,
        v: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_map: Tensor,
        value_map: Tensor,
        prior: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Attention within one edge type, and the logarithm of the weight that it has among the types."""
        # The type's two matrices are linear, so they apply once at the vertex and not to each neighbour.
        wanted = torch.einsum("hkq,hq->hk", key_map, query[v].view(self.heads, -1))
        wanted = wanted * (prior.view(-1, 1) / math.sqrt(wanted.shape[1]))
        scores = [(key[u].view(self.heads, -1) * wanted).sum(-1, keepdim=True) for u in v.in_neighbors]
        found = sum(a * value[u].view(self.heads, -1) for a, u in zip(vc.softmax(scores), v.in_neighbors))
        log_weight = vc.logsumexp(scores)
        if log_weight.dtype != torch.float64:
            log_weight = log_weight.float()  # 16 bits would be too coarse for an exponent
        return torch.einsum("hk,hkv->hv", found, value_map), log_weight

    @vc.vertex
    def _update(self, v: Any, x: Tensor, parts: list[tuple[Tensor, Tensor]], name: str) -> Any:
        found = x[v].new_zeros(self.heads, self.out_channels // self.heads)
        if parts:
            log_weights = torch.stack([log_weight[v] for _, log_weight in parts])
            lowest = torch.finfo(log_weights.dtype).min  # in place of -inf, without edges
            shares = log_weights.clamp(min=lowest).softmax(0)
            found = found + sum(share * part[v] for share, (part, _) in zip(shares, parts))
        out = self.out_lin.lins[name](F.gelu(found.flatten()))
        if x[v].shape == out.shape:
            out = x[v] + self.skip[name].sigmoid() * (out - x[v])
        return out.to(x[v].dtype)


class _Linears(nn.Module):
    def __init__(self, in_widths: Mapping[str, int], out_width: int) -> None:
        super().__init__()
        self.lins = nn.ModuleDict({name: linear(width, out_width) for name, width in in_widths.items()})


class _Maps(nn.Module):
    """A square matrix for each head and edge type."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(count, width, width))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = self.weight.shape[1] ** -0.5
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, heads: int) -> tuple[Tensor, ...]:
        """The matrices by edge type."""
        return self.weight.unflatten(0, (heads, -1)).unbind(1)  # type: ignore[no-any-return, no-untyped-call]


def _key(edge_type: EdgeType) -> str:
    return "__".join(edge_type).replace(".", "#")


def _without_edges(x: Tensor) -> vc.Graph:
    return vc.Graph(x.new_empty(2, 0, dtype=torch.long), len(x))
