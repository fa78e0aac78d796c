"""Trains a graph network with Vicinal, beside the same one in plain PyTorch: `python -m vicinal.demo`."""
