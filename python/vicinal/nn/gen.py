"""DeeperGCN's generalised aggregation (Li et al. 2020)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn._dense import defer_product, refuse_hooks, through
from vicinal.nn._inputs import Edges, Features, Size, check_input, check_width, edge_rows, sides
from vicinal.nn._options import (
    Channels,
    aggregate,
    check_aggregation,
    check_count,
    linear,
    pair,
    refuse_options,
    reset,
)

_NORMS: dict[str, Callable[[int], nn.Module]] = {
    "batch": nn.BatchNorm1d,
    "layer": nn.LayerNorm,
    "instance": nn.InstanceNorm1d,
}
_SOFTMAXES = ("softmax", "softmax_sg")
_POWER_MEANS = ("powermean", "power")


class GENConv(nn.Module):
    """`mlp(x[v] + aggr(relu(x[u] + edge_attr[e]) + eps))`, with a linear map wherever widths differ.

    Called `layer(x, g, edge_attr=None, size=None)`. Besides the usual ones, `aggr` may be `"softmax"`, in
    each channel and with the inverse temperature `t`; `"softmax_sg"`, whose weights get no gradient; or
    `"powermean"`, with the exponent `p`. `msg_norm` scales the aggregate to the norm of `x[v]`.
    """

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        aggr: str | Sequence[str] = "softmax",
        t: float = 1.0,
        learn_t: bool = False,
        p: float = 1.0,
        learn_p: bool = False,
        msg_norm: bool = False,
        learn_msg_scale: bool = False,
        norm: str | None = "batch",
        num_layers: int = 2,
        expansion: int = 2,
        eps: float = 1e-7,
        bias: bool = False,
        edge_dim: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        refuse_options(self, kwargs)
        for option, is_unused, needed in [
            ("t", t != 1 and aggr not in _SOFTMAXES, "aggr='softmax' or 'softmax_sg'"),
            ("learn_t", learn_t and aggr != "softmax", "aggr='softmax'"),
            ("p", p != 1 and aggr not in _POWER_MEANS, "aggr='powermean'"),
            ("learn_p", learn_p and aggr not in _POWER_MEANS, "aggr='powermean'"),
            ("learn_msg_scale", learn_msg_scale and not msg_norm, "msg_norm=True"),
        ]:
            if is_unused:
                raise ValueError(f"GENConv's option {option} needs {needed}")
        if norm and norm not in _NORMS:
            raise ValueError(f"GENConv does not support {norm=}: choose None or one of {', '.join(_NORMS)}")

        def adapter(width: int | None) -> nn.Linear | None:
            return None if width is None or width == out_channels else linear(width, out_channels, bias)

        self.in_channels, self.out_channels, self.eps = in_channels, out_channels, eps
        self.aggr = aggr if aggr in _SOFTMAXES + _POWER_MEANS else check_aggregation(self, aggr, several=True)
        self.aggr_module: Any = _Scalar("t", t) if learn_t else _Scalar("p", p) if learn_p else None
        self.t, self.p, self._is_plain_mean = t, p, p == 1 and not learn_p
        self.lin_src, self.lin_edge = adapter(pair(in_channels)[0]), adapter(edge_dim)
        self.lin_aggr_out = adapter(len(aggr) * out_channels if isinstance(self.aggr, tuple) else None)
        self.lin_dst = adapter(pair(in_channels)[1])
        self.mlp = nn.Sequential()
        hidden = out_channels * check_count("expansion", expansion)
        widths = [out_channels, *[hidden] * (check_count("num_layers", num_layers) - 1)]
        for narrow, wide in pairwise(widths):
            # Dropout of nothing only keeps the numbers that PyG's state_dict gives to the modules.
            self.mlp.extend([nn.Linear(narrow, wide, bias), *([_NORMS[norm](wide)] if norm else [])])
            self.mlp.extend([nn.ReLU(), nn.Dropout(0.0)])
        self.mlp.append(nn.Linear(widths[-1], out_channels, bias))
        self.msg_norm = _Scalar("scale", 1.0).requires_grad_(learn_msg_scale) if msg_norm else None

    def reset_parameters(self) -> None:
        reset(*self.children())

    def forward(self, x: Features, g: Edges, edge_attr: Tensor | None = None, size: Size = None) -> Tensor:
        x_src, x_dst, graph = sides(x, g, size)
        if edge_attr is not None:
            edge_attr = edge_rows("edge_attr", edge_attr, graph)
        for name, rows, adapter in [
            ("x", x_src, self.lin_src),
            ("x", x_dst, self.lin_dst),
            ("edge_attr", edge_attr, self.lin_edge),
        ]:
            if rows is not None and adapter is None:
                check_width(name, rows, self.out_channels)
            elif rows is not None:
                check_input(name, rows, adapter)
        if self.msg_norm is not None and x_dst is None:
            raise ValueError("GENConv with msg_norm needs the destinations' features, but x[1] is None")
        sources, edges = defer_product(self.lin_src, x_src), defer_product(self.lin_edge, edge_attr)
        root, lin_dst = defer_product(self.lin_dst, x_dst)
        try:
            out = self._convolve(graph, *sources, *edges, x_dst, None if root is x_dst else root, lin_dst)
        except vc.CompileError:
            refuse_hooks(self, "lin_aggr_out")
            raise
        return self.mlp(out)  # type: ignore[no-any-return]

    @vc.vertex
    def _convolve(
        self,
        v: Any,
        x_src: Tensor,
        lin_src: Any,
        edge_attr: Tensor | None,
        lin_edge: Any,
        x_dst: Any,
        root: Tensor | None,
        lin_dst: Any,
    ) -> Any:
        """`root` is `lin_dst(x_dst)`, if that is known already."""

        def message(e: Any) -> Tensor:
            row = through(lin_src, x_src[e.src])
            return F.relu(row if edge_attr is None else row + through(lin_edge, edge_attr[e])) + self.eps

        out = through(self.lin_aggr_out, self._aggregate([message(e) for e in v.in_edges]))
        if self.msg_norm is not None:
            out = F.normalize(out, dim=-1) * x_dst[v].norm() * self.msg_norm.scale
        return out if x_dst is None else out + (through(lin_dst, x_dst[v]) if root is None else root[v])

    def _aggregate(self, messages: list[Tensor]) -> Any:
        if self.aggr in _SOFTMAXES:
            t = self.t if self.aggr_module is None else self.aggr_module.t
            weights = vc.softmax([t * (m.detach() if self.aggr == "softmax_sg" else m) for m in messages])
            return sum(weight * m for weight, m in zip(weights, messages))
        if self.aggr in _POWER_MEANS:
            if self._is_plain_mean:
                return vc.mean(messages)
            p = self.p if self.aggr_module is None else self.aggr_module.p
            # As exp and log, which unlike pow run on whole vectors.
            powers = [torch.exp(p * m.clamp(1e-4, 100).log()) for m in messages]
            return torch.exp(vc.mean(powers).clamp(1e-4, 100).log() / p)
        return aggregate(self.aggr, messages)


class _Scalar(nn.Module):
    """One learned number, under the name that PyG gives it."""

    def __init__(self, name: str, initial: float) -> None:
        super().__init__()
        self.initial = float(initial)
        self.register_parameter(name, nn.Parameter(torch.tensor([self.initial])))

    def reset_parameters(self) -> None:
        nn.init.constant_(next(self.parameters()), self.initial)
