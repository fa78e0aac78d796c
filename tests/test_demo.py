import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from vicinal.demo import communities, datasets, features
from vicinal.demo.__main__ import main
from vicinal.demo.messages import PlainMessages, VicinalMessages
from vicinal.demo.models import MODELS

N = 400


@pytest.fixture
def save(tmp_path):
    """Writes a small learnable task, with some arrays replaced or, if None, left out."""

    def write(**changes):
        edge_index, y = communities.generate(N, 4000, 4)
        arrays = {"edge_index": edge_index, "x": np.random.default_rng(0).normal(np.eye(4)[y], 0.5), "y": y}
        np.savez(tmp_path / "task.npz", **{k: v for k, v in (arrays | changes).items() if v is not None})
        return tmp_path / "task.npz"

    return write


def test_generated_graphs_are_symmetric_skewed_and_clustered():
    (src, dst), community = communities.generate(5000, 60_000, 10)
    edges = set(zip(src, dst))
    assert len(edges) == len(src) == 60_000
    assert all(u != v and (v, u) in edges for u, v in edges)
    assert np.mean(community[src] == community[dst]) == pytest.approx(0.7)
    assert np.bincount(dst).max() > 20 * np.median(np.bincount(dst))
    assert np.mean(community[1:] == community[:-1]) < 0.2, "ids are shuffled"
    assert np.array_equal(communities.generate(5000, 60_000, 10)[0], [src, dst])


def test_a_graph_too_dense_to_generate_is_refused():
    with pytest.raises(ValueError, match="too many"):
        communities.generate(10, 1000, 2)


def test_sparse_features_project_like_normalised_dense_ones():
    torch.manual_seed(0)
    x, weight = (torch.rand(30, 40) < 0.03).float(), torch.randn(40, 5)
    x[[0, -1]] = 0
    sparse = features.normalized(x)
    assert isinstance(sparse, features.SparseFeatures)
    torch.testing.assert_close(sparse.project(weight, 0.5, training=False), F.normalize(x, p=1) @ weight)


@pytest.mark.parametrize("name", MODELS)
def test_both_sides_compute_the_same_model(name, save):
    directed = np.random.default_rng(0).integers(N, size=(2, 1000))
    data = datasets.load(save(edge_index=directed))
    torch.manual_seed(0)
    model = MODELS[name](data.num_features, data.num_classes).eval()

    def logits_and_gradients(messages):
        logits = model(data.features, messages)
        return logits, torch.autograd.grad(F.cross_entropy(logits, data.labels), list(model.parameters()))

    torch.testing.assert_close(
        logits_and_gradients(VicinalMessages(data.graph)), logits_and_gradients(PlainMessages(data.graph))
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_demo_learns(name, save, capsys):
    main(["--data", str(save()), "--model", name, "--epochs", "60"])
    printed = capsys.readouterr().out
    assert float(re.search(r"Test accuracy: ([\d.]+)%", printed)[1]) > 70  # guessing gets 25
    assert re.search(r"[\d.]+ ms with Vicinal, [\d.]+ ms in plain PyTorch", printed)


def test_absent_masks_share_the_unclaimed_labelled_vertices(save):
    data = datasets.load(save())
    assert [len(ids) for ids in (data.train_ids, data.val_ids, data.test_ids)] == [240, 80, 80]

    data = datasets.load(save(train_mask=np.arange(N) < 100, y=np.where(np.arange(N) < 300, 7, -1)))
    assert data.train_ids.tolist() == list(range(100))
    assert sorted(data.val_ids.tolist() + data.test_ids.tolist()) == list(range(100, 300))


def test_the_first_of_several_splits_is_used(save):
    splits = np.stack([np.arange(N) < 10, np.arange(N) < 20])
    for mask in (splits, splits.T):
        assert datasets.load(save(train_mask=mask)).train_ids.tolist() == list(range(10))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None, "y": None}, "task.npz lacks x and y; its arrays are edge_index"),
        ({"x": np.zeros(N)}, "x must have a row of features"),
        ({"x": np.full((N, 2), np.nan)}, "not finite"),
        ({"y": np.zeros(7, dtype=int)}, "label for each of the 400 vertices"),
        ({"edge_index": np.array([[0], [N]])}, "edge 0 has destination 400"),
        ({"val_mask": np.ones(3, dtype=bool)}, "val_mask must have an entry for each"),
        ({"train_mask": np.ones(N, dtype=bool)}, "left for val_mask or test_mask"),
    ],
)
def test_bad_arrays_are_named(changes, message, save, capsys):
    with pytest.raises(SystemExit):
        main(["--data", str(save(**changes))])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "message"), [("absent.npz", "no file absent.npz"), (__file__, "not an .npz")]
)
def test_bad_files_are_named(path, message, capsys):
    with pytest.raises(SystemExit):
        main(["--data", path])
    assert message in capsys.readouterr().err
