"""Relational graph convolution (Schlichtkrull et al. 2018)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal._contents import find_contents
from vicinal._untraced import untraced
from vicinal.nn import _options
from vicinal.nn._inputs import Edges, both_sides, check_width, derived, edge_scalars, sides
from vicinal.nn._options import Channels, aggregate, finish, pair


class RGCNConv(nn.Module):
    """`x[v] @ root + Σ_r aggr(x[u] over v's edges of type r) @ weight[r] + bias`.

    Called `layer(x, g, edge_type)`. Without features, `x` is `None` or a vector of ids below `in_channels`,
    which stand for one-hot rows. The weights are combinations of `num_bases` matrices, or have `num_blocks`
    blocks on their diagonals. Edges may come in any order, whatever `is_sorted` promises.
    """

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        num_relations: int,
        num_bases: int | None = None,
        num_blocks: int | None = None,
        aggr: str = "mean",
        root_weight: bool = True,
        is_sorted: bool = False,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        src_width, dst_width = pair(in_channels)
        if min(src_width, dst_width) < 1:
            raise ValueError(f"RGCNConv does not support in_channels={in_channels}: give the widths")
        if num_bases is not None and num_blocks is not None:
            raise ValueError("RGCNConv takes num_bases or num_blocks, not both")
        for name, count in (
            ("num_relations", num_relations),
            ("num_bases", num_bases),
            ("num_blocks", num_blocks),
        ):
            if count is not None:
                _options.check_count(name, count)
        if num_blocks is not None and (src_width % num_blocks or out_channels % num_blocks):
            raise ValueError(
                f"num_blocks={num_blocks} must divide the widths, {src_width} and {out_channels}"
            )
        self.in_channels, self.out_channels, self.num_relations = in_channels, out_channels, num_relations
        self.num_bases, self.num_blocks, self.is_sorted = num_bases, num_blocks, is_sorted
        self.aggr = _options.check_aggregation(self, aggr)
        if num_blocks is None:
            shape = [num_relations if num_bases is None else num_bases, src_width, out_channels]
        else:
            shape = [num_relations, num_blocks, src_width // num_blocks, out_channels // num_blocks]
        self.weight = nn.Parameter(torch.empty(shape))
        self.comp = None if num_bases is None else nn.Parameter(torch.empty(num_relations, num_bases))
        self.root = nn.Parameter(torch.empty(dst_width, out_channels)) if root_weight else None
        self.bias = _options.optional_bias(bias, out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.glorot_(self.weight, self.comp, self.root)
        _options.zero_(self.bias)

    def forward(
        self, x: Tensor | tuple[Tensor | None, Tensor | None] | None, g: Edges, edge_type: Tensor
    ) -> Tensor:
        src_width, dst_width = pair(self.in_channels)
        rows: Any
        if not isinstance(x, tuple | list):
            rows = self._rows(x, src_width)
        elif x[0] is not None and x[-1] is None:
            rows = self._rows(x[0], src_width), *x[1:]
        else:
            rows = tuple(map(self._rows, x, (src_width, dst_width)))
        x_src, x_dst, graph = sides(rows, g) if self.root is None else both_sides(self, rows, g)
        if self.root is not None and x_dst is not None and x_dst.is_floating_point():
            check_width("x", x_dst, dst_width)
        groups = _find_groups(graph, edge_type, self.num_relations)
        if x_src.is_floating_point():
            check_width("x", x_src, src_width)
            weight = self.weight if self.comp is None else torch.tensordot(self.comp, self.weight, 1)
            messages = self._transform(groups.sources, x_src, groups.relation, weight)
        elif self.num_blocks is not None:
            raise ValueError("RGCNConv with num_blocks needs floating features, not ids or None")
        else:
            table = self.weight.flatten(0, 1) if self.comp is None else self.weight.transpose(0, 1)
            messages = self._look_up(groups.sources, x_src, groups.relation, table, src_width)
        return self._update(groups.destinations, messages, x_dst)  # type: ignore[no-any-return]

    @vc.vertex
    def _transform(self, group: Any, x: Tensor, relation: Tensor, weight: Tensor) -> Tensor:
        gathered = aggregate(self.aggr, [x[u] for u in group.in_neighbors])
        if self.num_blocks is None:
            return gathered @ weight[relation[group]]  # type: ignore[no-any-return]
        return (gathered.view(self.num_blocks, 1, -1) @ weight[relation[group]]).flatten()  # type: ignore[no-any-return]

    @vc.vertex
    def _look_up(self, group: Any, ids: Tensor, relation: Tensor, table: Tensor, num_ids: int) -> Any:
        """With bases, the table of every relation and id is never formed."""
        kind = relation[group]
        if self.comp is None:
            rows = [table[kind * num_ids + ids[u][0]] for u in group.in_neighbors]
        else:
            rows = [(self.comp[kind].unsqueeze(-1) * table[ids[u][0]]).sum(0) for u in group.in_neighbors]
        return aggregate(self.aggr, rows)

    @vc.vertex
    def _update(self, v: Any, messages: Tensor, x: Tensor) -> Any:
        out: Any = sum(messages[group] for group in v.in_neighbors)
        if self.root is not None:
            out = out + (x[v] @ self.root if x[v].is_floating_point() else self.root[x[v][0]])
        return finish(out, self.bias, None)

    def _rows(self, x: Tensor | None, width: int) -> Tensor:
        """Features as they are, and ids as a column."""
        if x is None:
            return torch.arange(width, device=self.weight.device).unsqueeze(1)
        if not isinstance(x, Tensor) or x.is_floating_point():
            return x
        if x.dim() != 1:
            raise ValueError(f"x must be floating features or a vector of ids, not {x.dtype} {list(x.shape)}")
        return _checked_ids("x", x, "in_channels", width).unsqueeze(1)


class _Groups(NamedTuple):
    """The edges of one type into one vertex are a group, and share a matrix product."""

    sources: vc.Graph  # from sources to groups
    destinations: vc.Graph  # from each group to its vertex
    relation: Tensor  # of each group


@untraced
def _find_groups(graph: vc.Graph, edge_type: Tensor, num_relations: int) -> _Groups:
    """A graph keeps the groups of the last types that it met."""
    column = edge_scalars("edge_type", edge_type, graph)
    if column is None or column.is_floating_point():
        raise TypeError("edge_type must be a tensor of integers")
    types = find_contents(column)
    last: dict[Any, _Groups] = derived(graph, ("groups", num_relations), dict)
    if (groups := last.get(types)) is None:
        with torch.inference_mode(False):  # they may be trained with later
            checked = _checked_ids("edge_type", types.tensor, "num_relations", num_relations)
            groups = _make_groups(graph, checked)
        last.clear()
        last[types] = groups
    return groups


def _make_groups(graph: vc.Graph, edge_type: Tensor) -> _Groups:
    src, dst = graph.edge_index
    keys, group = torch.unique(edge_type * graph.num_dst + dst, return_inverse=True)
    count, stride = len(keys), max(graph.num_dst, 1)
    ids = torch.arange(count, device=keys.device)
    return _Groups(
        vc.Graph(torch.stack([src, group]), (graph.num_src, count)),
        vc.Graph(torch.stack([ids, keys % stride]), (count, graph.num_dst)),
        keys // stride,
    )


def _checked_ids(name: str, ids: Tensor, limit_name: str, limit: int) -> Tensor:
    ids = ids.long()
    if len(outside := ids[(ids < 0) | (ids >= limit)]):
        raise IndexError(f"{name} holds {int(outside[0])}, which is out of range for {limit_name}={limit}")
    return ids
