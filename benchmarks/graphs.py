"""The graphs to measure on: generated ones, and real ones from the folder VICINAL_DATA."""

import os
from pathlib import Path

import numpy as np

import vicinal as vc
from vicinal.demo import communities
from vicinal.demo.npz import read_arrays

# Vertices, edges and communities.
GENERATED = {
    "citation": (170_000, 2_300_000, 40),
    "social": (30_000, 4_900_000, 40),
    "shop": (1_200_000, 28_000_000, 50),
}

CACHE = Path(__file__).parents[1] / ".cache" / "benchmarks"


def load(name: str) -> vc.Graph:
    arrays = read_arrays(locate(name), required=["edge_index", "num_nodes"])
    return vc.Graph(arrays["edge_index"], arrays["num_nodes"].item())


def locate(name: str) -> Path:
    """The file of a generated graph (made on first need), of one in VICINAL_DATA, or at the path `name`."""
    if name in GENERATED:
        return _generate(name)
    if name.endswith(".npz"):
        return Path(name)
    if not (folder := os.environ.get("VICINAL_DATA")):
        raise ValueError(
            f"'{name}' is not a generated graph ({', '.join(GENERATED)}): give the path of an .npz file, "
            f"or set VICINAL_DATA to the folder that holds {name}.npz"
        )
    return Path(folder, f"{name}.npz")


def _generate(name: str) -> Path:
    num_vertices, num_edges, num_communities = GENERATED[name]
    path = CACHE / f"{name}-{num_vertices}-{num_edges}-{num_communities}.npz"
    if not path.exists():
        edge_index, _ = communities.generate(num_vertices, num_edges, num_communities)
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(unfinished, edge_index=edge_index.astype(np.int32), num_nodes=num_vertices)
        unfinished.replace(path)
    return path
