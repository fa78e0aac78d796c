"""Gated graph sequence networks (Li et al. 2016)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn._dense import is_plain
from vicinal.nn._inputs import Edges, edge_scalars, one_side
from vicinal.nn._neighbors import pool, pooled_row
from vicinal.nn._options import check_aggregation, refuse_options


class GatedGraphConv(nn.Module):
    """`x[v] = GRU(aggr(edge_weight[e] * x[u] @ weight[i]), x[v])`, for each of `num_layers` steps `i`.

    Called `layer(x, g, edge_weight=None)`. Rows narrower than `out_channels` are padded with zeros.
    """

    def __init__(
        self, out_channels: int, num_layers: int, aggr: str = "add", bias: bool = True, **kwargs: Any
    ) -> None:
        super().__init__()
        refuse_options(self, kwargs)
        self.out_channels, self.num_layers = out_channels, num_layers
        self.aggr = check_aggregation(self, aggr)
        self.weight = nn.Parameter(torch.empty(num_layers, out_channels, out_channels))
        self.rnn = nn.GRUCell(out_channels, out_channels, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.weight, -(self.out_channels**-0.5), self.out_channels**-0.5)
        self.rnn.reset_parameters()

    def forward(self, x: Tensor, g: Edges, edge_weight: Tensor | None = None) -> Tensor:
        x, graph = one_side(self, x, g)
        edge_weight = edge_scalars("edge_weight", edge_weight, graph)
        if x.shape[1] > self.out_channels:
            raise ValueError(
                f"x has a feature width of {x.shape[1]}, but the layer takes at most {self.out_channels}"
            )
        if x.shape[1] < self.out_channels:
            x = F.pad(x, (0, self.out_channels - x.shape[1]))
        # A GPU has a fused cell of PyTorch's own.
        fuses = x.is_cpu and self.aggr in ("sum", "add", "mean") and is_plain(self.rnn, nn.GRUCell)
        for weight in self.weight.unbind():
            if fuses:
                x = self._step(graph, x, weight, edge_weight)
            else:
                x = self.rnn(pool(graph, self.aggr, x @ weight, edge_weight), x)
        return x

    @vc.vertex
    def _step(self, v: Any, x: Tensor, weight: Tensor, edge_weight: Tensor | None) -> Tensor:
        # A sum commutes with `weight`, which therefore merges with the cell's own matrix.
        pooled, rnn = pooled_row(v, self.aggr, x, edge_weight), self.rnn
        heard = F.linear(pooled, rnn.weight_ih @ weight.T, rnn.bias_ih).view(3, -1)
        held = F.linear(x[v], rnn.weight_hh, rnn.bias_hh).view(3, -1)
        reset, keep = torch.sigmoid(heard[0] + held[0]), torch.sigmoid(heard[1] + held[1])
        return (1 - keep) * torch.tanh(heard[2] + reset * held[2]) + keep * x[v]
