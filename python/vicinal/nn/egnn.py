"""E(n)-equivariant graph convolution (Satorras et al. 2021)."""

from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn._dense import refuse_hooks
from vicinal.nn._inputs import Edges, check_dtype, check_width, edge_features, one_side
from vicinal.nn._options import reset


class EGNNConv(nn.Module):
    """Updates features and positions, so that rotating or shifting the positions does the same to the result.

    Called `layer(x, g, pos, edge_attr=None)`, it returns `(x, pos)`. An edge's message is
    `m = edge_mlp(cat([x[v], x[u], |pos[v] - pos[u]|², edge_attr[e]]))`. The new position is
    `pos[v] + mean((pos[v] - pos[u]) * pos_mlp(m))`. The new features are `vertex_mlp(cat([x[v], sum(m)]))`,
    plus `x[v]` if `in_channels == out_channels`. The networks are `hidden_channels` wide, by default
    `out_channels`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden_channels: int | None = None,
        edge_dim: int | None = None,
    ) -> None:
        super().__init__()
        hidden = out_channels if hidden_channels is None else hidden_channels
        if in_channels < 1 or (edge_dim is not None and edge_dim < 1):
            raise ValueError(f"EGNNConv needs positive widths, not {in_channels=} and {edge_dim=}")
        self.in_channels, self.out_channels, self.edge_dim = in_channels, out_channels, edge_dim
        self.edge_mlp = _mlp(2 * in_channels + 1 + (edge_dim or 0), hidden, hidden).append(nn.SiLU())
        self.pos_mlp = _mlp(hidden, hidden, 1, bias=False)
        self.vertex_mlp = _mlp(in_channels + hidden, hidden, out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset(*self.children())
        # Positions start almost still. Large first moves would feed back through the squared distances.
        nn.init.xavier_uniform_(self.pos_mlp.get_parameter("2.weight"), gain=1e-3)

    def forward(
        self, x: Tensor, g: Edges, pos: Tensor, edge_attr: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        x, graph = one_side(self, x, g)
        check_width("x", x, self.in_channels)
        if pos.dim() != 2 or len(pos) != len(x):
            raise ValueError(f"pos must have shape [{len(x)}, dimensions], not {list(pos.shape)}")
        check_dtype("pos", pos, x.dtype)
        edge_attr = edge_features(edge_attr, graph, self.edge_dim)
        try:
            return self._convolve(graph, x, pos, edge_attr)  # type: ignore[no-any-return]
        except vc.CompileError:
            refuse_hooks(self, "edge_mlp", "pos_mlp", "vertex_mlp")
            raise

    @vc.vertex
    def _convolve(self, v: Any, x: Tensor, pos: Tensor, edge_attr: Tensor | None) -> tuple[Tensor, Tensor]:
        def message(e: Any) -> Any:
            distance = (pos[v] - pos[e.src]).square().sum(-1, keepdim=True)
            extra = [] if edge_attr is None else [edge_attr[e]]
            return self.edge_mlp(torch.cat([x[v], x[e.src], distance, *extra]))

        messages = [message(e) for e in v.in_edges]
        shift = vc.mean((pos[v] - pos[u]) * self.pos_mlp(m) for u, m in zip(v.in_neighbors, messages))
        total: Any = sum(messages)
        out = self.vertex_mlp(torch.cat([x[v], total]))
        return x[v] + out if self.in_channels == self.out_channels else out, pos[v] + shift


def _mlp(in_width: int, width: int, out_width: int, bias: bool = True) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_width, width), nn.SiLU(), nn.Linear(width, out_width, bias))
