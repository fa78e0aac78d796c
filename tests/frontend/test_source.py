"""The code that Python loaded is what compiles, or the error says why not."""

import ast
import linecache
import runpy
import subprocess
import sys

import pytest
import torch

import vicinal as vc
from tests.frontend.reference import GRAPH, N, refusal

ONES = torch.ones(N)


def test_two_lambdas_on_one_line():
    first, second = vc.vertex(lambda v, x: x[v] + 1), vc.vertex(lambda v, x: x[v] + 2)
    assert (first(GRAPH, ONES)[0], second(GRAPH, ONES)[0]) == (2, 3)


def test_a_file_edited_after_import(tmp_path):
    path = tmp_path / "model.py"
    text = "import vicinal as vc\ndef helper(a): return a + 1\nkernel = vc.vertex(lambda v, x: x[v] + 1)\n"
    path.write_text(text)
    loaded = runpy.run_path(str(path))
    path.write_text(text.replace("+ 1", "+ 20"))
    assert loaded["kernel"](GRAPH, ONES)[0] == 2
    assert "not the code that Python loaded" in refusal(lambda v, x, f: f(x[v]), ONES, loaded["helper"])
    assert runpy.run_path(str(path))["kernel"](GRAPH, ONES)[0] == 21


def test_an_edit_that_moves_nothing(tmp_path):
    path = tmp_path / "model.py"
    path.write_text("def helper(a): return a.clamp(min=0)")
    helper = runpy.run_path(str(path))["helper"]
    path.write_text("def helper(a): return a.clamp(max=0)")
    assert "not the code that Python loaded" in refusal(lambda v, x, f: f(x[v]), ONES, helper)


def test_a_notebook_cell_run_again(monkeypatch):
    scope = {"vc": vc}
    for scale in (2, 3):
        cell = f"import torch\n@vc.vertex\ndef kernel(v, x):\n    return torch.abs(x[v]) * {scale}\n"
        monkeypatch.setitem(linecache.cache, "<cell>", (len(cell), None, cell.splitlines(True), "<cell>"))
        for statement in ast.parse(cell).body:
            exec(compile(ast.Module([statement], []), "<cell>", "exec"), scope)
        assert scope["kernel"](GRAPH, ONES)[0] == scale


def test_python_dash_c():
    code = "import vicinal as vc\nprint(vc.vertex(lambda v: v.in_degree)(vc.Graph([[0], [1]], 2)).tolist())"
    result = subprocess.run([sys.executable, "-c", code, "extra"], capture_output=True, text=True, check=True)
    assert result.stdout == "[0, 1]\n"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Python 3.12 keeps no source there")
def test_the_repl():
    typed = (
        "import vicinal as vc\n"
        "def double(a):\n    return 2 * a\n\n"
        "@vc.vertex\ndef kernel(v):\n    return double(v.in_degree)\n\n"
        "print(kernel(vc.Graph([[0], [1]], 2)).tolist())\n"
    )
    result = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True, check=True)
    assert result.stdout == "[0, 2]\n", result.stderr


def test_without_source_the_error_points_to_the_string_form():
    with pytest.raises(vc.CompileError, match=r"kept no source.*as a string"):
        vc.vertex(eval(compile("lambda v: 0", "<stdin>", "eval")))


def test_a_string_sees_the_callers_globals():
    assert vc.edge("def f(e, x):\n    return torch.exp(x[e.src] - 1) * N")(GRAPH, ONES)[0] == N


@pytest.mark.parametrize("function", [torch.nn.ReLU(), lambda: 0, 3])
def test_only_functions_with_a_handle_are_kernels(function):
    with pytest.raises(TypeError):
        vc.vertex(function)
