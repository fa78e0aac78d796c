"""Principal neighbourhood aggregation (Corso et al. 2020)."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn._activation import find_activation, is_elementwise
from vicinal.nn._dense import refuse_hooks
from vicinal.nn._inputs import Edges, both_sides, check_width, edge_features
from vicinal.nn._networks import divide, on_row
from vicinal.nn._options import aggregate, check_aggregation, check_count, refuse_options, reset

_SCALERS = ("identity", "amplification", "attenuation", "linear", "inverse_linear")


class PNAConv(nn.Module):
    """`lin(post_nn(cat([x[v], each scaler of each aggregator of pre_nn(cat([x[v], x[u], edge]))])))`.

    Called `layer(x, g, edge_attr=None)`. `deg[d]` counts the training vertices with `d` incoming edges, as
    `get_degree_histogram` does. Each of the `towers` has its own networks, and with `divide_input` its own
    share of the channels. `act` is a module, or the name of one in `torch.nn`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        aggregators: Sequence[str],
        scalers: Sequence[str],
        deg: Tensor,
        edge_dim: int | None = None,
        towers: int = 1,
        pre_layers: int = 1,
        post_layers: int = 1,
        divide_input: bool = False,
        act: str | nn.Module = "relu",
        act_kwargs: Mapping[str, Any] | None = None,
        train_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        refuse_options(self, kwargs)
        if in_channels < 1 or (edge_dim is not None and edge_dim < 1):
            raise ValueError(f"PNAConv needs positive widths, not {in_channels=} and {edge_dim=}")
        for name, count in ("towers", towers), ("pre_layers", pre_layers), ("post_layers", post_layers):
            check_count(name, count)
        if out_channels % towers or (divide_input and in_channels % towers):
            raise ValueError(f"{towers=} must divide out_channels, and with divide_input also in_channels")
        self.in_channels, self.out_channels, self.edge_dim = in_channels, out_channels, edge_dim
        self.towers, self.divide_input = towers, divide_input
        self.aggregators = check_aggregation(self, _names(aggregators), several=True)
        self.aggr_module = _DegreeScalers(_names(scalers), deg, train_norm)

        def activation() -> nn.Module:
            made = find_activation("act", act, **(act_kwargs or {}))
            if not isinstance(made, nn.Module):
                raise ValueError(f"act must be a module or the name of one, not {act!r}")
            return made

        self._is_elementwise = is_elementwise(activation()) or pre_layers == post_layers == 1

        def networks(in_width: int, width: int, depth: int) -> nn.ModuleList:
            stacks = [nn.Sequential(nn.Linear(in_width, width)) for _ in range(towers)]
            for stack in stacks * (depth - 1):
                stack.extend([activation(), nn.Linear(width, width)])
            return nn.ModuleList(stacks)

        width = in_channels // towers if divide_input else in_channels
        summaries = len(self.aggregators) * len(self.aggr_module.names)
        self.edge_encoder = None if edge_dim is None else nn.Linear(edge_dim, width)
        self.pre_nns = networks((2 if edge_dim is None else 3) * width, width, pre_layers)
        self.post_nns = networks((1 + summaries) * width, out_channels // towers, post_layers)
        self.lin = nn.Linear(out_channels, out_channels)

    def reset_parameters(self) -> None:
        reset(*self.children())

    @staticmethod
    def get_degree_histogram(loader: Iterable[Any]) -> Tensor:
        """How many vertices have each in-degree, in these graphs or PyG `Data` objects."""
        graphs = (each if isinstance(each, vc.Graph) else vc.Graph.from_pyg(each) for each in loader)
        degrees = [graph.in_degree for graph in graphs] or [torch.zeros(0, dtype=torch.long)]
        return torch.cat(degrees).bincount(minlength=1)

    def forward(self, x: Tensor, g: Edges, edge_attr: Tensor | None = None) -> Tensor:
        x_src, x_dst, graph = both_sides(self, x, g)
        check_width("x", x_src, self.in_channels)
        check_width("x", x_dst, self.in_channels)
        edge_attr = edge_features(edge_attr, graph, self.edge_dim)
        if not self._is_elementwise:
            self._check_act()
        try:
            return self._convolve(graph, x_src, x_dst, edge_attr)  # type: ignore[no-any-return]
        except vc.CompileError:
            refuse_hooks(self, "edge_encoder", "pre_nns", "post_nns", "lin")
            raise

    def _check_act(self) -> None:
        stacks: list[Any] = [self.pre_nns[0], self.post_nns[0]]
        for stack in stacks:
            if len(stack) > 1 and divide(stack[1], "act", stack[0].out_features).body:
                raise ValueError(
                    f"PNAConv compiles act, but {stack[1]} mixes rows, has hooks or cannot be compiled"
                )

    def _run(self, stack: nn.Module, row: Tensor) -> Any:
        return stack(row) if self._is_elementwise else on_row([stack], row)

    @vc.vertex
    def _convolve(self, v: Any, x_src: Tensor, x_dst: Tensor, edge_attr: Any) -> Any:
        def tower(index: int) -> Any:
            def share(row: Tensor) -> Tensor:
                return row.chunk(self.towers)[index] if self.divide_input else row

            def message(e: Any) -> Any:
                extra = [] if self.edge_encoder is None else [self.edge_encoder(edge_attr[e])]
                return self._run(
                    self.pre_nns[index], torch.cat([share(x_dst[v]), share(x_src[e.src]), *extra])
                )

            summary = aggregate(self.aggregators, [message(e) for e in v.in_edges])
            scaled = [scale * summary for scale in self.aggr_module(v.in_degree)]
            return self._run(self.post_nns[index], torch.cat([share(x_dst[v]), *scaled]))

        return self.lin(torch.cat([tower(index) for index in range(self.towers)]))


class _DegreeScalers(nn.Module):
    """Factors that compare a vertex's degree with the average in training."""

    avg_deg_lin: Tensor
    avg_deg_log: Tensor

    def __init__(self, names: tuple[str, ...], histogram: Tensor, learns: bool) -> None:
        super().__init__()
        if not names or any(name not in _SCALERS for name in names):
            raise ValueError(f"PNAConv does not support scalers={names}: choose from {', '.join(_SCALERS)}")
        counts = torch.as_tensor(histogram).double()
        if counts.dim() != 1 or not counts.sum() > 0:
            raise ValueError("deg must be a histogram of in-degrees; see PNAConv.get_degree_histogram")
        shares, degrees = counts / counts.sum(), torch.arange(len(counts)).to(counts)
        self.names = names
        self.initial = {
            "avg_deg_lin": float(shares @ degrees),
            "avg_deg_log": float(shares @ degrees.log1p()),
        }
        for name, average in self.initial.items():
            if learns:
                self.register_parameter(name, nn.Parameter(torch.tensor([average])))
            else:
                self.register_buffer(name, torch.tensor([average]))

    def reset_parameters(self) -> None:
        for name, average in self.initial.items():
            nn.init.constant_(getattr(self, name), average)

    def forward(self, degree: Tensor) -> list[Any]:
        factors = {
            "identity": 1,
            "amplification": torch.log(degree + 1) / self.avg_deg_log,
            "attenuation": self.avg_deg_log / torch.log(degree.clamp(min=1) + 1),
            "linear": degree / self.avg_deg_lin,
            "inverse_linear": self.avg_deg_lin / degree.clamp(min=1),
        }
        return [factors[name] for name in self.names]


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
