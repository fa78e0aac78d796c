"""`torch.sparse` CSR products, with the transpose built once instead of in every backward pass."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.peers import Prepared
from benchmarks.records import Case


class Pattern:
    """Where a CSR matrix has entries. Indices are 32-bit, which the BLAS takes without converting."""

    def __init__(self, rows: Tensor, columns: Tensor, size: int) -> None:
        self.order = rows.argsort(stable=True)
        self.counts = rows.bincount(minlength=size)
        self._offsets = torch.cat(
            [rows.new_zeros(1, dtype=torch.int32), self.counts.cumsum(0, dtype=torch.int32)]
        )
        self._columns = columns[self.order].int()
        self._shape = (size, size)
        self.ones = self.holding(torch.ones(len(rows), device=rows.device))

    def holding(self, values: Tensor) -> Tensor:
        return torch.sparse_csr_tensor(
            self._offsets, self._columns, values, self._shape, check_invariants=False
        )


class Adjacency:
    """A row per destination. Edge values are in the order of `incoming`."""

    def __init__(self, edge_index: Tensor, num_vertices: int) -> None:
        src, dst = edge_index
        self.incoming = Pattern(dst, src, num_vertices)
        self.outgoing = Pattern(src[self.incoming.order], dst[self.incoming.order], num_vertices)

    def multiply(self, w: Tensor | None, x: Tensor) -> Tensor:
        return _product(self.incoming.ones if w is None else self.incoming.holding(w), x)

    def multiply_transposed(self, w: Tensor | None, x: Tensor) -> Tensor:
        if w is None:
            return _product(self.outgoing.ones, x)
        return _product(self.outgoing.holding(w.index_select(0, self.outgoing.order)), x)

    def dot(self, at_src: Tensor, at_dst: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(self.incoming.ones, at_dst, at_src.T, beta=0).values()


def _product(matrix: Tensor, x: Tensor) -> Tensor:
    # `matrix @ x` fills one result with zeros and copies it into another; this form writes a single one.
    out = torch.empty_like(x)
    return torch.addmm(out, matrix, x, beta=0, out=out)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adjacency: Adjacency, x: Tensor, w: Tensor | None) -> Tensor:
        ctx.adjacency = adjacency
        ctx.save_for_backward(x, w)
        return adjacency.multiply(w, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor | None]:
        x, w = ctx.saved_tensors
        grad = grad.contiguous()
        return (
            None,
            ctx.adjacency.multiply_transposed(w, grad),
            None if w is None else ctx.adjacency.dot(x, grad),
        )


class Dot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adjacency: Adjacency, x: Tensor, y: Tensor) -> Tensor:
        ctx.adjacency = adjacency
        ctx.save_for_backward(x, y)
        return adjacency.dot(x, y)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        x, y = ctx.saved_tensors
        return None, ctx.adjacency.multiply_transposed(grad, y), ctx.adjacency.multiply(grad, x)


def _sum(adjacency: Adjacency, x: Tensor, w: Tensor | None = None) -> Tensor:
    return Product.apply(adjacency, x, w)


def _extreme(adjacency: Adjacency, x: Tensor, which: str = "amax") -> Tensor:
    return torch.sparse.mm(adjacency.incoming.ones, x, reduce=which)


def _pna(adjacency: Adjacency, x: Tensor) -> Tensor:
    degree = adjacency.incoming.counts.clamp(min=1).unsqueeze(-1).to(x.dtype)
    mean = _sum(adjacency, x) / degree
    std = ((_sum(adjacency, x * x) / degree - mean * mean).relu() + 1e-5).sqrt()
    return torch.cat([mean, _extreme(adjacency, x, "amax"), _extreme(adjacency, x, "amin"), std], dim=1)


def _edgeconv(adjacency: Adjacency, x: Tensor, w: Tensor) -> Tensor:
    top, bottom = w.chunk(2)
    response = torch.addmm(_extreme(adjacency, x @ bottom), x, top - bottom)
    isolated = (adjacency.incoming.counts == 0).nonzero().squeeze(1)
    return (response.index_fill_(0, isolated, 0) if len(isolated) else response).relu_()


_FUNCTIONS = {
    "sum": _sum,
    "weighted": _sum,
    "max": _extreme,
    "dot": Dot.apply,
    "pna": _pna,
    "edgeconv": _edgeconv,
}


def prepare(case: Case) -> Prepared:
    adjacency = Adjacency(case.edge_index, case.num_vertices)
    return Prepared(partial(_FUNCTIONS[case.workload], adjacency), adjacency.incoming.order)
