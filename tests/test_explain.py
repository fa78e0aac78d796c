"""What `kernel.explain` shows: the source, the loops, and the links between them."""

import ast
import inspect
import pickle
import re
from xml.etree import ElementTree

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import vicinal as vc
from benchmarks.workloads import WORKLOADS, gat, neighbor_max, neighbor_sum
from tests.random_kernels import on_a_fixed_sample
from tests.run_loops import run_loops
from tests.small_kernels import GRAPH, randn
from tests.test_workloads import multigraph

pytestmark = pytest.mark.cpu_only


def leaf(*shape, seed=0):
    return randn(*shape, seed=seed).float().requires_grad_()


def squash(row):
    """Not part of any report."""
    return torch.tanh(row)


@vc.vertex
def squashed(v, x, w):
    rows = [squash(x[u]) for u in v.in_neighbors]
    scaled = [w[e] * row for e, row in zip(v.in_edges, rows)]
    return sum(scaled)


@vc.vertex
def edge_network(v, x, first, second):
    return vc.mean(F.silu((x[u] * x[v]) @ first) @ second for u in v.in_neighbors)


@vc.vertex
def relational(v, x, table, kind):
    return sum(x[e.src] @ table[kind[e]] for e in v.in_edges)


@vc.edge
def rearranged(e, x, bias):
    a, b = (x[e.src] - (x[e.dst] - bias)).chunk(2)
    grid = torch.outer(a, b).T / (e.src.out_degree * (e.id + 1))
    return torch.cat([grid.amax(0), -(a + b) * 2, grid.flatten()[:3]]) if e.src != e.dst else torch.ones(11)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if text in line)


def places_of(report, code):
    """Where the text says that the lines with this code come from."""
    return re.findall(rf"^  [^#\n]*{re.escape(code)}[^#\n]*# (\S+)", str(report), re.MULTILINE)


def page_of(report):
    """Parsing it as XML proves that every tag is closed, and every other bracket escaped."""
    return ElementTree.fromstring(re.sub(r"<style>[^<]*</style>", "", report._repr_html_(), count=1))


def text_of(element):
    return "".join(element.itertext())


def with_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def check_loops(kernel, graph, *inputs):
    names = list(inspect.signature(kernel).parameters)[1:]
    output = kernel(graph, *inputs)
    upstream = randn(*output.shape, seed=9).float()
    leaves = {f"{name}_grad": x for name, x in zip(names, inputs) if x.requires_grad}
    expected = dict(zip(leaves, torch.autograd.grad(output, [*leaves.values()], upstream)), out=output)
    report = kernel.with_schedule(vc.Schedule(scatter_to_winners=False)).explain(graph, *inputs)
    found = run_loops(
        report, graph, out_grad=upstream, **{name: x.detach() for name, x in zip(names, inputs)}
    )
    for name, tensor in expected.items():
        torch.testing.assert_close(found[name], tensor, check_dtype=False, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["weighted", "max", "dot", "gat", "gatv2", "pna"])
def test_the_loops_shown_compute_the_results_and_gradients(name):
    graph, workload = multigraph(8, 20), WORKLOADS[name]
    inputs = workload.make_inputs(8, 20, 2, 4, torch.float32, torch.Generator().manual_seed(0))
    check_loops(workload.kernel, graph, *inputs)


def test_so_do_those_with_products_tables_and_views():
    graph = multigraph(8, 20)
    check_loops(edge_network, graph, leaf(8, 16), leaf(16, 24, seed=1), leaf(24, 16, seed=2))
    check_loops(relational, graph, leaf(8, 16), leaf(3, 16, 8, seed=1), torch.arange(20) % 3)
    check_loops(rearranged, graph, leaf(8, 8), leaf(8, seed=1))


def test_loops_read_like_a_kernel():
    assert neighbor_sum.explain(GRAPH, leaf(4, 8)).loops == {
        "forward stage0": """for v in vertices:
    sum1: f32[8] = 0
    for e in v.in_edges:
        sum1 += x[e.src]
    out[v] = sum1""",
        "backward stage1": """for u in vertices:
    sum1: f32[8] = 0
    for e in u.out_edges:
        sum1 += out.grad[e.dst]
    x.grad[u] = sum1""",
    }


def test_each_line_names_its_source_forward_and_backward_and_in_helpers():
    report = squashed.explain(GRAPH, leaf(4, 8), leaf(5))
    assert set(places_of(report, "tanh(")) == {f"squash:{line_of(squash, 'tanh')}"}
    assert places_of(report, "w.grad[e] =") == [str(line_of(squashed, "w[e] * row"))]
    assert places_of(report, "out[v] =") == [str(line_of(squashed, "sum(scaled)"))]
    assert f"{line_of(squash, 'tanh')}      return torch.tanh(row)\n" in str(report)
    assert f'File "{__file__}", in squash' in str(report) and "Not part of any report" not in str(report)


def test_traces_that_share_a_program_keep_their_own_source_and_names():
    def first(row):
        return row.exp()

    def second(other):
        return other.exp()

    kernel = vc.vertex("lambda v, apply, tensors, key: apply(tensors[key][v])")
    tensors = {"a": torch.ones(4), "b": torch.ones(4)}
    calls = [(first, tensors, "a"), (second, tensors, "b")]
    for call in calls:
        kernel(GRAPH, *call)
    assert kernel.cache_info().compiles + kernel.cache_info().disk_hits == 1
    for function, _, key in calls:
        report = kernel.explain(GRAPH, function, tensors, key)
        place = f"{function.__name__}:{line_of(function, 'exp')}"
        assert places_of(report, f"exp(tensors['{key}'][v])") == [place]


def test_the_users_names_win():
    kernel = vc.vertex("lambda node, e, v, out: sum(e[i] * v[i.src] + out[i] for i in node.in_edges)")
    loops = kernel.explain(GRAPH, torch.ones(5), torch.ones(4), torch.ones(5)).loops["forward stage0"]
    assert "e[e_] * v[e_.src] + out[e_]" in loops and "out_[v_] =" in loops


def test_modules_several_results_and_faults():
    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.table = nn.Linear(8, 8), nn.Embedding(3, 8)

        @vc.vertex
        def forward(self, v, x, kind):
            return self.linear(x[v]), F.dropout(self.table(kind[v]), 0.5)

    text = str(Layer().forward.explain(GRAPH, leaf(4, 8), torch.zeros(4, dtype=torch.int64)))
    for part in [
        "self.table.weight[kind[v]]",
        "self.linear.bias.grad +=",
        "out1.grad[",
        "faults0 +=",
        "seed",
    ]:
        assert part in text
    assert 'File "torch/nn/modules/linear.py", in Linear.forward' in text


@pytest.mark.parametrize(
    ("kernel", "choice", "code"),
    [
        (neighbor_max, {"scatter_to_winners": True}, "x.grad[edges[saved0[v][c]].src][c] += "),
        (neighbor_sum, {"source_partitions": 2}, "for e in v.in_edges[part]:"),
        (neighbor_sum, {"feature_tile": 16, "pack_tiles": True}, "untouched(16)"),
    ],
)
def test_schedules_show_in_the_loops(kernel, choice, code):
    schedule = vc.Schedule(**choice)
    report = kernel.with_schedule(schedule).explain(GRAPH, leaf(4, 32))
    assert code in str(report)
    for shown in (" ".join(str(report).split()), text_of(page_of(report))):
        assert repr(report.schedule) in shown


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
def test_memory_kept_and_the_sweeps_of_attention(target):
    report = gat.explain(GRAPH, leaf(4, 2, 8), leaf(4, 2), leaf(4, 2), target=target)
    assert report.kept and all(size == 4 * 2 * 4 for _, size in report.kept)
    for shown in (" ".join(str(report).split()), text_of(page_of(report))):
        assert "saved0, saved1: f32[2]@vertex (32 bytes each)" in shown
    assert report.loops["forward stage0"].count("in v.in_edges:") == (2 if target == "cpu" else 1)
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_html_links_code_to_its_line_and_expression():
    report = vc.vertex("def f(v, x):\n    é = x[v] + 1; ü = é.exp()\n    return ü * ü").explain(
        GRAPH, leaf(4)
    )
    page = page_of(report)
    [source], [loops] = with_class(page, "vc-source"), with_class(page, "vc-loops")
    row = next(row for row in with_class(loops, "vc-row") if "exp(" in text_of(row))
    line, span = (re.search(rf"vc-{kind}(\d+)", row.get("class"))[1] for kind in ("l", "of"))
    [origin] = with_class(source, f"vc-l{line}")
    assert text_of(origin).split(maxsplit=1) == ["2", "é = x[v] + 1; ü = é.exp()\n"]
    assert origin.get("style") == row.get("style")
    assert "".join(map(text_of, with_class(source, f"vc-s{span}"))) == "é.exp()"
    assert f":has(.vc-of{span}:hover) .vc-s{span}" in report._repr_html_()


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
def test_markup_in_source_and_names_stays_text_and_out_of_generated_code(target):
    markup = '</style></pre>"><script>alert(1)</script>'
    function = vc.vertex(f"def f(v, d):\n    return d['{markup}'][v].exp()  # {markup}").__wrapped__
    function.__name__ = markup
    function.__code__ = function.__code__.replace(co_qualname=markup)
    report = vc.vertex(function).explain(GRAPH, {markup: leaf(4, 8)}, target=target)
    page = page_of(report)
    assert {each.tag for each in page.iter()} <= {"div", "span", "pre", "code", "b", "details", "summary"}
    assert {name for each in page.iter() for name in each.attrib} <= {"class", "style", "title", "open"}
    for part in ["vc-title", "vc-heading", "vc-source", "vc-loops"]:
        assert markup in text_of(with_class(page, part)[0])
    assert not re.search(r"<script|url\(|@import|http", report._repr_html_())
    code = [report.llvm, report.asm] if target == "cpu" else [report.cuda, report.ptx]
    assert all(code)
    assert not re.search(r"<script|alert", "".join([*code, *report.ir.values()]))


@on_a_fixed_sample
def test_random_kernels_show_as_valid_python_and_html(case):
    report = case.kernel().explain(case.graph, **case.arguments)
    [shown] = with_class(page_of(report), "vc-loops")
    for code, pane in zip(report.loops.values(), shown, strict=True):
        assert ast.parse(code).body
        assert "\n".join(map(text_of, with_class(pane, "vc-code"))) == code
