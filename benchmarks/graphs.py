"""The graphs to measure on: generated ones, and real ones from the folder VICINAL_DATA."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import vicinal as vc
from docs.examples.schnet import CUTOFF
from vicinal.demo import communities
from vicinal.demo.npz import read_arrays

# Vertices, edges and communities.
GENERATED = {
    "tiny": (2_708, 10_556, 7),  # as Cora
    "small": (20_000, 270_000, 40),
    "medium": (40_000, 540_000, 40),
    "citation": (170_000, 2_300_000, 40),
    "social": (30_000, 4_900_000, 40),
    "shop": (1_200_000, 28_000_000, 50),
}

_STAR_VERTICES = 200_000
_BATCH_SIZE = 128

CACHE = Path(__file__).parents[1] / ".cache" / "benchmarks"


@dataclass(frozen=True)
class Dataset:
    name: str
    graph: vc.Graph
    arrays: dict[str, torch.Tensor]  # those of the file that layers take as inputs

    @property
    def num_types(self) -> int:
        """Of edges in a knowledge graph, or of atoms in molecules."""
        if "edge_type" in self.arrays:
            return int(self.arrays["edge_type"].max()) + 1
        return self.arrays["x"].shape[1] if "pos" in self.arrays and "x" in self.arrays else 0

    def __str__(self) -> str:
        return f"{self.name}, {self.graph.num_dst:,} vertices and {self.graph.num_edges:,} edges"


def load(name: str) -> Dataset:
    """NAME-pairs is the molecules of NAME, with edges between nearby atoms in place of their bonds.

    NAME-batch is its first 128 molecules, and NAME-shuffled has its edges in random order.
    """
    if name == "star":
        leaves = torch.arange(1, _STAR_VERTICES)
        spokes = torch.stack([leaves, torch.zeros_like(leaves)])
        return Dataset(name, vc.Graph(torch.cat([spokes, spokes.flip(0)], dim=1), _STAR_VERTICES), {})
    if name.endswith("-shuffled"):
        graph = load(name.removesuffix("-shuffled")).graph
        order = torch.randperm(graph.num_edges, generator=torch.Generator().manual_seed(0))
        return Dataset(name, vc.Graph(graph.edge_index[:, order], graph.num_vertices), {})
    if name.endswith("-batch"):
        arrays = read_arrays(locate(name.removesuffix("-batch")), ["edge_index", "batch"])
        vertices, edges = int((arrays["batch"] < _BATCH_SIZE).sum()), arrays["edge_index"]
        return Dataset(name, vc.Graph(edges[:, edges[0] < vertices], vertices), {})
    stored = name.removesuffix("-pairs")
    required = ["edge_index", "num_nodes"] if name == stored else ["pos", "batch"]
    arrays = read_arrays(locate(stored), required)
    tensors = {key: torch.from_numpy(arrays[key]) for key in ("edge_type", "x", "pos") if key in arrays}
    if name == stored:
        graph = vc.Graph(arrays["edge_index"], arrays["num_nodes"].item())
    else:
        graph = vc.radius_graph(arrays["pos"], CUTOFF, arrays["batch"])
    return Dataset(Path(name).stem, graph, tensors)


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
