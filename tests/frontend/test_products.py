"""Matrix products, with weights that are shared and with matrices that differ from row to row."""

import re

import pytest
import torch
import torch.nn.functional as F  # noqa: F401
from torch import einsum, nn  # noqa: F401

import vicinal as vc
from tests.frontend.reference import GRAPH, E, N, check, rand

CASES = {
    "shared": "b @ W, W.T @ b, a @ W, t @ W, b @ T, a @ T, T.mT @ b, W.T @ W, a @ W[:, 0]",
    "own": "a @ b, b @ a.T, a @ a.T, t @ a.T, t @ t.mT, t @ T, t[:, None] @ T, t[:1] @ T",
    "thin": "b @ W[:, :1], b[:1] @ W[:1], a[:1] @ a[:1].T, b[:0] @ W[:0], b @ W[:, :0]",
    "spellings": "a.mm(W), torch.mv(a, b), torch.bmm(t, T), torch.matmul(b, W), b.dot(b)",
    "integers": "(3 * a).long() @ (3 * b).long(), (3 * a).int() @ (3 * W).int()",
    "linear": "F.linear(b, W.T), F.linear(t, W.T, W[0]), F.linear(a, b), F.bilinear(a, a, T[..., :4], b[:2])",
    "einsum": (
        "einsum('i,ij->j', b, W), einsum('hmi,hij->jhm', t, T), einsum('mi,mi->m', a, a), "
        "einsum('i,j->ji', b, b), einsum('hmi,hij->', t, T), einsum('mi , ij -> m j', [a, W])"
    ),
    "one operand": (
        "einsum('ij->ji', a), einsum('ij->j', a), einsum('ii', a[:, :3]), einsum('hii->ih', t[..., :3])"
    ),
    "implicit": "einsum('mi,ij', a, W), einsum('zi,iA', a, W), einsum('i,i', b, b), einsum(',i', b[0], b)",
    "ellipsis": (
        "einsum('...i,ij->...j', t, W), einsum('...mi,...ij', a, T), einsum('h...i,i->...h', t, b), "
        "einsum('...i,...i->', t, a), einsum('mi,mi->mi', a[:1], a)"
    ),
    "many": (
        "einsum('h,hij,i->j', b[:2], T, b), einsum('mi,ij,kj,k->m', a, W, W, b), einsum('i,i,i->', b, b, b)"
    ),
}


@pytest.mark.parametrize("expressions", CASES.values(), ids=CASES)
def test_matches_pytorch(expressions):
    kernel = vc.edge(f"""
        def kernel(e, x, y, z, W, T):
            a, b, t = x[e.src], y[e], z[e.dst]
            return {expressions}
    """)
    check(kernel, rand(N, 3, 4), rand(E, 4), rand(N, 2, 3, 4), rand(4, 5), rand(2, 4, 5))


GENERATED = {
    "summed": "sum(x[e.src] @ make(w[e]).view(4, 6) for e in v.in_edges)",
    "on the left": "vc.mean(make(w[e]).view(6, 4) @ x[e.src] for e in v.in_edges)",
    "transposed": "max((x[e.src] @ make(w[e]).view(6, 4).T for e in v.in_edges), default=0)",
    "filtered": "sum(x[e.src] @ make(w[e]).view(4, 6) for e in v.in_edges if w[e][0] > 0)",
    "narrowing": "max((x[e.src].repeat(2) @ make(w[e]).view(8, 3) for e in v.in_edges), default=0)",
    "in a branch": "[make(w[e]).view(3, 8) @ x[v].repeat(2) if w[e][0] > 0 else 0 for e in v.in_edges]",
}


@pytest.mark.parametrize(("name", "bias"), [*((name, True) for name in GENERATED), ("summed", False)])
def test_a_matrix_that_a_linear_layer_makes_is_never_formed(name, bias):
    kernel, make = vc.vertex(f"lambda v, x, w, make: {GENERATED[name]}"), nn.Linear(2, 24, bias).double()
    check(kernel, rand(N, 4), rand(E, 2), make, leaves=list(make.parameters()))
    passes = kernel.explain(GRAPH, rand(N, 4), rand(E, 2), make).ir
    forms_it = re.compile(r"matmul .*f64\[1,1,24\]@edge").search
    assert forms_it(passes["kernel: frontend"]) and not forms_it(passes["kernel: regroup_generated_matrices"])


def test_an_edge_network_under_a_filter():
    def convolve(v, x, w, network):
        return sum(network(torch.cat([x[v], x[e.src] - x[v]])) for e in v.in_edges if w[e] > -0.5)

    network = nn.Sequential(nn.Linear(6, 8), nn.ReLU(inplace=True), nn.Linear(8, 2, bias=False)).double()
    check(convolve, rand(N, 3), rand(E), network, leaves=network.parameters())


def test_pyg_linear():
    linear = pytest.importorskip("torch_geometric.nn").Linear(3, 4).double()
    check(
        lambda v, x, f: sum(f(x[u]) for u in v.in_neighbors), rand(N, 3), linear, leaves=linear.parameters()
    )


def test_a_weight_is_not_repeated_over_a_batch():
    kernel = vc.vertex(lambda v, x, w: x[v] @ w[None])
    traced = next(iter(kernel.explain(GRAPH, rand(N, 2, 3, 4), rand(4, 5)).ir.values()))
    assert "f64[1,6,5]@vertex" in traced
    assert "f64[2,4,5]" not in traced


def test_a_row_that_is_never_multiplied_leaves_the_gradients_finite():
    kernel = vc.vertex(lambda v, x, w: sum(x[u] @ w for u in v.in_neighbors if u.id != 1))
    x = torch.tensor([[1.0, 2.0], [torch.nan] * 2, [torch.nan] * 2], requires_grad=True)
    w = torch.ones(2, 2, requires_grad=True)
    kernel(vc.Graph([[0, 1], [2, 2]], 3), x, w).sum().backward()
    assert x.grad.tolist() == [[2, 2], [0, 0], [0, 0]]
    assert w.grad.tolist() == [[1, 1], [2, 2]]
