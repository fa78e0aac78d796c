"""What cannot be compiled with Python's meaning is refused, at the user's line."""

import textwrap

import pytest
import torch
import torch.nn.functional as F  # noqa: F401

import vicinal as vc
from tests.frontend.reference import E, N, rand, refusal

LOOP = "s = 0\nfor u in v.in_neighbors:\n    "

REFUSED = [
    ("return y[v]", "`y` is not defined"),
    ("return v.neighbors", "it has in_neighbors"),
    ("return torch.sigmod(x[v])", "`torch` has no attribute `sigmod`"),
    ("return x[v] + x[v][:2]", "[3] and [2] do not broadcast"),
    ("return x[v].view(2, -1)", "cannot view the shape [3] as [2, -1]"),
    ("return x[v].sum(1)", "no axis 1"),
    ("return x[v][3]", "index 3 is out of range"),
    ("return torch.add(x[v], 1, out=x)", "no parameter `out`"),
    ("return x[v].sort()", "do not support `.sort`"),
    ("return F.hardshrink(x[v])", "`F.hardshrink` in a kernel: it is not a supported operation"),
    ("return (2 * x)[v]", "pick the row first"),
    ("return v.id << 2", "known when compiling"),
    ("return x[v] * (1 / 0)", "ZeroDivisionError"),
    ("return v", "this gives a vertex"),
    ("x[v]", "this gives None"),
    ("print(x[v])", "no side effects"),
    ("return max(x[u] for u in v.in_neighbors)", "needs `default=`"),
    ("return max(x[v], 0)", "use `torch.maximum`"),
    ("return torch.stack([x[u] for u in v.in_neighbors])", "its own number of edges"),
    ("return [x[u] for u in v.in_neighbors if u != v]", "filtered sequence"),
    (
        "return sum(a for a, _ in zip([w[e] for e in v.in_edges if w[e] > 0], v.in_edges))",
        "filtered differently",
    ),
    ("return sum(w[e] for e, _ in zip(v.in_edges, v.out_edges))", "do not pair up"),
    ("return sum(sum(x[t] for t in u.in_neighbors) for u in v.in_neighbors)", "only the kernel's own vertex"),
    ("return sum(sum(x[t] * x[u] for t in v.in_neighbors) for u in v.in_neighbors)", "pairs of edges"),
    ("return sum(sum(a for _ in v.in_edges) for a in [w[e] for e in v.in_edges])", "pairs of edges"),
    ("g = (x[u] for u in v.in_neighbors)\nreturn sum(g) + sum(g)", "empty after its first use"),
    ("return sum(i * x[u] for i, u in enumerate(v.in_neighbors))", "the position of an edge"),
    ("return x[v] if x[v] > 0 else 0", "has shape [3]; use `torch.where`"),
    ("return x[v] if v.id > 0 else x[v][:2]", "chooses between"),
    ("if v.id > 0:\n    a = x[v]\nreturn a", "`a` may be read before it is assigned"),
    ("if v.id > 0:\n    raise ValueError\nreturn 0", "reaches this `raise`"),
    ("assert x.dim() == 3, 'heads'", "this assertion fails: heads"),
    ("while True:\n    pass", "no `while`"),
    (LOOP + "break", "no `break`"),
    (LOOP + "s = s * 2 + x[u]\nreturn s", "`s` is carried from one edge to the next"),
    (LOOP + "s += x[u]\n    t = s.exp()\nreturn s", "`s` is carried"),
    (LOOP + "s = torch.maximum(s + 1, x[u])\nreturn s", "two different ways"),
    (LOOP + "s = x[u]\nreturn s", "last edge"),
    (LOOP + "return x[u]", "cannot return from inside"),
    ("s = []\nfor u in v.in_neighbors:\n    s.append(x[u])\nreturn sum(s)", "write a comprehension"),
    ("s = x[v]\nfor u in v.in_neighbors:\n    s += x[u]\nreturn s", "the caller's tensor"),
    ("s = t = x[v] * 2\nfor u in v.in_neighbors:\n    s += t\nreturn s", "reads it under another name"),
    ("x[v] = 0", "cannot write to an item"),
    ("return F.relu(x[v].view(-1), inplace=True)", "the caller's tensor"),
    ("a = x[v] * 2\nb = a[:2]\na += 1\nreturn b", "changed in place under another name"),
    ("a = x[v] * 2\nb = a if v.id > 0 else -a\nb += 1\nreturn a", "changed in place under another name"),
    ("return F.dropout(x[v], 2)", "between 0 and 1"),
    ("f = lambda a: f(a)\nreturn f(0)", "more than 32 deep"),
    ("for _ in range(10**9):\n    pass", "limit is 1024"),
    ("for _ in range(999):\n    for _ in range(999):\n        pass", "more than 200000 steps"),
    (
        "a = x[v]\nfor _ in range(999):\n    a = F.gelu(F.gelu(F.gelu(F.gelu(F.gelu(a)))))",
        "more than 20000 operations",
    ),
    ("return " + " + ".join(["x[v]"] * 300), "more than 200 levels"),
    ("return " + " + ".join(["x[v]"] * 10_000), "limit"),
    ("t = ()\nfor _ in range(999):\n    t = (t,)\nreturn torch.tensor(t)", "more than 500 levels"),
    ("return torch.zeros(2**40, 2**40)", "exceeds the limit"),
    ("return 9**9**9", "too large"),
    ("return x[v] +", "invalid syntax"),
]


@pytest.mark.parametrize(("body", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refused(body, message):
    with pytest.raises(vc.CompileError) as caught:
        vc.vertex("def f(v, x, w):\n" + textwrap.indent(body, "    "))(
            vc.Graph([[0] * E] * 2, N), rand(N, 3), rand(E)
        )
    assert message in str(caught.value)


def test_the_message_points_at_the_fault_and_at_its_callers():
    def helper(é):
        return é + é.view(7)

    def kernel(v, x):
        return helper(x[v]) * 2

    assert refusal(kernel, rand(N, 3)).splitlines()[1:] == [
        f'  File "{__file__}", line {helper.__code__.co_firstlineno + 1}, in helper',
        "    return é + é.view(7)",
        "               ^^^^^^^^^",
        f'  called from File "{__file__}", line {kernel.__code__.co_firstlineno + 1}, in kernel',
        "    return helper(x[v]) * 2",
        "           ^^^^^^^^^^^^",
    ]


def test_a_hook_added_later_is_not_skipped():
    kernel, module = vc.vertex(lambda v, x, f: f(x[v])), torch.nn.ReLU()
    kernel(vc.Graph([[0], [1]], N), rand(N), module)
    module.register_forward_hook(lambda *_: 0)
    assert "it has hooks" in refusal(kernel, rand(N), module)


def test_a_bipartite_graph_has_no_out_edges():
    assert "bipartite" in refusal(lambda v: len(v.out_edges), graph=vc.Graph([[0], [1]], (2, 2)))


def test_an_argument_that_contains_itself():
    cycle = []
    cycle.append(cycle)
    assert "limit" in refusal(lambda v, items: 0, cycle)
