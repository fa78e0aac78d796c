"""What cannot be compiled with Python's meaning is refused, at the user's line."""

import math  # noqa: F401
import textwrap

import numpy as np  # noqa: F401
import pytest
import torch
import torch.nn.functional as F  # noqa: F401

import vicinal as vc
from tests.frontend.reference import GRAPH, E, N, rand, refusal

KERNEL = vc.vertex(lambda v, x: x[v])
LOOP = "s = 0\nfor u in v.in_neighbors:\n    "

# Legal Python that is outside the language: the body, what is wrong, and what to write instead.
UNSUPPORTED = [
    # Syntax.
    ("while True:\n    pass", "no `while`", "loop over a `range`"),
    (LOOP + "break", "no `break`", "use `continue`"),
    (LOOP + "return x[u]", "cannot return from inside", "return after it"),
    ("if v.id > 0:\n    raise ValueError\nreturn 0", "reaches this `raise`", "before calling it"),
    ("assert x[v].sum() > 0", "true or false when compiling", "check it before the call"),
    ("global y", "assign to a global", "return the value"),
    ("def g():\n    nonlocal x\nreturn g()", "enclosing function", "return the value"),
    ("import math", "no `import`", "top of the file"),
    ("from math import e", "no `import`", "top of the file"),
    ("try:\n    pass\nfinally:\n    pass", "no `try`", "with `if`"),
    ("with torch.no_grad():\n    pass", "no `with`", "`.detach()`"),
    ("return (a := x[v])", "no `:=`", "assign in a statement"),
    ("yield x[v]", "yields", "return a comprehension"),
    ("def g():\n    yield 1\nreturn g()", "no `yield`", "return a comprehension"),
    ("match 1:\n    case _:\n        pass", "no `match`", "`if` and `elif`"),
    ("del w", "no `del`", "leave it out"),
    ("class A:\n    pass", "no `ClassDef`", "outside the kernel"),
    ("@torch.no_grad()\ndef g():\n    pass", "cannot be decorated", "define it outside"),
    ("a = {1, 2}", "no sets", "use a tuple"),
    ("a = {i for i in range(2)}", "no sets", "use a list comprehension"),
    ("a = {i: i for i in range(2)}", "no dict comprehensions", "write the dict out"),
    ("a = {0.5: 1}", "strings or integers as its keys", "use a tuple"),
    ("a = f'{1}'", "no f-strings", "pass it in"),
    ("return x[v] * 1j", "no complex numbers", "use floats"),
    # Side effects.
    ("print(x[v])", "no side effects", "vc.interpret()"),
    ("x[v] = 0", "cannot write to an item", "build a new value"),
    ("return x[v].clone().relu_()", "do not support `.relu_`", "returns a new tensor"),
    ("return F.relu(x[v].view(-1), inplace=True)", "the caller's tensor", "`clone()` it"),
    ("s = x[v]\nfor u in v.in_neighbors:\n    s += x[u]", "the caller's tensor", "`a = a + b`"),
    ("s = x[v] * 2\nreturn [F.relu(s, True) for _ in v.in_edges]", "made outside the loop", "`clone()` it"),
    ("a = x[v] * 2\nb = a[:2]\na += 1\nreturn b", "in place under another name", "`a = a + b`"),
    ("a = -x[v]\nb = a if v.id > 0 else -a\nb += 1\nreturn a", "in place under another name", "`a = a + b`"),
    ("a = [1]\na *= 2", "change a list in place", "`a = a * n`"),
    # Loops over edges.
    (LOOP + "s = s * 2 + x[u]\nreturn s", "`s` is carried from one edge to the next", "`s += term`"),
    (LOOP + "s += x[u]\n    t = s.exp()\nreturn s", "`s` is carried", "read it after the loop"),
    (LOOP + "s = torch.maximum(s + 1, x[u])\nreturn s", "two different ways", "one variable for each"),
    (LOOP + "s = x[u]\nreturn s", "last edge", "use a reducer"),
    ("s = w[0] > 0\nfor e in v.in_edges:\n    s = s + (w[e] > 0)", "accumulates booleans", "use `any(...)`"),
    ("s = []\nfor u in v.in_neighbors:\n    s.append(x[u])", "a list can grow only", "a comprehension"),
    ("s = t = -x[v]\nfor u in v.in_neighbors:\n    s += t", "under another name", "`s = s + term`"),
    # Sequences.
    ("return max(x[u] for u in v.in_neighbors)", "may have no edges", "`default=0.0`"),
    ("return torch.stack([x[u] for u in v.in_neighbors])", "its own number of edges", "reduce the sequence"),
    ("return [x[u] for u in v.in_neighbors] + [0]", "of fixed length", "reduce a per-edge sequence"),
    ("return torch.exp([w[e] for e in v.in_edges])", "a per-edge sequence", "inside the comprehension"),
    ("return [x[u] for u in v.in_neighbors if u != v]", "filtered sequence", "`[a if condition else b"),
    ("return [*zip([e for e in v.in_edges if w[e] > 0], v.in_edges)]", "filtered differently", "zip first"),
    ("return sum(w[e] for e, _ in zip(v.in_edges, v.out_edges))", "do not pair up", "each on its own"),
    ("return sum(a for _, a in zip(v.in_edges, w))", "zips only with others", "`w[e]`"),
    ("return x[v.in_neighbors[0]]", "indexed only by `enumerate`", "`zip`"),
    ("return sum(i * x[u] for i, u in enumerate(v.in_neighbors))", "position", "take its `id`"),
    ("return sum(w[i] for i, _ in enumerate(v.in_edges))", "position", "use the edge itself"),
    ("return sum(1 for _ in enumerate(v.in_edges, 1))", "start at zero", "leave out `start`"),
    ("return v in v.in_neighbors", "`in` needs a tuple", "`any(a == b for ...)`"),
    ("g = (x[u] for u in v.in_neighbors)\nreturn sum(g) + sum(g)", "empty after its first", "make it a list"),
    ("return sum(len(u.in_edges) for u in v.in_neighbors)", "the kernel's own vertex", "kernel of its own"),
    ("return sum(1 for u in v.in_neighbors for t in u.in_neighbors)", "has one `for`", "a second kernel"),
    ("return sum(sum(x[t] * x[u] for t in v.in_neighbors) for u in v.in_neighbors)", "pairs of edges", "zip"),
    ("return sum(sum(a for _ in v.in_edges) for a in [w[e] for e in v.in_edges])", "pairs of edges", "zip"),
    (
        "return [sum(F.dropout(w[e]) for e in v.in_edges) for _ in v.in_edges]",
        "each pair",
        "before the outer",
    ),
    # Branches.
    ("return x[v] if v.id > 0 else x[v][:2]", "chooses between", "must give tensors of one shape"),
    ("if v.id > 0:\n    a = x[v]\nreturn a", "`a` may be read before it is assigned", "give it a value"),
    ("return sum(a for a in x[v] if a > 0)", "true or false when compiling", "`torch.where`"),
    ("return x[v] is x[v]", "`is` cannot compare", "use `==`"),
    # Indices and shapes that depend on the data.
    ("return (2 * x)[v]", "the first index of a tensor that is passed in", "pick the row first"),
    ("return x[v][x[v] > 0]", "indexing by a mask", "`torch.where`"),
    ("return x[v][: v.id]", "known when compiling", "use a literal"),
    ("return x[[v.id, 0]]", "holds only constants", "`torch.stack`"),
    ("return x[torch.arange(2), torch.arange(2)]", "one list or row at a time", "`a[i * width + j]`"),
    ("return (x[v], -x[v])[v.id % 2]", "picks only from a tensor", "`torch.stack` the items"),
    ("return (1, 2, 3, 4, 5)[v]", "not lists or tuples", "`torch.tensor(...)`"),
    ("return F.one_hot(v.id)", "cannot depend on the data", "give `num_classes`"),
    ("return torch.arange(v.in_degree)", "give a shape", "`start + step * torch.arange(n)`"),
    # Operations.
    ("return x[v].sort()", "do not support `.sort`", "outside the kernel"),
    ("return torch.cumsum(x[v], 0)", "`torch.cumsum` in a kernel: it is not a supported", "compose it"),
    ("return sum(map(abs, x[v]))", "not a supported operation", "write a comprehension"),
    ("return np.sqrt(2.0)", "it is NumPy's", "in `math` or `torch`"),
    ("return torch.ones(2, requires_grad=True)", "cannot collect a gradient", "pass it in"),
    ("return KERNEL(v, x)", "it is a kernel itself", "leave it undecorated"),
    ("return torch.add(x[v], 1, out=x)", "no parameter `out`", "use only (input, other, alpha)"),
    ("return v.id << 2", "known when compiling", "multiply by a power of two"),
    ("return math.gamma(x[v][0])", "known when compiling", "outside the kernel"),
    ("return 2**v.id", "an integer's exponent", "`.float()`"),
    ("return x[v].norm(0.5)", "a norm's order", "`a.abs().pow(p).sum() ** (1 / p)`"),
    ("return torch.linalg.norm(x, 2)", "no matrix norms", "`torch.linalg.vector_norm`"),
    ("return x[v].softmax()", "needs `dim`", "`vc.softmax`"),
    ("return x[v].to(torch.int8)", "a device or a dtype", "one of torch.float16"),
    ("return F.batch_norm(x, None, None, training=True)", "no batch statistics", "`.eval()`"),
    ("return F.embedding(v.id, x, max_norm=1.0)", "writes to the weight", "`F.normalize`"),
    ("return F.embedding(v.id, x, sparse=True)", "plain and dense", "leave out"),
    ("return torch.einsum(x[v], [0])", "needs an equation", '"i,ij->j"'),
    # Results.
    ("return v", "this gives a vertex", "in a flat tuple"),
    ("return {'a': x[v]}", "this gives a dict", "in a flat tuple"),
    # Bounds.
    ("f = lambda a: f(a)\nreturn f(0)", "more than 32 deep", "must end on a constant"),
    ("for _ in range(10**9):\n    pass", "limit is 1024", "use tensor operations"),
    ("for _ in range(999):\n    for _ in range(999):\n        pass", "200000 steps", "use tensor operations"),
    (
        "for _ in range(999):\n    w = F.gelu(F.gelu(F.gelu(F.gelu(F.gelu(w)))))",
        "20000 operations",
        "use tensor",
    ),
    ("return " + " + ".join(["x[v]"] * 300), "more than 200 levels", "split it into statements"),
    ("return " + " + ".join(["x[v]"] * 10_000), "limit", "split it into statements"),
    ("t = ()\nfor _ in range(999):\n    t = (t,)\nreturn torch.tensor(t)", "500 levels", "flatten it"),
    ("return torch.zeros([1] * 13)", "the limit is 12", "`flatten` some"),
    ("return torch.zeros(2**40, 2**40)", "exceeds the limit", "with a handle"),
    ("return 9**9**9", "too large", "with floats"),
    ("return math.factorial(10**9)", "too large", "with floats"),
]

# What Python or PyTorch would refuse too.
MISTAKES = [
    ("return y[v]", "`y` is not defined"),
    ("return v.neighbors", "it has in_neighbors"),
    ("return torch.sigmod(x[v])", "`torch` has no attribute `sigmod`"),
    ("return x[v] + x[v][:2]", "[3] and [2] do not broadcast"),
    ("return x[v].view(2, -1)", "cannot view the shape [3] as [2, -1]"),
    ("return x[v].sum(1)", "no axis 1"),
    ("return x[v][3]", "index 3 is out of range"),
    ("return x[x[v][0]]", "an index must be an integer, not float64"),
    ("return w[0][v.id]", "too many indices"),
    ("return x[v] @ x", "[3] and [5, 3] cannot be multiplied"),
    ("return x[v] @ w[0]", "use `*` for a 0-d tensor"),
    ("return x @ x[v].float()", "one dtype, but has float64 and float32"),
    ("return torch.mm(x, x[v])", "needs 2 and 2 axes"),
    ("return F.linear(x[v], x.T)", "a weight of shape [3, 5] does not fit an input of shape [3]"),
    ("return torch.einsum('ni,ji->nj', x[v], x)", "leave out the axis of vertices"),
    ("return torch.einsum('i,ij', x[v], x)", "axis 0 of the shape [5, 3] meets an axis of length 3"),
    ("return torch.einsum('i,i', x[v])", "2 terms, but there are 1 operands"),
    ("return torch.einsum('i->j', x[v])", "its terms lack it"),
    ("return torch.einsum('ii', x[:1])", "named twice"),
    ("return torch.einsum('..i', x)", "cannot read"),
    ("return x[v].div(2, rounding_mode='up')", "no such `rounding_mode`"),
    ("return x[v] * (1 / 0)", "ZeroDivisionError"),
    ("x[v]", "this gives None"),
    ("return max(x[v], 0)", "use `torch.maximum`"),
    ("return x[v] if x[v] > 0 else 0", "has shape [3]; use `torch.where`"),
    ("assert x.dim() == 3, 'heads'", "this assertion fails: heads"),
    ("return F.dropout(x[v], 2)", "between 0 and 1"),
    ("return super(int, 1.5)", "`super` needs a class and an instance"),
    ("return x[v] +", "invalid syntax"),
]


def message_for(body):
    """Without the quoted source, which could hold any words."""
    with pytest.raises(vc.CompileError) as caught:
        vc.vertex("def f(v, x, w):\n" + textwrap.indent(body, "    "))(GRAPH, rand(N, 3), rand(E))
    return str(caught.value).splitlines()[0]


@pytest.mark.parametrize(("body", "fault", "advice"), UNSUPPORTED, ids=[each[1] for each in UNSUPPORTED])
def test_a_refusal_says_what_to_write_instead(body, fault, advice):
    message = message_for(body)
    assert fault in message
    assert advice in message.partition(fault)[2]


@pytest.mark.parametrize(("body", "fault"), MISTAKES, ids=[fault for _, fault in MISTAKES])
def test_a_mistake_is_named(body, fault):
    assert fault in message_for(body)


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


def test_too_many_tables():
    tables = [torch.zeros(N) for _ in range(201)]
    assert "more than 200 tensors" in refusal(lambda v, tables: sum(each[v.id] for each in tables), tables)


def test_an_argument_that_contains_itself():
    cycle = []
    cycle.append(cycle)
    assert "limit" in refusal(lambda v, items: 0, cycle)
