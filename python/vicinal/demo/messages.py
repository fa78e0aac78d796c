"""The message passing of GCN and GAT, twice: as Vicinal kernels, and in plain PyTorch on edge tensors."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import vicinal as vc


@vc.vertex
def convolve(v: Any, h: Tensor) -> Any:
    return v.in_degree.rsqrt() * sum(u.out_degree.rsqrt() * h[u] for u in v.in_neighbors)


@vc.vertex
def attend(v: Any, z: Tensor, el: Tensor, er: Tensor, dropout: float, training: bool) -> Any:
    alpha = vc.softmax([F.leaky_relu(el[u] + er[v], 0.2) for u in v.in_neighbors])
    return sum(F.dropout(a, dropout, training).unsqueeze(-1) * z[u] for a, u in zip(alpha, v.in_neighbors))


class VicinalMessages:
    name = "Vicinal"

    def __init__(self, graph: vc.Graph) -> None:
        self.graph = graph.add_self_loops()

    def convolve(self, h: Tensor) -> Tensor:
        out: Tensor = convolve(self.graph, h)
        return out

    def attend(self, z: Tensor, el: Tensor, er: Tensor, dropout: float, training: bool) -> Tensor:
        out: Tensor = attend(self.graph, z, el, er, dropout, training)
        return out


class PlainMessages:
    name = "plain PyTorch"

    def __init__(self, graph: vc.Graph) -> None:
        graph = graph.add_self_loops()
        self.src, self.dst = graph.edge_index
        self.norm = (graph.out_degree[self.src] * graph.in_degree[self.dst]).rsqrt().unsqueeze(-1)

    def convolve(self, h: Tensor) -> Tensor:
        return self._sum(self.norm * h.index_select(0, self.src), like=h)

    def attend(self, z: Tensor, el: Tensor, er: Tensor, dropout: float, training: bool) -> Tensor:
        score = F.leaky_relu(el.index_select(0, self.src) + er.index_select(0, self.dst), 0.2)
        highest = torch.full_like(el, -torch.inf)
        highest.scatter_reduce_(0, self.dst.unsqueeze(-1).expand_as(score), score.detach(), "amax")
        weight = (score - highest.index_select(0, self.dst)).exp()
        alpha = weight / self._sum(weight, like=el).index_select(0, self.dst)
        return self._sum(
            F.dropout(alpha, dropout, training).unsqueeze(-1) * z.index_select(0, self.src), like=z
        )

    def _sum(self, messages: Tensor, like: Tensor) -> Tensor:
        return torch.zeros_like(like).index_add_(0, self.dst, messages)


type Messages = VicinalMessages | PlainMessages
