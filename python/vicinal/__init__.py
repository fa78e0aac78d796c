"""Vicinal compiles PyTorch code written for one vertex into fused graph kernels."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

# PyTorch loads first, so that the extension module binds to its OpenMP runtime and shares its threads.
import torch  # noqa: F401

from vicinal import sampling
from vicinal._core import CompileError
from vicinal._cuda.faults import synchronize
from vicinal._interpreter.switch import interpret
from vicinal.batches import Batch, batch, collate, unbatch
from vicinal.geometry import knn_graph, radius_graph
from vicinal.graph import Graph
from vicinal.kernel import Kernel, edge, vertex
from vicinal.reducers import argmax, argmin, logsumexp, mean, softmax, std, var
from vicinal.schedule import Schedule

if TYPE_CHECKING:
    from vicinal import nn

__all__ = [
    "Batch",
    "CompileError",
    "Graph",
    "Kernel",
    "Schedule",
    "argmax",
    "argmin",
    "batch",
    "collate",
    "edge",
    "interpret",
    "knn_graph",
    "logsumexp",
    "mean",
    "nn",
    "radius_graph",
    "sampling",
    "softmax",
    "std",
    "synchronize",
    "unbatch",
    "var",
    "vertex",
]


def __getattr__(name: str) -> ModuleType:
    """Loads on first use what is written in Vicinal, and what imports the optional PyTorch Geometric."""
    if name not in ("nn", "pyg"):
        raise AttributeError(f"module 'vicinal' has no attribute {name!r}")
    return importlib.import_module(f"vicinal.{name}")
