"""Vicinal compiles PyTorch code written for one vertex into fused graph kernels."""

# PyTorch loads first, so that the extension module binds to its OpenMP runtime and shares its threads.
import torch  # noqa: F401

from vicinal._core import CompileError
from vicinal.graph import Graph

__all__ = ["CompileError", "Graph"]
