"""Edge convolution (Wang et al. 2019)."""

from typing import Any

import torch
from torch import Tensor

import vicinal as vc
from vicinal.nn._inputs import Edges, Features, both_sides, check_width
from vicinal.nn._networks import Network, Steps, divide, on_row, on_rows
from vicinal.nn._options import aggregate, check_aggregation, refuse_options, reset


class EdgeConv(torch.nn.Module):
    """`aggr(nn(cat([x[v], x[u] - x[v]])))`.

    Called `layer(x, g)`. `nn` is compiled into the kernel, except for steps that need the rows of all edges,
    such as `BatchNorm1d` in training. Those run in PyTorch, between two kernels.
    """

    def __init__(self, nn: Network, aggr: str = "max", **kwargs: Any) -> None:
        super().__init__()
        refuse_options(self, kwargs)
        self.nn, self.aggr = nn, check_aggregation(self, aggr, several=True)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset(self.nn)

    def forward(self, x: Features, g: Edges) -> Tensor:
        x_src, x_dst, graph = both_sides(self, x, g)
        check_width("x[0]", x_src, x_dst.shape[1])
        head, body, tail, _ = divide(self.nn, "cat([x[v], x[u] - x[v]])", 2 * x_dst.shape[1])
        if not body:
            return self._convolve(graph, x_src, x_dst, head)  # type: ignore[no-any-return]
        return self._collect(graph, on_rows(body, _messages(graph, x_src, x_dst, head)), tail)  # type: ignore[no-any-return]

    @vc.vertex
    def _convolve(self, v: Any, x_src: Tensor, x_dst: Tensor, steps: Steps) -> Any:
        return aggregate(self.aggr, [_message(e, x_src, x_dst, steps) for e in v.in_edges])

    @vc.vertex
    def _collect(self, v: Any, messages: Tensor, steps: Steps) -> Any:
        return aggregate(self.aggr, [on_row(steps, messages[e]) for e in v.in_edges])


def _message(e: Any, x_src: Tensor, x_dst: Tensor, steps: Steps) -> Tensor:
    return on_row(steps, torch.cat([x_dst[e.dst], x_src[e.src] - x_dst[e.dst]]))


_messages = vc.edge(_message)
