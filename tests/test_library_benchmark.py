import numpy as np
import pytest

import vicinal as vc
from benchmarks import library
from benchmarks.library_cases import CASES
from tests.test_benchmarks import rows_of

pytestmark = pytest.mark.cpu_only


@pytest.fixture
def arguments(tmp_path):
    path = tmp_path / "few.npz"
    np.savez(path, edge_index=np.random.default_rng(0).integers(45, size=(2, 200)), num_nodes=50)
    return ["--graphs", str(path), "--width", "8", "--seconds", "0.001"]


def test_every_convolution_has_a_case():
    convolutions = {name for name in dir(vc.nn) if name.endswith("Conv")} | {"APPNP", "ASTGCN"}
    assert {case.layer for case in CASES} == convolutions


def test_each_layer_gets_a_ratio(arguments, capsys):
    assert library.main([*arguments, "--layers", "HeteroConv", "STConv"]) == 0
    rows = rows_of(capsys.readouterr().out)
    assert [name for _, name in rows] == ["HeteroConv, of SAGEConv", "STConv*", "Geometric mean"]
    assert all("×" in cells[-1] for cells in rows.values())


@pytest.mark.parametrize(
    "spoil", [lambda y: 1.01 * y, lambda y: y + 0.01 * (y - y.detach())], ids=["output", "gradient"]
)
def test_a_layer_that_disagrees_gets_none(spoil, arguments, monkeypatch, capsys):
    forward = vc.nn.SAGEConv.forward
    monkeypatch.setattr(vc.nn.SAGEConv, "forward", lambda *args: spoil(forward(*args)))
    assert library.main([*arguments, "--layers", "SAGEConv"]) == 1
    assert rows_of(capsys.readouterr().out)["Layer", "SAGEConv"] == ["", "", "disagrees"]
