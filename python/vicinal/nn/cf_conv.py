"""SchNet's continuous-filter convolution (Schütt et al. 2017)."""

import math
from typing import Any

import torch
from torch import Tensor

import vicinal as vc
from vicinal.nn._dense import defer_product, is_plain, through
from vicinal.nn._inputs import Edges, check_input, edge_rows, edge_scalars, one_side
from vicinal.nn._networks import Network, Steps, on_row, prepare


class CFConv(torch.nn.Module):
    """`lin2(sum(lin1(x[u]) * nn(edge_attr[e]) * (cos(π * edge_weight[e] / cutoff) + 1) / 2))`.

    Called `layer(x, g, edge_weight, edge_attr)`, with each edge's length and its expansion in a basis. Steps
    of `nn` that need the rows of all edges, such as `BatchNorm1d` in training, run in PyTorch first.
    """

    def __init__(
        self, in_channels: int, out_channels: int, num_filters: int, nn: Network, cutoff: float
    ) -> None:
        super().__init__()
        if not cutoff > 0:
            raise ValueError(f"cutoff must be positive, not {cutoff}")
        self.lin1 = torch.nn.Linear(in_channels, num_filters, bias=False)
        self.lin2 = torch.nn.Linear(num_filters, out_channels)
        self.nn, self.cutoff = nn, cutoff
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Leaves `nn` as it is, since SchNet initialises that itself."""
        torch.nn.init.xavier_uniform_(self.lin1.weight)
        torch.nn.init.xavier_uniform_(self.lin2.weight)
        torch.nn.init.zeros_(self.lin2.bias)

    def forward(self, x: Tensor, g: Edges, edge_weight: Tensor, edge_attr: Tensor) -> Tensor:
        x, graph = one_side(self, x, g)
        check_input("x", x, self.lin1)
        length = edge_scalars("edge_weight", edge_weight, graph)
        edge_attr = edge_rows("edge_attr", edge_attr, graph)
        rows, steps = prepare(self.nn, "edge_attr", edge_attr, self.lin1.out_features)
        lin2 = self.lin2 if is_plain(self.lin2) else None
        out: Tensor = self._convolve(graph, *defer_product(self.lin1, x), length, rows, steps, lin2)
        return self.lin2(out) if lin2 is None else out

    @vc.vertex
    def _convolve(
        self, v: Any, x: Tensor, lin1: Any, length: Tensor, rows: Tensor, steps: Steps, lin2: Any
    ) -> Any:
        def message(e: Any) -> Any:
            envelope = (torch.cos(length[e] * math.pi / self.cutoff) + 1) / 2
            return through(lin1, x[e.src]) * on_row(steps, rows[e]) * envelope

        return through(lin2, sum(message(e) for e in v.in_edges))
