"""The manual's code, the example and the benchmark run."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from benchmarks import sampling
from examples import minibatch_sage

pytestmark = pytest.mark.cpu_only


def test_the_manual_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "sampling.md").read_text()
    script = tmp_path / "manual.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    names = runpy.run_path(script)
    assert (names["h"].shape, names["out"].shape) == ((600 % 256, 7), (3, 16))
    assert names["pooling"].num_vertices == (500, 50)


def test_the_example_learns_from_neighbours():
    """A vertex's own features give an accuracy of about 0.2."""
    assert minibatch_sage.main(["--vertices", "3000", "--batch-size", "256", "--epochs", "4"]) > 0.7


def test_the_benchmark_has_a_row_for_each_case(tmp_path, capsys):
    rng, path = np.random.default_rng(0), str(tmp_path / "tiny.npz")
    np.savez(path, edge_index=rng.integers(200, size=(2, 3000)), num_nodes=200, pos=rng.random((200, 3)))
    sampling.main(["--graphs", path, "--points", path, "--seconds", "0"])
    assert len(re.findall(r"\| tiny: [^|]+\| +\d+\.\d+ \|", capsys.readouterr().out)) == 10
