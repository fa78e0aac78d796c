"""Attention-based spatio-temporal graph convolutional networks (Guo et al. 2019).

Inside, features are `[vertices, batch, time, features]`, so an edge reads all samples and times at once.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn._dense import is_plain
from vicinal.nn._inputs import Edges, derived, one_side
from vicinal.nn._laplacian import check_normalization, laplacian_entries, out_degree
from vicinal.nn._options import check_count


class ASTGCN(nn.Module):
    """Forecasts `num_for_predict` steps for each vertex, with attention in time and between vertices.

    Called `model(x, g)`, where `x` is `[batch, num_of_vertices, in_channels, len_input]` and `g` is one graph
    or a list with one for each step of time. The result is `[batch, num_of_vertices, num_for_predict]`. The
    constructor, formulas and `state_dict` are those of PyTorch Geometric Temporal. The attention is dense, so
    memory grows with the square of the number of vertices.
    """

    def __init__(
        self,
        nb_block: int,
        in_channels: int,
        K: int,
        nb_chev_filter: int,
        nb_time_filter: int,
        time_strides: int,
        num_for_predict: int,
        len_input: int,
        num_of_vertices: int,
        normalization: str | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_normalization(normalization)
        if len_input % check_count("time_strides", time_strides):
            raise ValueError(f"{time_strides=} must divide {len_input=}")
        self.sample_shape, steps = (num_of_vertices, in_channels, len_input), len_input // time_strides

        def block(width: int, length: int, stride: int) -> nn.Module:
            chebyshev = _AttentiveChebyshev(width, nb_chev_filter, check_count("K", K), normalization, bias)
            return _Block(chebyshev, nb_time_filter, num_of_vertices, length, stride)

        self._blocklist = nn.ModuleList([block(in_channels, len_input, time_strides)])
        self._blocklist.extend(
            block(nb_time_filter, steps, 1) for _ in range(check_count("nb_block", nb_block) - 1)
        )
        self._final_conv = nn.Conv2d(steps, num_for_predict, (1, nb_time_filter))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            (nn.init.xavier_uniform_ if parameter.dim() > 1 else nn.init.uniform_)(parameter)

    def forward(self, x: Tensor, g: Edges | Sequence[Edges]) -> Tensor:
        count, width, steps = self.sample_shape
        if x.shape[1:] != self.sample_shape:
            raise ValueError(
                f"x must have shape [batch, {count} vertices, {width} features, {steps} steps of time], "
                f"not {list(x.shape)}"
            )
        changes = isinstance(g, list | tuple) and any(
            isinstance(each, vc.Graph) or getattr(each, "ndim", 0) == 2 for each in g
        )
        if changes and len(g) != steps:  # type: ignore[arg-type]
            raise ValueError(f"g has {len(g)} graphs, but there are {steps} steps of time")  # type: ignore[arg-type]
        x = x.permute(1, 0, 3, 2).contiguous()
        graphs = [one_side(self, x.flatten(1), each)[1] for each in (g if changes else [g])]  # type: ignore[union-attr]
        for block in self._blocklist:
            x = block(x, graphs)
        final = self._final_conv  # which spans all times and features
        if not is_plain(final, nn.Conv2d):
            return final(x.permute(1, 2, 0, 3)).squeeze(3).mT  # type: ignore[no-any-return]
        return F.linear(x.flatten(2), final.weight.flatten(1), final.bias).transpose(0, 1)


class _Block(nn.Module):
    def __init__(
        self, chebyshev: "_AttentiveChebyshev", width: int, count: int, steps: int, stride: int
    ) -> None:
        super().__init__()
        _, in_width, hidden = chebyshev._weight.shape
        self._temporal_attention = _Parameters(
            _U1=[count], _U2=[in_width, count], _U3=[in_width], _be=[1, steps, steps], _Ve=[steps, steps]
        )
        self._spatial_attention = _Parameters(
            _W1=[steps], _W2=[in_width, steps], _W3=[in_width], _bs=[1, count, count], _Vs=[count, count]
        )
        self._chebconv_attention = chebyshev
        self._time_convolution = nn.Conv2d(hidden, width, (1, 3), (1, stride), padding=(0, 1))
        self._residual_convolution = nn.Conv2d(in_width, width, (1, 1), (1, stride))
        self._layer_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, graphs: list[vc.Graph]) -> Tensor:
        attention = self._attention(x)
        parts = [x] if len(graphs) == 1 else torch.split(x, 1, 2)
        filtered = [self._chebconv_attention(part, graph, attention) for part, graph in zip(parts, graphs)]
        hidden = filtered[0] if len(filtered) == 1 else torch.cat(filtered, 2)
        out = self._time_convolution(hidden.movedim(3, 1)) + self._residual_convolution(x.movedim(3, 1))
        return self._layer_norm(F.relu(out).movedim(1, 3))  # type: ignore[no-any-return]

    def _attention(self, x: Tensor) -> Tensor:
        """Between each two vertices, `[batch, vertices, vertices]`."""
        time, space = self._temporal_attention(), self._spatial_attention()
        temporal_keys, spatial_keys = (x @ torch.stack([time._U3, space._W3], 1)).transpose(0, 1).unbind(-1)
        queries = (time._U1 @ x.flatten(1)).view(x.shape[1:]) @ time._U2
        in_time = (time._Ve @ torch.sigmoid(queries @ temporal_keys + time._be)).softmax(1)
        # The features as that attention mixes them are only projected, so it can mix the projections instead.
        queries = (x * (in_time @ space._W1).unsqueeze(-1)).sum(2).transpose(0, 1) @ space._W2
        scores = torch.baddbmm(space._bs, queries, (spatial_keys @ in_time).mT).sigmoid()
        return (space._Vs @ scores).softmax(1)  # type: ignore[no-any-return]


class _AttentiveChebyshev(nn.Module):
    """`relu(Σ z_k @ weight[k] + bias)`, where attention weighs the first two of Chebyshev's terms `z_k`."""

    def __init__(self, in_width: int, width: int, terms: int, normalization: str | None, bias: bool) -> None:
        super().__init__()
        self.normalization = normalization
        self._weight = nn.Parameter(torch.empty(terms, in_width, width))
        self._bias = nn.Parameter(torch.empty(width)) if bias else None

    def forward(self, x: Tensor, graph: vc.Graph, attention: Tensor) -> Tensor:
        key = ASTGCN, self.normalization, x.dtype
        places, entries, diagonal = derived(
            graph, key, lambda: _rescaled_laplacian(graph, self.normalization, x.dtype)
        )
        own = attention.diagonal(dim1=1, dim2=2).T
        terms = [own[..., None, None] * x]
        if len(self._weight) > 1:
            along_edges = attention.flatten(1).index_select(1, places).T
            terms.append(_step(graph, entries * along_edges, diagonal * own, terms[0], None))
        for _ in range(2, len(self._weight)):
            terms.append(_step(graph, entries, diagonal, terms[-1], terms[-2]))
        return F.relu(F.linear(torch.cat(terms, -1), self._weight.flatten(0, 1).T, self._bias))


@vc.vertex
def _step(v: Any, entries: Tensor, diagonal: Tensor, x: Tensor, before: Tensor | None) -> Any:
    """The matrix has an entry for each sample of the batch, or one for all."""
    row = diagonal[v].view(-1, 1, 1) * x[v] + sum(entries[e].view(-1, 1, 1) * x[e.dst] for e in v.out_edges)
    return row if before is None else 2 * row - before[v]


def _rescaled_laplacian(graph: vc.Graph, normalization: str | None, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """`2 L / λ − I`: where each edge is in the flat matrix, and columns of their entries and the diagonal."""
    src, dst = graph.edge_index
    ones = torch.ones(graph.num_edges, dtype=torch.float64, device=graph.device)
    degree = out_degree(graph, ones)
    factor = 1.0
    if normalization != "sym":  # λ is that of D − A even for "rw", as in PyTorch Geometric Temporal
        off_diagonal = laplacian_entries(graph, ones, degree, None)
        matrix = degree.diag().index_put((src, dst), off_diagonal, accumulate=True).cpu()
        values = torch.linalg.eigvalsh(matrix) if matrix.equal(matrix.T) else torch.linalg.eigvals(matrix)
        largest = float(values[values.abs().argmax()].real)
        factor = 2 / largest if largest else 0
    entries = factor * laplacian_entries(graph, ones, degree, normalization)
    diagonal = factor * (degree if normalization is None else torch.ones_like(degree)) - 1
    return src * graph.num_dst + dst, entries.to(dtype).unsqueeze(1), diagonal.to(dtype).unsqueeze(1)


class _Parameters(nn.Module):
    def __init__(self, **shapes: list[int]) -> None:
        super().__init__()
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter(torch.empty(shape)))

    def forward(self) -> nn.Module:
        """Pruning renews the parameters when the module is called."""
        return self
