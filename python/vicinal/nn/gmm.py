"""Gaussian mixture convolution, or MoNet (Monti et al. 2017)."""

from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._dense import defer_product, through
from vicinal.nn._inputs import Edges, Features, Size, check_input, check_width, edge_features, sides
from vicinal.nn._options import Channels, aggregate, finish, pair


class GMMConv(nn.Module):
    """`root(x[v]) + aggr(Σ_k gaussian_k(edge_attr[e]) * x[u] @ g_k) + bias`, over `kernel_size` Gaussians.

    Called `layer(x, g, edge_attr, size=None)`, where `edge_attr` holds coordinates of `dim` dimensions. With
    `separate_gaussians`, each pair of an input and an output channel has Gaussians of its own.
    """

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        dim: int,
        kernel_size: int,
        separate_gaussians: bool = False,
        aggr: str = "mean",
        root_weight: bool = True,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        src_width, dst_width = pair(in_channels)
        if src_width < 1:
            raise ValueError(f"GMMConv does not support in_channels={in_channels}: give the sources' width")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.dim, self.separate_gaussians = _options.check_count("dim", dim), separate_gaussians
        self.kernel_size = _options.check_count("kernel_size", kernel_size)
        self.aggr = _options.check_aggregation(self, aggr)
        channels = [src_width, out_channels] if separate_gaussians else []
        self.g = nn.Parameter(torch.empty(src_width, out_channels * kernel_size))
        self.mu = nn.Parameter(torch.empty(*channels, kernel_size, dim))
        self.sigma = nn.Parameter(torch.empty(*channels, kernel_size, dim))
        self.root = _options.linear(dst_width, out_channels, bias=False, glorot=True) if root_weight else None
        self.bias = _options.optional_bias(bias, out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _options.glorot_(self.g, self.mu, self.sigma)
        _options.reset(self.root)
        _options.zero_(self.bias)

    def forward(self, x: Features, g: Edges, edge_attr: Tensor, size: Size = None) -> Tensor:
        x_src, x_dst, graph = sides(x, g, size)
        check_width("x", x_src, len(self.g))
        if x_dst is not None:
            check_input("x", x_dst, self.root)
        coordinates = edge_features(edge_attr, graph, self.dim)
        return self._convolve(graph, x_src, *defer_product(self.root, x_dst), coordinates)  # type: ignore[no-any-return]

    @vc.vertex
    def _convolve(self, v: Any, x_src: Tensor, x_dst: Tensor | None, root: Any, edge_attr: Tensor) -> Any:
        sharpness = -0.5 / (1e-15 + self.sigma.square())

        def message(e: Any) -> Tensor:
            gaussians = (sharpness * (edge_attr[e] - self.mu).square()).sum(-1).exp()
            if self.separate_gaussians:
                return x_src[e.src] @ (gaussians * self.g.view(gaussians.shape)).sum(-1)
            return gaussians @ (x_src[e.src] @ self.g).view(self.kernel_size, -1)

        out = aggregate(self.aggr, [message(e) for e in v.in_edges])
        if self.root is not None and x_dst is not None:
            out = out + through(root, x_dst[v])
        return finish(out, self.bias, None)
