"""Plain PyTorch for the layers of `vc.nn` that PyG lacks, with the same constructors and `state_dict`."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import ChebConv


def _summed(messages: Tensor, targets: Tensor, count: int, axis: int = 0) -> Tensor:
    shape = list(messages.shape)
    shape[axis] = count
    return messages.new_zeros(shape).index_add(axis, targets, messages)


def _mlp(in_width: int, width: int, out_width: int, bias: bool = True) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_width, width), nn.SiLU(), nn.Linear(width, out_width, bias))


class EGNNConv(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, hidden_channels: int | None = None, edge_dim: int = 0
    ) -> None:
        super().__init__()
        hidden = hidden_channels or out_channels
        self.edge_mlp = _mlp(2 * in_channels + 1 + edge_dim, hidden, hidden).append(nn.SiLU())
        self.pos_mlp = _mlp(hidden, hidden, 1, bias=False)
        self.vertex_mlp = _mlp(in_channels + hidden, hidden, out_channels)

    def forward(
        self, x: Tensor, edge_index: Tensor, pos: Tensor, edge_attr: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        src, dst = edge_index
        offsets = pos.index_select(0, dst) - pos.index_select(0, src)
        inputs = [x.index_select(0, dst), x.index_select(0, src), offsets.square().sum(1, keepdim=True)]
        messages = self.edge_mlp(torch.cat(inputs if edge_attr is None else [*inputs, edge_attr], 1))
        degrees = dst.bincount(minlength=len(x)).clamp(min=1).unsqueeze(1)
        shifts = _summed(offsets * self.pos_mlp(messages), dst, len(x)) / degrees
        out = self.vertex_mlp(torch.cat([x, _summed(messages, dst, len(x))], 1))
        return x + out if x.shape == out.shape else out, pos + shifts


class _TemporalConv(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, size: int) -> None:
        super().__init__()
        self.conv_1, self.conv_2, self.conv_3 = (
            nn.Conv2d(in_channels, out_channels, (1, size)) for _ in range(3)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 3)
        return F.relu(self.conv_1(x) * self.conv_2(x).sigmoid() + self.conv_3(x)).transpose(1, 3)


class STConv(nn.Module):
    """PyG's `ChebConv` takes all samples and times in one call."""

    def __init__(
        self,
        num_nodes: int,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        kernel_size: int,
        K: int,
        normalization: str | None = "sym",
        bias: bool = True,
    ) -> None:
        super().__init__()
        self._temporal_conv1 = _TemporalConv(in_channels, hidden_channels, kernel_size)
        self._graph_conv = ChebConv(hidden_channels, hidden_channels, K, normalization, bias)
        self._temporal_conv2 = _TemporalConv(hidden_channels, out_channels, kernel_size)
        self._batch_norm = nn.BatchNorm2d(num_nodes)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        x = self._graph_conv(self._temporal_conv1(x), edge_index, edge_weight).relu()
        return self._batch_norm(self._temporal_conv2(x).transpose(1, 2)).transpose(1, 2)


def _holder(**shapes: list[int]) -> nn.ParameterDict:
    return nn.ParameterDict({name: torch.rand(shape) for name, shape in shapes.items()})


@functools.lru_cache(maxsize=16)
def _rescaled_laplacian(edge_index: Tensor, count: int, normalization: str | None) -> Tensor:
    """As a dense matrix, found once for each tensor."""
    eye = torch.eye(count, dtype=torch.float64)
    ones = torch.ones(edge_index.shape[1], dtype=torch.float64)
    adjacency = (
        torch.zeros_like(eye).index_put(tuple(edge_index.cpu()), ones, accumulate=True).fill_diagonal_(0)
    )
    degree = adjacency.sum(1)
    if normalization == "sym":
        scale = degree.rsqrt().nan_to_num(posinf=0)
        return -scale[:, None] * adjacency * scale
    laplacian = degree.diag() - adjacency
    largest = max(torch.linalg.eigvals(laplacian).tolist(), key=abs).real
    if normalization == "rw":
        laplacian = eye - adjacency / degree.clamp(min=1)[:, None]
    return 2 * laplacian / largest - eye


class _ASTGCNBlock(nn.Module):
    def __init__(
        self, widths: list[int], terms: int, stride: int, count: int, steps: int, bias: bool
    ) -> None:
        super().__init__()
        width, hidden, out = widths
        self._temporal_attention = _holder(
            _U1=[count], _U2=[width, count], _U3=[width], _be=[1, steps, steps], _Ve=[steps, steps]
        )
        self._spatial_attention = _holder(
            _W1=[steps], _W2=[width, steps], _W3=[width], _bs=[1, count, count], _Vs=[count, count]
        )
        self._chebconv_attention = _holder(
            _weight=[terms, width, hidden], **({"_bias": [hidden]} if bias else {})
        )
        self._time_convolution = nn.Conv2d(hidden, out, (1, 3), (1, stride), (0, 1))
        self._residual_convolution = nn.Conv2d(width, out, (1, 1), (1, stride))
        self._layer_norm = nn.LayerNorm(out)

    def forward(self, x: Tensor, laplacians: list[Tensor]) -> Tensor:
        """`x` is `[batch, vertices, features, time]`."""
        time, space = self._temporal_attention, self._spatial_attention
        scores = (x.transpose(1, 3) @ time["_U1"] @ time["_U2"]) @ (time["_U3"] @ x)
        mixed = (x.flatten(1, 2) @ (time["_Ve"] @ (scores + time["_be"]).sigmoid()).softmax(1)).view(x.shape)
        scores = (mixed @ space["_W1"] @ space["_W2"]) @ (space["_W3"] @ mixed).mT
        attention = (space["_Vs"] @ (scores + space["_bs"]).sigmoid()).softmax(1)
        parts = [x] if len(laplacians) == 1 else x.split(1, -1)
        hidden = torch.cat([self._filter(part, each, attention) for part, each in zip(parts, laplacians)], -1)
        out = self._time_convolution(hidden.transpose(1, 2)) + self._residual_convolution(x.transpose(1, 2))
        return self._layer_norm(out.relu().transpose(1, 3)).permute(0, 2, 3, 1)

    def _filter(self, x: Tensor, laplacian: Tensor, attention: Tensor) -> Tensor:
        rows, columns = laplacian.nonzero().T
        entries, weights = laplacian[rows, columns], self._chebconv_attention["_weight"]

        def times(entries: Tensor, z: Tensor) -> Tensor:
            return _summed(
                entries[..., None, None] * z.index_select(1, columns), rows, len(laplacian), axis=1
            )

        terms = [attention.diagonal(dim1=1, dim2=2)[..., None, None] * x.mT]
        terms.append(times(entries * attention[:, rows, columns], terms[0]))
        while len(terms) < len(weights):
            terms.append(2 * times(entries, terms[-1]) - terms[-2])
        out = sum(term @ weight for term, weight in zip(terms, weights))
        return (out + self._chebconv_attention.get("_bias", 0)).relu().mT


class ASTGCN(nn.Module):
    """On one graph, all steps of time are filtered at once."""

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
        self.normalization, steps = normalization, len_input // time_strides
        inputs = [(in_channels, time_strides, len_input)] + [(nb_time_filter, 1, steps)] * (nb_block - 1)
        self._blocklist = nn.ModuleList(
            _ASTGCNBlock([width, nb_chev_filter, nb_time_filter], K, stride, num_of_vertices, length, bias)
            for width, stride, length in inputs
        )
        self._final_conv = nn.Conv2d(steps, num_for_predict, (1, nb_time_filter))

    def forward(self, x: Tensor, edge_index: Tensor | list[Tensor]) -> Tensor:
        graphs = edge_index if isinstance(edge_index, list) else [edge_index]
        laplacians = [_rescaled_laplacian(each, x.shape[1], self.normalization).to(x) for each in graphs]
        for block in self._blocklist:
            x = block(x, laplacians)
        return self._final_conv(x.permute(0, 3, 1, 2)).squeeze(-1).mT
