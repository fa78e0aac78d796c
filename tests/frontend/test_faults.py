"""What Python would raise for some values is raised by the call, and only where Python would get that far."""

import math  # noqa: F401

import pytest
import torch
import torch.nn.functional as F  # noqa: F401

import vicinal as vc

# Vertex 0 has an out-edge and no in-edges.
GRAPH = vc.Graph([[0, 1, 2], [1, 2, 2]], 3)

# Each fails where `k` is 0, and nowhere else.
FAULTS = [
    ("x[3 - k]", IndexError, "the rows of `x`"),
    ("x[torch.stack([k, k - 4])]", IndexError, "the rows of `x`"),
    ("F.embedding(k - 1, x)", IndexError, "the rows of `x`"),
    ("x[v][2 - k]", IndexError, r"axis 0 of the shape \[2\]"),
    ("F.one_hot(k - 1, 2)", IndexError, "2 classes"),
    ("7 // k", ZeroDivisionError, "division by zero"),
    ("torch.arange(2) % k", ZeroDivisionError, "division by zero"),
    ("1 / int(k)", ZeroDivisionError, "division by zero"),
    ("float(k) ** -0.5", ZeroDivisionError, "negative power"),
    ("math.log(k)", ValueError, "math domain error"),
]


@pytest.mark.parametrize(("expression", "error", "message"), FAULTS, ids=[each[0] for each in FAULTS])
def test_raised_only_where_python_gets_there(expression, error, message):
    kernel = vc.vertex(f"""
        def kernel(v, x, keys, first):
            k = keys[v]
            return (
                {expression} if v.id >= first else 0,
                sum({expression} for _ in v.in_edges),
                sum({expression} for u in v.out_neighbors if u.id > 1),
                sum(sum({expression} for _ in v.out_edges) for _ in v.in_edges),
            )
    """)
    x, keys = torch.ones(3, 2), torch.tensor([0, 1, 2])
    torch.testing.assert_close(kernel(GRAPH, x, keys, 1), kernel(GRAPH, x, keys.clamp(min=1), 1))
    with pytest.raises(error, match=message):
        kernel(GRAPH, x, keys, 0)
    with pytest.raises(error, match=message):
        kernel(GRAPH, x, torch.tensor([1, 0, 1]), 3)


def test_a_fault_that_all_points_share_needs_a_point_to_meet_it():
    kernels = vc.vertex(lambda v, t: sum(1 / t for _ in v.in_edges)), vc.edge(lambda e, t: 1 / t)
    for kernel in kernels:
        assert kernel(vc.Graph([[], []], 2), 0.0).sum() == 0
        with pytest.raises(ZeroDivisionError):
            kernel(GRAPH, 0.0)


def test_floating_tensors_divide_by_zero_quietly():
    kernel = vc.vertex(lambda v, x: (x[v] / len(v.in_edges), 1 / v.in_degree))
    assert [y.tolist() for y in kernel(GRAPH, torch.ones(3))] == [[torch.inf, 1, 0.5]] * 2


def test_the_lowest_integer_divided_by_minus_one_wraps():
    lowest = torch.full((3,), -(2**63))
    quotient, rest = vc.vertex(lambda v, a, b: (a[v] // b, a[v] % b))(GRAPH, lowest, -1)
    assert torch.equal(quotient, lowest)
    assert rest.tolist() == [0, 0, 0]
