"""Syntax and builtins from Python 3.12 on. The newest are in strings, so that 3.12 can parse this file."""

import builtins
import collections
import runpy
import sys

import pytest
import torch

import vicinal as vc
from tests.frontend.reference import GRAPH, N, check, rand, refusal

since_3_14 = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
since_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")

T = 2  # which a type parameter hides


def load(tmp_path, text):
    path = tmp_path / "model.py"
    path.write_text(text)
    return runpy.run_path(str(path))


def test_generic_kernels_and_helpers():
    def double[Row](a: Row) -> Row:
        return a * 2

    @vc.vertex
    def kernel[Row: torch.Tensor, *Rest, **Options](v, x: Row) -> Row:
        def square[Other](a: Other) -> Other:
            return a * a

        total: Row = sum(square(double(x[u])) for u in v.in_neighbors)
        return total

    check(kernel, rand(N, 3))


def test_a_type_parameter_is_not_the_global_of_its_name():
    def kernel(v, x):
        def scale[T](a):
            return a * T

        return scale(x[v])

    assert "`T` is a type parameter" in refusal(kernel, rand(N))


def test_a_type_statement_is_refused():
    def kernel(v, x):
        type _Row = torch.Tensor
        return x[v]

    assert "no `type` statement" in refusal(kernel, rand(N))


def test_super_in_a_comprehension():
    class Pooled(torch.nn.Linear):
        @vc.vertex
        def pool(self, v, x):
            return sum([super().forward(x[u]) for u in v.in_neighbors])

    layer, x = Pooled(3, 2).double(), rand(N, 3)
    expected = torch.zeros(N, 2).double().index_add(0, GRAPH.edge_index[1], layer(x)[GRAPH.edge_index[0]])
    torch.testing.assert_close(layer.pool(GRAPH, x), expected)
    with vc.interpret():
        torch.testing.assert_close(layer.pool(GRAPH, x), expected)


def test_a_comprehensions_variable_stays_inside_it():
    def kernel(v, x):
        u = x[v]
        return sum([x[u] for u in v.in_neighbors]) + sum([u for u in (u, u)]) * u  # noqa: C416

    check(kernel, rand(N, 3))


@since_3_14
def test_a_t_string_is_refused():
    assert "no t-strings" in refusal(vc.vertex("lambda v: t'{v}'"))


@since_3_14
def test_annotations_are_not_evaluated():
    check(
        vc.vertex("def f(v, x: Nowhere):\n  def g(a: Nowhere) -> 1 / 0: return -a\n  return g(x[v])"), rand(N)
    )


@since_3_15
@pytest.mark.parametrize(
    "result",
    [
        "torch.stack([*(a, a * 2) for a in x[v]])",
        "torch.cat([*a.chunk(2) for a in (x[v], -x[v]) if len(a)][1:])",
        "sum(*pair for pair in [(x[v], 1), (2, x[v])])",
        "sum(sum([*(x[u], k) for k in range(2)]) for u in v.in_neighbors)",
    ],
)
def test_unpacking_in_an_unrolled_comprehension(result):
    check(vc.vertex(f"lambda v, x: {result}"), rand(N, 4))


@since_3_15
@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("sum([*(x[u], x[v]) for u in v.in_neighbors])", "one item for each"),
        ("sum([*edges for edges in (v.in_edges, v.out_edges)])", "fixed number of items"),
        ("{**each for each in [{'a': 1}]}", "no dict comprehensions"),
    ],
)
def test_other_unpacking_is_refused(result, reason):
    assert reason in refusal(vc.vertex(f"lambda v, x: {result}"), rand(N))


@since_3_15
@pytest.mark.parametrize(
    ("statement", "callee"), [("import {}", "{}.triple"), ("from {} import triple", "triple")]
)
def test_a_lazy_import_happens_when_the_kernel_reads_it(statement, callee, tmp_path, monkeypatch):
    name = tmp_path.name
    (tmp_path / f"{name}.py").write_text("def triple(a): return 3 * a")
    monkeypatch.syspath_prepend(tmp_path)
    text = f"lazy {statement}\nimport vicinal as vc\nkernel = vc.vertex(lambda v, x: {callee}(x[v]))"
    kernel = load(tmp_path, text.replace("{}", name))["kernel"]
    assert name not in sys.modules
    assert kernel(GRAPH, torch.ones(N)).tolist() == [3] * N


def scaled(a, scale, shift):
    return a * scale + shift


def reads_a_dict(v, x, options):
    row = scaled(x[v], **options) * options.get("absent", 2) + options["shift"]
    row = row + sum(value for key, value in options.items() if key in options) / len(options)
    return row if isinstance(options, dict) else -row


@pytest.mark.parametrize("kind", ["dict", pytest.param("frozendict", marks=since_3_15)])
def test_a_frozendict_is_read_as_a_dict_is(kind):
    kernel, scale = vc.vertex(reads_a_dict), rand(3)
    for shift in (0.5, 1.5):
        check(kernel, rand(N, 3), getattr(builtins, kind)(scale=scale, shift=shift), leaves=[scale])
    assert sum(kernel.cache_info()) == 1


def test_a_dict_keeps_its_class():
    kernel = vc.vertex(lambda v, options: isinstance(options, collections.OrderedDict))
    assert kernel(GRAPH, collections.OrderedDict()).all() and not kernel(GRAPH, {}).any()


@pytest.mark.parametrize("make", [object, pytest.param(lambda: builtins.sentinel("gone"), marks=since_3_15)])
def test_a_sentinel_as_a_default(make):
    missing = make()

    def kernel(v, x, scale=missing):
        return x[v] if scale is missing else x[v] * scale

    for arguments in ([], [rand(3)], [2.5], [2], [missing]):
        check(kernel, rand(N, 3), *arguments)
