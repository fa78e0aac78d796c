"""Rows picked by run-time integers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import vicinal as vc
from tests.frontend.reference import GRAPH, E, N, check, rand

pytestmark = pytest.mark.emulated_too

KIND = torch.tensor([0, 3, -1, 2, 2, -4, 1, 0, 3, -2, 1])
LABEL = torch.tensor([1, 1, 4, 0, 2], dtype=torch.int32)

KERNELS = {
    "by edge": lambda v, x, W: sum(x[e.src] @ W[KIND[e]] for e in v.in_edges),
    "by vertex": lambda v, x, W: sum(x[u] * x[LABEL[v]] * x[LABEL[u]] for u in v.in_neighbors),
    "twice": lambda v, x, W: (LABEL[LABEL[v]], x[LABEL[LABEL[v]]]),
    "by id": lambda v, x, W: sum(x[u.id] - x[v.id - 1] for u in v.in_neighbors),
    "by a number": lambda v, x, W: x[len(v.in_edges)],
    "more indices": lambda v, x, W: [W[KIND[e], 0] * W[KIND[e], KIND[e] % 3, None, 1] for e in v.in_edges],
    "by a row": lambda v, x, W: (W[torch.stack([v.id % 4, -v.id]), 1], x[KIND[:4].view(2, 2)]),
    "computed": lambda v, x, W: sum((2 * W)[KIND[e]] for e in v.in_edges),
    "also shared": lambda v, x, W: W[v.id % 4] * W.sum(0),
}


@pytest.mark.parametrize("function", KERNELS.values(), ids=KERNELS)
def test_matches_python(function):
    check(function, rand(N, 3), rand(4, 3, 2))


@pytest.mark.parametrize("padding", [None, 2, -1])
def test_embedding(padding):
    def kernel(v, kinds, embed):
        pair = F.embedding(kinds[v], embed.weight * 2, padding) + F.embedding(kinds[v], embed.weight, padding)
        return sum(embed(kinds[u, 0]) for u in v.in_neighbors), pair

    embed = nn.Embedding(4, 3, padding_idx=padding).double()
    check(kernel, KIND[:10].view(N, 2) % 4, embed, leaves=embed.parameters())


def test_a_row_that_only_filtered_edges_name_stays_out_of_the_gradients():
    table = rand(4, 3, 2).detach().index_fill(0, torch.tensor(3), torch.nan).requires_grad_()
    kinds = KIND.where(KIND >= 0, 99)
    check(lambda v, x, W: sum(x[e.src] @ W[kinds[e]] for e in v.in_edges if kinds[e] < 3), rand(N, 3), table)


def test_neither_a_length_nor_an_integer_argument_compiles_again():
    kernel = vc.edge(lambda e, table, kind, row: table[kind[e]] + table[row])
    for length in (4, 9, 100):
        table = rand(length, 3).detach()
        torch.testing.assert_close(kernel(GRAPH, table, KIND, length - 2), table[KIND] + table[-2])
    assert sum(kernel.cache_info()) == 1


@pytest.mark.parametrize(("length", "index"), [(4, 4), (4, -5), (4, 2**40), (4, -(2**63)), (0, 0)])
def test_an_index_outside_the_table(length, index):
    def kernel(v, table, kind):
        return sum(table[kind[e]] for e in v.in_edges)

    with pytest.raises(IndexError) as caught:
        vc.vertex(kernel)(GRAPH, rand(length, 3), KIND.index_fill(0, torch.tensor(E - 1), index))
    assert str(caught.value).splitlines()[:3] == [
        "an index is out of range for the rows of `table`",
        f'  File "{__file__}", line {kernel.__code__.co_firstlineno + 1}, in kernel',
        "    return sum(table[kind[e]] for e in v.in_edges)",
    ]
