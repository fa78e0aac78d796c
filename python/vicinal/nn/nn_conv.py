"""Edge-conditioned convolution (Gilmer et al. 2017; Simonovsky and Komodakis 2017)."""

from typing import Any

import torch
from torch import Tensor

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._dense import defer_product, through
from vicinal.nn._inputs import Edges, Features, Size, check_input, check_width, edge_rows, sides
from vicinal.nn._networks import Network, Steps, on_row, prepare
from vicinal.nn._options import Channels, aggregate, finish, pair


class NNConv(torch.nn.Module):
    """`lin(x[v]) + aggr(x[u] @ nn(edge_attr[e]).view(in_channels, out_channels)) + bias`.

    Called `layer(x, g, edge_attr, size=None)`. If `nn` ends in a `Linear`, no edge's matrix is ever formed.
    Steps of `nn` that need the rows of all edges, such as `BatchNorm1d` in training, run in PyTorch first.
    """

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        nn: Network,
        aggr: str = "add",
        root_weight: bool = True,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.nn, self.aggr = nn, _options.check_aggregation(self, aggr)
        self.lin = _options.linear(pair(in_channels)[1], out_channels, bias=False) if root_weight else None
        self.bias = _options.optional_bias(bias, out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.reset(self.nn, self.lin)
        _options.zero_(self.bias)

    def forward(self, x: Features, g: Edges, edge_attr: Tensor, size: Size = None) -> Tensor:
        x_src, x_dst, graph = sides(x, g, size)
        if (width := pair(self.in_channels)[0]) > 0:
            check_width("x", x_src, width)
        if x_dst is not None:
            check_input("x", x_dst, self.lin)
        edge_attr = edge_rows("edge_attr", edge_attr, graph)
        rows, steps = prepare(self.nn, "edge_attr", edge_attr, x_src.shape[1] * self.out_channels)
        return self._convolve(graph, x_src, *defer_product(self.lin, x_dst), rows, steps)  # type: ignore[no-any-return]

    @vc.vertex
    def _convolve(
        self, v: Any, x_src: Tensor, x_dst: Tensor | None, lin: Any, rows: Tensor, steps: Steps
    ) -> Any:
        messages = [x_src[e.src] @ on_row(steps, rows[e]).view(-1, self.out_channels) for e in v.in_edges]
        out = aggregate(self.aggr, messages)
        if self.lin is not None and x_dst is not None:
            out = out + through(lin, x_dst[v])
        return finish(out, self.bias, None)
