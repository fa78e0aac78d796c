"""The block of a spatio-temporal graph convolutional network (Yu, Yin and Zhu 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vicinal.nn._dense import is_plain, rowwise
from vicinal.nn._inputs import Edges, check_width
from vicinal.nn._options import check_count, reset
from vicinal.nn.polynomial import ChebConv


class STConv(nn.Module):
    """A gated convolution in time, `ChebConv` and ReLU, another in time, and a batch norm for each vertex.

    Called `layer(x, g, edge_weight=None)`, where `x` is `[batch, time, num_nodes, in_channels]`. The result
    has `2 * (kernel_size - 1)` fewer steps of time. The constructor and `state_dict` are those of PyTorch
    Geometric Temporal.
    """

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
        check_count("kernel_size", kernel_size)
        self.num_nodes, self.in_channels, self.kernel_size = num_nodes, in_channels, kernel_size
        self._temporal_conv1 = _GatedInTime(in_channels, hidden_channels, kernel_size)
        self._graph_conv = ChebConv(hidden_channels, hidden_channels, K, normalization, bias)
        self._temporal_conv2 = _GatedInTime(hidden_channels, out_channels, kernel_size)
        self._batch_norm = nn.BatchNorm2d(num_nodes)

    def reset_parameters(self) -> None:
        reset(*self.children())

    def forward(self, x: Tensor, g: Edges, edge_weight: Tensor | None = None) -> Tensor:
        least_steps = 2 * self.kernel_size - 1
        if x.dim() != 4 or x.shape[1] < least_steps or x.shape[2] != self.num_nodes:
            raise ValueError(
                f"x must have shape [batch, {least_steps} or more steps of time, {self.num_nodes} vertices, "
                f"features], not {list(x.shape)}"
            )
        check_width("x", x, self.in_channels)
        # In memory the vertices come first throughout, so that an edge reads all samples and times at once.
        x = self._temporal_conv1(x.movedim(2, 0))
        x = self._graph_conv(x.movedim(0, 2), g, edge_weight).movedim(2, 0)
        x = self._temporal_conv2(x, rectifies_first=True)
        return self._batch_norm(x.flatten(1, 2).unsqueeze(0)).view(x.shape).movedim(0, 2)  # type: ignore[no-any-return]


class _GatedInTime(nn.Module):
    """`relu(conv_1(x) * sigmoid(conv_2(x)) + conv_3(x))`, on `[vertices, batch, time, features]`."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.conv_1, self.conv_2, self.conv_3 = (
            nn.Conv2d(in_channels, out_channels, (1, kernel_size)) for _ in range(3)
        )

    def forward(self, x: Tensor, rectifies_first: bool = False) -> Tensor:
        convs = self.conv_1, self.conv_2, self.conv_3
        if not all(is_plain(conv, nn.Conv2d) for conv in convs):
            image = (F.relu(x) if rectifies_first else x).permute(1, 3, 0, 2)
            return _gate(*(conv(image) for conv in convs)).permute(2, 0, 3, 1)
        weight = torch.cat([conv.weight.permute(0, 2, 3, 1).flatten(1) for conv in convs])
        bias = torch.cat([conv.bias for conv in convs])  # type: ignore[misc]
        size, steps = self.conv_1.kernel_size[1], x.shape[2]

        def convolve(flat: Tensor) -> Tensor:
            series = torch.unflatten(F.relu(flat) if rectifies_first else flat, -1, (steps, -1))
            windows = torch.cat([series[..., i : steps - size + 1 + i, :] for i in range(size)], -1)
            value, gate, residual = F.linear(windows, weight, bias).chunk(3, -1)
            return _gate(value, gate, residual)

        return torch.unflatten(rowwise(convolve, [], x.flatten(2).flatten(0, 1)), 0, x.shape[:2])


def _gate(value: Tensor, gate: Tensor, residual: Tensor) -> Tensor:
    return F.relu(value * gate.sigmoid() + residual)
