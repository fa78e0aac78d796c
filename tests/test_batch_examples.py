"""The examples of graph classification and link prediction learn small generated tasks."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import vicinal as vc
from examples import graph_classification, link_prediction

pytestmark = pytest.mark.cpu_only


def test_graph_classification_tells_rings_from_paths(tmp_path):
    is_ring, sizes = np.arange(200) % 2, np.random.default_rng(0).integers(4, 9, 200)
    graphs = [
        vc.Graph(np.stack([np.arange(n), np.arange(1, n + 1) % n])[:, : n - 1 + closed], n).to_undirected()
        for n, closed in zip(sizes, is_ring)
    ]
    whole, path = vc.batch(graphs), tmp_path / "rings.npz"
    np.savez(path, edge_index=whole.edge_index, batch=whole.batch, x=np.ones((sizes.sum(), 1)), y=is_ring)
    assert graph_classification.main([str(path), "--epochs", "30"]) > 0.9


def test_link_prediction_completes_cliques(tmp_path):
    """Among 60 entities, guessing has a mean reciprocal rank of about 0.08."""
    ids = np.arange(60)
    edges = np.stack(np.nonzero((ids[:, None] // 10 == ids // 10) & (ids[:, None] != ids)))
    split = np.random.default_rng(0).choice(3, edges.shape[1], p=[0.8, 0.1, 0.1])
    path = tmp_path / "cliques.npz"
    np.savez(path, edge_index=edges, num_nodes=60, edge_type=edges[0] // 30, edge_split=split)
    assert link_prediction.main([str(path), "--steps", "15", "--facts", "300"]) > 0.4


def test_filtered_ranks_pass_over_other_true_answers():
    torch.manual_seed(0)
    model, h = link_prediction.LinkPredictor(20, 3, width=4), torch.randn(20, 4)
    known = torch.stack([torch.randint(n, [600]) for n in (20, 20, 3)])
    facts, expected = set(map(tuple, known.T.tolist())), []
    with torch.no_grad():
        for head, tail, relation in known.T.tolist():
            scores = (h @ (h[head] * model.relation[relation])).tolist()
            rivals = [scores[other] for other in range(20) if (head, other, relation) not in facts]
            expected.append(1 + sum(rival >= scores[tail] for rival in rivals))
        assert link_prediction.filtered_ranks(model, h, known, known).tolist() == expected


def test_the_manual_page_runs(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "batches.md").read_text()
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    names = runpy.run_path(str(script))
    assert names["deviations"].shape == (names["batch"].num_graphs, 16)
    assert names["batch"].num_vertices == len(names["x"]) == len(names["kept"])
