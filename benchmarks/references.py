"""Plain PyTorch for the layers of `vc.nn` that PyG lacks, with the same constructors and `state_dict`."""

import torch
from torch import Tensor, nn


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
