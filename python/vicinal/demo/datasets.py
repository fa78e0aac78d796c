"""Vertex classification tasks, generated or read from a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

import vicinal as vc
from vicinal.demo import communities, features
from vicinal.demo.npz import read_arrays

type Arrays = Mapping[str, npt.NDArray[Any]]

_SPLIT_SHARES = {"train_mask": 3, "val_mask": 1, "test_mask": 1}


@dataclass(frozen=True)
class Dataset:
    name: str
    graph: vc.Graph
    features: features.Features
    num_features: int
    labels: Tensor
    num_classes: int
    train_ids: Tensor
    val_ids: Tensor
    test_ids: Tensor


def generate(num_vertices: int = 20_000, num_edges: int = 400_000, num_classes: int = 8) -> Dataset:
    """The task is to name each vertex's community, from features too noisy to tell without its neighbours."""
    edge_index, labels = communities.generate(num_vertices, num_edges, num_classes)
    rng = np.random.default_rng(0)
    centres = rng.normal(scale=0.25, size=(num_classes, 32))
    return _from_arrays(
        "generated", {"edge_index": edge_index, "x": rng.normal(centres[labels]), "y": labels}
    )


def load(path: Path) -> Dataset:
    """Reads `edge_index`, `x`, `y`, and any of `train_mask`, `val_mask` and `test_mask`."""
    return _from_arrays(path.stem, read_arrays(path, required=["edge_index", "x", "y"]))


def _from_arrays(name: str, arrays: Arrays) -> Dataset:
    x, y = arrays["x"], arrays["y"]
    if x.ndim != 2 or x.size == 0:
        raise ValueError(f"x must have a row of features for each vertex, but has shape {list(x.shape)}")
    if y.shape != (len(x),) or y.dtype.kind not in "biu":
        raise ValueError(
            f"y must hold an integer label for each of the {len(x)} vertices, not {y.dtype} {list(y.shape)}"
        )
    rows = torch.from_numpy(x.astype(np.float32))
    if not rows.isfinite().all():
        raise ValueError("x has values that are not finite")
    labelled = y >= 0
    classes = np.unique(y[labelled])
    return Dataset(
        name,
        vc.Graph(arrays["edge_index"], len(x)),
        features.normalized(rows),
        x.shape[1],
        torch.from_numpy(np.searchsorted(classes, y)),
        len(classes),
        *_split(arrays, labelled),
    )


def _split(arrays: Arrays, labelled: npt.NDArray[np.bool_]) -> list[Tensor]:
    """The ids in each part. Parts without a mask share out, at random, the vertices that no mask claims."""
    given = {
        part: _first_split(arrays[part], part, len(labelled)) for part in _SPLIT_SHARES if part in arrays
    }
    ids = {part: np.flatnonzero(mask & labelled) for part, mask in given.items()}
    if absent := [part for part in _SPLIT_SHARES if part not in given]:
        unclaimed = np.flatnonzero(labelled & ~np.any(list(given.values()), axis=0))
        ends = np.cumsum([_SPLIT_SHARES[part] for part in absent])
        shuffled = np.random.default_rng(0).permutation(unclaimed)
        ids.update(zip(absent, np.split(shuffled, ends[:-1] * len(shuffled) // ends[-1])))
    if empty := [part for part in _SPLIT_SHARES if len(ids[part]) == 0]:
        raise ValueError(f"no labelled vertex is left for {' or '.join(empty)}")
    return [torch.from_numpy(ids[part]) for part in _SPLIT_SHARES]


def _first_split(mask: npt.NDArray[Any], name: str, num_vertices: int) -> npt.NDArray[np.bool_]:
    """Some data sets keep several splits in one mask, as its rows or as its columns."""
    if mask.ndim not in (1, 2) or num_vertices not in mask.shape or mask.size == 0:
        raise ValueError(
            f"{name} must have an entry for each of the {num_vertices} vertices: {list(mask.shape)}"
        )
    by_vertex = mask if len(mask) == num_vertices else mask.T
    return by_vertex.reshape(num_vertices, -1)[:, 0].astype(bool)
