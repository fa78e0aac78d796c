import json
import math
import os
import sys

import numpy as np
import pytest
import torch

import vicinal as vc
from benchmarks import accuracy, step_models, steps
from benchmarks.__main__ import main
from benchmarks.peers import PEERS, Peer
from benchmarks.records import OUT_OF_MEMORY, Measurement
from benchmarks.report import Report
from benchmarks.runner import OURS, Contender, Result
from benchmarks.suites import SUITES
from benchmarks.worker import find_disagreement

pytestmark = pytest.mark.cpu_only


@pytest.fixture
def tiny_graph(tmp_path):
    path = tmp_path / "tiny.npz"
    np.savez(path, edge_index=np.random.default_rng(0).integers(45, size=(2, 200)), num_nodes=50)
    return str(path)


def rows_of(text):
    """The cells of each table row, by the table's title and the row's label."""
    tables = [block.splitlines() for block in text.split("\n\n") if block.startswith("|")]
    cells = [[[cell.strip() for cell in line.strip("|").split("|")] for line in table] for table in tables]
    return {(table[0][0], row[0]): row[1:] for table in cells for row in table[2:]}


def test_measures_vicinal_beside_a_peer(tiny_graph, tmp_path, capsys):
    # torch.sparse reorders the edge input of `weighted` and the edge output of `dot`, and has no `gat`.
    arguments = ["--graphs", tiny_graph, "--workloads", "weighted", "dot", "gat", "--peers", "torch.sparse"]
    arguments += ["--forward"]
    assert main([*arguments, "--width", "8", "--seconds", "0.01", "--json", str(tmp_path / "out.json")]) == 0

    speed_ups = rows_of(capsys.readouterr().out)["Training, ms", "**speed-up**"]
    assert [cell.endswith("×") for cell in speed_ups] == [True, True, False, True]
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [result["peer"] for result in results] == ["vicinal", "torch.sparse"] * 2 + ["vicinal"]
    assert all(result["training"] > 0 and result["forward"] > 0 for result in results)


def test_a_peer_past_the_memory_limit_is_reported(tiny_graph, tmp_path, monkeypatch, capsys):
    # The tensor is never touched, so it takes no real memory even if the limit fails to hold.
    (tmp_path / "greedy.py").write_text("import torch\ndef prepare(*_): torch.empty(2_000_000_000)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setitem(PEERS, "greedy", Peer("greedy", "greedy", sys.executable))
    arguments = ["--graphs", tiny_graph, "--workloads", "sum", "--peers", "greedy", "--threads", "2"]
    assert main([*arguments, "--seconds", "0.01", "--memory-gb", "6"]) == 0
    assert rows_of(capsys.readouterr().out)["Training, ms", "greedy"][0] == "out of memory"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--graphs", "absent.npz"], "no file absent.npz"),
        (["--graphs", "cora"], "set VICINAL_DATA"),
        (["layers", "--dtype", "float64"], "float32 only"),
        (["--threads", "0"], "must be positive"),
    ],
)
def test_bad_options_are_named(arguments, message, monkeypatch, capsys):
    monkeypatch.delenv("VICINAL_DATA", raising=False)
    with pytest.raises(SystemExit):
        main(arguments)
    assert message in capsys.readouterr().err


def test_a_peer_must_match_every_gradient():
    ones = torch.ones(4)
    answers = {"output 1": ones, "the gradient of input 1": ones}
    assert find_disagreement(answers | {"output 1": ones + 1e-6}, answers) is None
    for wrong in (ones * 1.001, ones * math.nan, ones[:, None]):
        failure = find_disagreement(answers | {"the gradient of input 1": wrong}, answers)
        assert "gradient of input 1" in failure.detail
    assert "output 1" in find_disagreement(answers, answers | {"output 1": ones * math.inf}).detail


def took(seconds, compilation=0.0, extra_mb=0):
    return Measurement(None, seconds, 0.0, compilation, extra_mb * 10**6, operand_bytes=10**7)


def report(outcomes, suite, graph, width):
    results = [Result(name, who, outcome) for name in outcomes for who, outcome in outcomes[name].items()]
    return rows_of(
        str(Report(results, {name: SUITES[suite].target(name, graph, width) for name in outcomes}))
    )


def test_ratios_are_against_the_fastest_peer_of_each_case():
    pyg, dgl, dgl_huge = Contender(PEERS["pyg"]), Contender(PEERS["dgl"]), Contender(PEERS["dgl"], True)
    outcomes = {
        "sum": {OURS: took(1, compilation=9.5), pyg: took(2), dgl: took(3), dgl_huge: took(2.5)},
        "gat": {OURS: took(1), pyg: OUT_OF_MEMORY, dgl: took(4.5), dgl_huge: took(2)},
    }
    rows = report(outcomes, "workloads", "citation", 128)

    assert rows["Training, ms", "pyg"] == ["2000", "out of memory", ""]
    assert rows["Training, ms", "**speed-up**"] == ["2.00×", "4.50×", "3.00×"]
    assert rows["Training, ms", "**speed-up, peers with huge pages**"] == ["2.00×", "2.00×", "2.00×"]
    assert rows["Training, ms", "target"] == ["2× met", "8× MISSED", ""]
    assert rows["First call's extra, ms", "**calls that repay set-up**"] == ["10", "1"]


@pytest.mark.parametrize(("width", "verdict"), [(32, "2× MISSED"), (128, "1.2× met")])
def test_layers_have_targets_for_speed_memory_and_naivety(width, verdict):
    eager, compiled = Contender(PEERS["pyg"]), Contender(PEERS["pyg-compiled"])
    outcomes = {
        "edgeconv": {OURS: took(1.2), eager: took(9, extra_mb=90), compiled: took(7.2, extra_mb=30)},
        "edgeconv_split": {OURS: took(1)},
        "egnn": {OURS: took(1), eager: took(1.5, extra_mb=10), compiled: took(2)},
    }
    rows = report(outcomes, "layers", "small", width)

    assert rows["Training, ms", "target"] == ["5× met", "", verdict, ""]
    assert rows["Training, ms", "**naive / split**, at most 1.15×"][0] == "1.20× MISSED"
    assert rows["Peak memory, MB", "**times lower**"] == ["4.00×", "", "2.00×"]
    assert rows["Peak memory, MB", "target"] == ["5× MISSED", "", ""]


@pytest.mark.skipif(not PEERS["pyg"].python, reason="needs PyG, which ./dev bench installs")
def test_every_layer_agrees_with_pyg(tiny_graph, tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    with np.load(tiny_graph) as graph:
        np.savez(tmp_path / "fb15k237.npz", **graph, edge_type=rng.integers(5, size=200))
    species, pos = np.eye(3, dtype=np.uint8)[rng.integers(3, size=20)], rng.normal(size=(20, 3))
    np.savez(tmp_path / "cox2.npz", x=species, pos=pos.astype(np.float32), batch=np.arange(20) // 10)
    monkeypatch.setenv("VICINAL_DATA", str(tmp_path))

    assert (
        main(["layers", "--graphs", tiny_graph, "--peers", "pyg", "--width", "16", "--seconds", "0.01"]) == 0
    )
    *speed_ups, _ = rows_of(capsys.readouterr().out)["Training, ms", "**speed-up**"]
    assert sum(cell.endswith("×") for cell in speed_ups) == 9


def test_accuracy_compares_four_models_with_pygs_on_cora(data_dir, capsys):
    accuracy.main(
        ["--data", str(data_dir / "cora.npz"), "--seeds", "1", "--epochs", "25", "--processes", "1"]
    )
    rows = rows_of(capsys.readouterr().out)
    for model in ("GCN", "GAT", "SGC", "APPNP"):
        ours, theirs, _, _ = rows["Model", f"{model} on cora"]
        assert min(float(ours.split()[0]), float(theirs.split()[0])) > 50  # the commonest class has 32%


@pytest.mark.parametrize("model", ["GCN", "GraphSAGE", "GAT"])
def test_each_library_in_the_benchmark_of_steps_has_the_same_model(model):
    task = steps.make_task(model, vc.Graph(torch.randint(30, (2, 200)), 30), hidden=8, seconds=0)
    ours, *others = (
        step_models.measure(library, task)[0] for library in ["vicinal", "vicinal-fused", "pyg", "pyg-sparse"]
    )
    torch.testing.assert_close(others, [ours] * 3)
