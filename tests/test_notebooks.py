"""The notebooks of the docs, and editing kernels in one, in a real Jupyter kernel."""

import os
import re
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

pytestmark = pytest.mark.cpu_only

FOLDER = Path(__file__).parents[1] / "docs" / "notebooks"


@pytest.fixture
def run(tmp_path):
    """Runs a notebook in a kernel of its own, and returns each code cell's outputs."""

    def run(notebook, **options):
        # With no folders to search, "python3" is this interpreter. Sockets in a private folder need no port.
        specs = KernelSpecManager(kernel_dirs=[])
        manager = KernelManager(kernel_name="python3", kernel_spec_manager=specs, transport="ipc")
        manager.connection_file = str(tmp_path / "kernel.json")
        environment = os.environ | {"IPYTHONDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
        environment["OMP_NUM_THREADS"] = "1"  # threads that spin are slow beside other tests
        environment.pop("MPLBACKEND", None)
        client = NotebookClient(notebook, manager, timeout=300, **options)
        client.execute(cwd=tmp_path, env=environment, cleanup_kc=True)
        return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]

    return run


def read(name):
    notebook = nbformat.read(FOLDER / name, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    return notebook


def printed(*cells):
    return "".join(output.get("text", "") for outputs in cells for output in outputs)


def count_shown(kind, cells):
    return sum(kind in output.get("data", {}) for outputs in cells for output in outputs)


def test_the_tour(run):
    cells = run(read("tour.ipynb"))
    assert count_shown("image/png", cells) == 3
    assert re.search(r"may have no edges.*\n  Cell In\[\d+\], line 3, in largest", printed(*cells))
    alone, attending = map(float, re.findall(r"test accuracy ([\d.]+)%", printed(*cells)))
    assert attending > alone + 15


def test_speeding_up_pyg(run):
    # The notebook itself asserts that the results are equal.
    cells = run(read("pyg.ipynb"))
    assert count_shown("image/png", cells) == 1
    assert re.findall(r"^\S+: (compiled|stays in PyG)", printed(*cells), re.M) == [
        *["compiled"] * 4,
        "stays in PyG",
    ]


def test_edited_cells_are_picked_up_and_errors_name_the_cell(run):
    helper = "def helper(a):\n    return a + {}"
    kernel = "@vc.vertex\ndef kernel(v, x):\n    return helper(torch.abs(x[v])) * {}"
    call = "print(kernel(g, x).item())"
    sources = [
        "import torch, vicinal as vc\ng, x = vc.Graph([[], []], 1), torch.ones(1)",
        f"{helper.format(1)}\n{kernel.format(10)}\n{call}",
        f"{kernel.format(100)}\n{call}",
        f"{helper.format(2)}\n{call}",
        f"{helper.format(1)}\n{call}",
        f"%precision 3\n{helper.format('a.sort()')}",
        call,
        f"{helper.format('x[a.long()]')}\n{call}",
        "vc.vertex(lambda v, x: x[v] + 5)(g, x).item()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    cells = run(notebook, allow_errors=True)
    assert printed(*cells[:5]).split() == ["20.0", "200.0", "300.0", "200.0"]
    (refusal,), (fault,), (result,) = cells[6:]
    assert (refusal.ename, fault.ename) == ("CompileError", "IndexError")
    assert refusal.evalue.splitlines()[1:5] == [
        "  Cell In[6], line 3, in helper",
        "    return a + a.sort()",
        "               ^^^^^^",
        "  called from Cell In[3], line 3, in kernel",
    ]
    assert "Cell In[8], line 2, in helper" in fault.evalue
    assert result.data["text/plain"] == "6.000"
