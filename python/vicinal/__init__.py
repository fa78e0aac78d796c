"""Vicinal compiles PyTorch code written for one vertex into fused graph kernels."""

import importlib
from types import ModuleType

# PyTorch loads first, so that the extension module binds to its OpenMP runtime and shares its threads.
import torch  # noqa: F401

from vicinal._core import CompileError
from vicinal._cuda.faults import synchronize
from vicinal._interpreter.switch import interpret
from vicinal.graph import Graph
from vicinal.kernel import Kernel, edge, vertex
from vicinal.reducers import argmax, argmin, logsumexp, mean, softmax, std, var
from vicinal.schedule import Schedule

__all__ = [
    "CompileError",
    "Graph",
    "Kernel",
    "Schedule",
    "argmax",
    "argmin",
    "edge",
    "interpret",
    "logsumexp",
    "mean",
    "softmax",
    "std",
    "synchronize",
    "var",
    "vertex",
]


def __getattr__(name: str) -> ModuleType:
    """`vc.pyg` imports PyTorch Geometric, which is optional, so it is loaded on first use."""
    if name != "pyg":
        raise AttributeError(f"module 'vicinal' has no attribute {name!r}")
    return importlib.import_module("vicinal.pyg")


def __getattr__(name):  # temporary
    homes = dict.fromkeys(["batch", "unbatch", "collate", "Batch"], "batches") | dict.fromkeys(["knn_graph", "radius_graph"], "geometry")
    if name in homes:
        return getattr(importlib.import_module(f"vicinal.{homes[name]}"), name)
    if name in ("pyg", "nn", "sampling"):
        return importlib.import_module(f"vicinal.{name}")
    raise AttributeError(f"module 'vicinal' has no attribute {name!r}")
