"""The workloads: each a Vicinal kernel, the same result in plain PyTorch on edge tensors, and its inputs."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import vicinal as vc
from docs.examples.edgeconv import edge_conv


class Input(enum.Enum):
    """The kinds of tensor that workloads take, for N vertices, E edges and H heads of width D."""

    ROWS = "[N, H * D]"
    DISTINCT_ROWS = "[N, H * D], with no value twice in a column"
    HEADS = "[N, H, D]"
    HEAD_SCALARS = "[N, H]"
    EDGE_SCALARS = "[E]"
    SHARED_HEADS = "[H, D]"
    TWO_PERMUTATIONS = "[2 * H * D, H * D], a signed permutation matrix on top of another"


@dataclass(frozen=True)
class Workload:
    name: str
    kernel: Callable[..., Tensor]  # (graph, *inputs)
    reference: Callable[..., Tensor]  # (edge_index, num_vertices, *inputs)
    inputs: tuple[Input, ...]
    returns_edges: bool = False

    def make_inputs(
        self,
        num_vertices: int,
        num_edges: int,
        heads: int,
        head_width: int,
        dtype: torch.dtype,
        generator: torch.Generator,
    ) -> list[Tensor]:
        """Random leaf tensors that require gradients."""
        shapes = {
            Input.ROWS: (num_vertices, heads * head_width),
            Input.HEADS: (num_vertices, heads, head_width),
            Input.HEAD_SCALARS: (num_vertices, heads),
            Input.EDGE_SCALARS: (num_edges,),
            Input.SHARED_HEADS: (heads, head_width),
        }

        def make(kind: Input) -> Tensor:
            if kind is Input.DISTINCT_ROWS:
                return _distinct_columns(*shapes[Input.ROWS], dtype, generator)
            if kind is Input.TWO_PERMUTATIONS:
                return torch.cat(
                    [_signed_permutation(heads * head_width, dtype, generator) for _ in range(2)]
                )
            return torch.randn(shapes[kind], dtype=dtype, generator=generator)

        return [make(kind).requires_grad_() for kind in self.inputs]


def _distinct_columns(rows: int, columns: int, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    # Libraries share out the gradient of a tied maximum differently, so no two vertices may tie, and none
    # may equal the default of zero. Peers take a variance as E[x²] - E[x]², which is accurate only near zero.
    values = (torch.arange(rows, dtype=dtype) + 0.25 - rows / 2) / rows
    return torch.stack([values[torch.randperm(rows, generator=generator)] for _ in range(columns)], dim=1)


def _signed_permutation(size: int, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    # A dense product costs the same whatever the weights, and these keep distinct columns distinct. With
    # random ones, rounding would choose among near-tied maxima, and libraries' gradients would differ.
    signs = torch.randint(2, [size], generator=generator).to(dtype) * 2 - 1
    return signs.diag()[torch.randperm(size, generator=generator)]


# The kernels.


@vc.vertex
def neighbor_sum(v: Any, x: Tensor) -> Tensor:
    return sum(x[u] for u in v.in_neighbors)


@vc.vertex
def weighted_sum(v: Any, x: Tensor, w: Tensor) -> Tensor:
    return sum(w[e] * x[e.src] for e in v.in_edges)


@vc.vertex
def neighbor_max(v: Any, x: Tensor) -> Tensor:
    return max((x[u] for u in v.in_neighbors), default=0)


@vc.edge
def dot(e: Any, x: Tensor, y: Tensor) -> Tensor:
    return torch.dot(x[e.src], y[e.dst])


@vc.vertex
def gat(v: Any, z: Tensor, el: Tensor, er: Tensor) -> Tensor:
    alpha = vc.softmax([F.leaky_relu(el[u] + er[v], 0.2) for u in v.in_neighbors])
    return sum(a.unsqueeze(-1) * z[u] for a, u in zip(alpha, v.in_neighbors))


@vc.vertex
def gatv2(v: Any, a: Tensor, b: Tensor, att: Tensor) -> Tensor:
    alpha = vc.softmax([(att * F.leaky_relu(a[u] + b[v], 0.2)).sum(-1) for u in v.in_neighbors])
    return sum(weight.unsqueeze(-1) * a[u] for weight, u in zip(alpha, v.in_neighbors))


@vc.vertex
def transformer(v: Any, q: Tensor, k: Tensor, val: Tensor) -> Tensor:
    scale = 1 / math.sqrt(q[v].shape[-1])
    alpha = vc.softmax([(q[v] * k[u]).sum(-1) * scale for u in v.in_neighbors])
    return sum(a.unsqueeze(-1) * val[u] for a, u in zip(alpha, v.in_neighbors))


@vc.vertex
def gated(v: Any, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return sum(torch.sigmoid(a[v] + b[u]) * x[u] for u in v.in_neighbors)


@vc.vertex
def pna(v: Any, x: Tensor) -> Tensor:
    rows = [x[u] for u in v.in_neighbors]
    return torch.cat([vc.mean(rows), max(rows, default=0), min(rows, default=0), vc.std(rows)])


@vc.vertex
def _strongest_response(v: Any, centre: Tensor, neighbor: Tensor) -> Tensor:
    return max((F.relu(centre[v] + neighbor[u]) for u in v.in_neighbors), default=0)


def edge_conv_split(graph: vc.Graph, x: Tensor, w: Tensor) -> Tensor:
    """What the compiler should make of `edge_conv`."""
    top, bottom = w.chunk(2)
    return _strongest_response(graph, x @ (top - bottom), x @ bottom)


# The references.


def reduce_edges(messages: Tensor, dst: Tensor, num_vertices: int, how: str = "sum") -> Tensor:
    """Reduces each vertex's incoming messages, and gives zeros where there are none."""
    index = dst.view(-1, *[1] * (messages.dim() - 1)).expand_as(messages)
    zeros = messages.new_zeros(num_vertices, *messages.shape[1:])
    return zeros.scatter_reduce(0, index, messages, how, include_self=False)


def attend_edges(scores: Tensor, values: Tensor, dst: Tensor, num_vertices: int) -> Tensor:
    weights = (scores - reduce_edges(scores.detach(), dst, num_vertices, "amax")[dst]).exp()
    alpha = weights / reduce_edges(weights, dst, num_vertices)[dst]
    return reduce_edges(alpha.unsqueeze(-1) * values, dst, num_vertices)


def _sum_reference(edge_index: Tensor, num_vertices: int, x: Tensor) -> Tensor:
    src, dst = edge_index
    return reduce_edges(x[src], dst, num_vertices)


def _weighted_reference(edge_index: Tensor, num_vertices: int, x: Tensor, w: Tensor) -> Tensor:
    src, dst = edge_index
    return reduce_edges(w.unsqueeze(-1) * x[src], dst, num_vertices)


def _max_reference(edge_index: Tensor, num_vertices: int, x: Tensor) -> Tensor:
    src, dst = edge_index
    return reduce_edges(x[src], dst, num_vertices, "amax")


def _dot_reference(edge_index: Tensor, num_vertices: int, x: Tensor, y: Tensor) -> Tensor:
    src, dst = edge_index
    return (x[src] * y[dst]).sum(-1)


def _gat_reference(edge_index: Tensor, num_vertices: int, z: Tensor, el: Tensor, er: Tensor) -> Tensor:
    src, dst = edge_index
    return attend_edges(F.leaky_relu(el[src] + er[dst], 0.2), z[src], dst, num_vertices)


def _gatv2_reference(edge_index: Tensor, num_vertices: int, a: Tensor, b: Tensor, att: Tensor) -> Tensor:
    src, dst = edge_index
    return attend_edges((att * F.leaky_relu(a[src] + b[dst], 0.2)).sum(-1), a[src], dst, num_vertices)


def _transformer_reference(
    edge_index: Tensor, num_vertices: int, q: Tensor, k: Tensor, val: Tensor
) -> Tensor:
    src, dst = edge_index
    return attend_edges((q[dst] * k[src]).sum(-1) / math.sqrt(q.shape[-1]), val[src], dst, num_vertices)


def _gated_reference(edge_index: Tensor, num_vertices: int, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    src, dst = edge_index
    return reduce_edges(torch.sigmoid(a[dst] + b[src]) * x[src], dst, num_vertices)


def _pna_reference(edge_index: Tensor, num_vertices: int, x: Tensor) -> Tensor:
    src, dst = edge_index
    mean, largest, smallest = (
        reduce_edges(x[src], dst, num_vertices, how) for how in ("mean", "amax", "amin")
    )
    variance = reduce_edges((x[src] - mean[dst]) ** 2, dst, num_vertices, "mean")
    return torch.cat([mean, largest, smallest, (variance + 1e-5).sqrt()], dim=1)


def _edgeconv_reference(edge_index: Tensor, num_vertices: int, x: Tensor, w: Tensor) -> Tensor:
    src, dst = edge_index
    return reduce_edges((torch.cat([x[dst], x[src] - x[dst]], dim=1) @ w).relu(), dst, num_vertices, "amax")


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("sum", neighbor_sum, _sum_reference, (Input.ROWS,)),
        Workload("weighted", weighted_sum, _weighted_reference, (Input.ROWS, Input.EDGE_SCALARS)),
        Workload("max", neighbor_max, _max_reference, (Input.DISTINCT_ROWS,)),
        Workload("dot", dot, _dot_reference, (Input.ROWS, Input.ROWS), returns_edges=True),
        Workload("gat", gat, _gat_reference, (Input.HEADS, Input.HEAD_SCALARS, Input.HEAD_SCALARS)),
        Workload("gatv2", gatv2, _gatv2_reference, (Input.HEADS, Input.HEADS, Input.SHARED_HEADS)),
        Workload("transformer", transformer, _transformer_reference, (Input.HEADS,) * 3),
        Workload("gated", gated, _gated_reference, (Input.ROWS,) * 3),
        Workload("pna", pna, _pna_reference, (Input.DISTINCT_ROWS,)),
        Workload("edgeconv", edge_conv, _edgeconv_reference, (Input.DISTINCT_ROWS, Input.TWO_PERMUTATIONS)),
    ]
}

# By the name of a workload, the same with its algebra done by hand. Only Vicinal runs these.
BY_HAND = {"edgeconv": replace(WORKLOADS["edgeconv"], name="edgeconv_split", kernel=edge_conv_split)}

KERNELS = WORKLOADS | {workload.name: workload for workload in BY_HAND.values()}
