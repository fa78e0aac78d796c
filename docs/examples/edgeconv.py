"""EdgeConv: the strongest response, over a point's neighbours, to the point and the offset to each."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import vicinal as vc


@vc.vertex
def edge_conv(v: Any, x: Tensor, w: Tensor) -> Tensor:  # x: [N, D]; w: [2 * D, D']
    return max((F.relu(torch.cat([x[v], x[u] - x[v]]) @ w) for u in v.in_neighbors), default=0)


if __name__ == "__main__":
    graph = vc.Graph(torch.randint(100, [2, 800]), 100)
    print(edge_conv(graph, torch.randn(100, 3), torch.randn(6, 64)).shape)
