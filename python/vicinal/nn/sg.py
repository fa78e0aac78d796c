"""The simple graph convolution: Wu and others, 2019."""

from typing import Any

from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._adjacency import adjacency, propagate
from vicinal.nn._dense import multiplies_first, multiply, multiply_without_bias
from vicinal.nn._inputs import Edges, check_input, one_side, vertices_last
from vicinal.nn._memo import Memo
from vicinal.nn._options import finish


class SGConv(nn.Module):
    """`Â^K x W + b`. With `cached`, `Â^K x` is kept for as long as the arguments are the same."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int = 1,
        cached: bool = False,
        add_self_loops: bool = True,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.K = _options.check_count("K", K, least=0)
        self.cached, self.add_self_loops = cached, add_self_loops
        self.lin = _options.linear(in_channels, out_channels, bias)
        self._memo = Memo(cached)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()
        self._memo.clear()

    def forward(self, x: Tensor, g: Edges, edge_weight: Tensor | None = None) -> Tensor:
        rows, graph = one_side(self, x, g, batched=True)
        check_input("x", rows, self.lin)
        if not self.cached and multiplies_first(self.lin, rows, graph, self.K):
            smooth = self._smooth(multiply_without_bias(self.lin, rows), graph, edge_weight)
            return vertices_last(finish(smooth, self.lin.bias, None))
        arguments = graph, x, edge_weight, self.K, self.add_self_loops
        smooth = self._memo.get(lambda: self._smooth(rows, graph, edge_weight), *arguments)
        return vertices_last(multiply(self.lin, smooth))

    def _smooth(self, x: Tensor, graph: vc.Graph, edge_weight: Tensor | None) -> Tensor:
        a = adjacency(graph, edge_weight, x, loop=1.0 if self.add_self_loops else None)
        for _ in range(self.K):
            x = propagate(graph, a, x)
        return x
