"""Attention by cosine similarity: Thekumparampil and others, 2018."""

from typing import Any

import torch
from torch import Tensor, nn

import vicinal as vc
from vicinal.nn import _options
from vicinal.nn._attention import with_one_loop_each
from vicinal.nn._inputs import Edges, one_side


class AGNNConv(nn.Module):
    """`Σ softmax(β cos(x[v], x[u])) x[u]`."""

    def __init__(self, requires_grad: bool = True, add_self_loops: bool = True, **kwargs: Any) -> None:
        super().__init__()
        _options.refuse_options(self, kwargs)
        self.requires_grad, self.add_self_loops = requires_grad, add_self_loops
        self.beta = (nn.Parameter if requires_grad else nn.Buffer)(torch.ones(1))

    def reset_parameters(self) -> None:
        if self.requires_grad:
            nn.init.ones_(self.beta)

    def forward(self, x: Tensor, g: Edges) -> Tensor:
        x, graph = one_side(self, x, g)
        out: Tensor = self._attend(with_one_loop_each(graph)[0] if self.add_self_loops else graph, x)
        return out

    @vc.vertex
    def _attend(self, v: Any, x: Tensor) -> Any:
        def inverse_length(u: Any) -> Any:
            return 1 / x[u].norm().clamp(min=1e-12)

        # Scaling the dot product, and not the rows, leaves one row to fetch for each edge.
        scale = self.beta[0] * inverse_length(v)
        alpha = vc.softmax([scale * inverse_length(u) * (x[u] * x[v]).sum() for u in v.in_neighbors])
        return sum(a * x[u] for a, u in zip(alpha, v.in_neighbors))
