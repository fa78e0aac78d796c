"""Two-layer GCN and GAT, with their papers' hyper-parameters. The caller chooses how messages are passed."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vicinal.demo.features import DenseFeatures, Features
from vicinal.demo.messages import Messages


def _glorot(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))


class Convolution(nn.Module):
    def __init__(self, in_width: int, out_width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = _glorot(in_width, out_width)
        self.bias = nn.Parameter(torch.zeros(out_width))

    def forward(self, x: Features, messages: Messages) -> Tensor:
        return messages.convolve(x.project(self.weight, self.dropout, self.training)) + self.bias


class Attention(nn.Module):
    def __init__(self, in_width: int, heads: int, head_width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = _glorot(in_width, heads * head_width)
        self.att_src = _glorot(heads, head_width)
        self.att_dst = _glorot(heads, head_width)
        self.bias = nn.Parameter(torch.zeros(heads * head_width))

    def forward(self, x: Features, messages: Messages) -> Tensor:
        z = x.project(self.weight, self.dropout, self.training).view(-1, *self.att_src.shape)
        el, er = (z * self.att_src).sum(-1), (z * self.att_dst).sum(-1)
        return messages.attend(z, el, er, self.dropout, self.training).flatten(1) + self.bias


class GCN(nn.Module):
    """Kipf and Welling, 2017."""

    learning_rate = 0.01

    def __init__(self, num_features: int, num_classes: int) -> None:
        super().__init__()
        self.hidden = Convolution(num_features, 16, dropout=0.5)
        self.output = Convolution(16, num_classes, dropout=0.5)

    def forward(self, x: Features, messages: Messages) -> Tensor:
        logits: Tensor = self.output(DenseFeatures(F.relu(self.hidden(x, messages))), messages)
        return logits


class GAT(nn.Module):
    """Veličković and others, 2018."""

    learning_rate = 0.005

    def __init__(self, num_features: int, num_classes: int) -> None:
        super().__init__()
        self.hidden = Attention(num_features, heads=8, head_width=8, dropout=0.6)
        self.output = Attention(8 * 8, heads=1, head_width=num_classes, dropout=0.6)

    def forward(self, x: Features, messages: Messages) -> Tensor:
        logits: Tensor = self.output(DenseFeatures(F.elu(self.hidden(x, messages))), messages)
        return logits


MODELS: dict[str, type[GCN | GAT]] = {"gcn": GCN, "gat": GAT}
