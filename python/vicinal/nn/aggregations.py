"""Modules that turn the vertices of each graph of a batch into one row."""

from typing import Any

import torch
from torch import Tensor

import vicinal as vc
from vicinal._untraced import untraced
from vicinal.graph import ArrayLike, Graph, _as_count, _as_integers, _as_tensor, _positions
from vicinal.nn._dense import is_plain
from vicinal.nn._groups import Groups, count_top, readout_for, top_vertices, vertices_back, vertices_first
from vicinal.nn._inputs import check_width
from vicinal.nn._options import reset


class AttentionalAggregation(torch.nn.Module):
    """Σ softmax(gate_nn(x)) · nn(x) over each graph (Li et al. 2016). A gate is 1 or a row wide."""

    def __init__(self, gate_nn: torch.nn.Module, nn: torch.nn.Module | None = None) -> None:
        super().__init__()
        # PyG saves its own MLPs under other names, and tells them the batch for the sake of their norms.
        self.gate_nn, self.gate_mlp = _plain_or_mlp(gate_nn)
        self.nn, self.mlp = _plain_or_mlp(nn)

    def reset_parameters(self) -> None:
        reset(*self.children())

    @vc.vertex
    def attend(self, graph: Any, gate: Tensor, x: Tensor) -> Any:
        alpha = vc.softmax([gate[e] for e in graph.in_edges])
        return sum(a * x[e] for a, e in zip(alpha, graph.in_edges))

    def forward(
        self,
        x: Tensor,
        index: Groups = None,
        ptr: ArrayLike | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        readout = _readout(vertices_first("x", x, dim), index, ptr, dim_size)
        gate = vertices_first("the gate", _apply(self.gate_nn, self.gate_mlp, x, readout), dim)
        x = vertices_first("x", _apply(self.nn, self.mlp, x, readout), dim)
        if gate.dim() != x.dim() or gate.shape[0] != x.shape[0] or not _broadcasts(gate.shape, x.shape):
            raise ValueError(
                f"gate_nn must give each vertex a width of 1 or of its row, "
                f"but gives {list(gate.shape)} for {list(x.shape)}"
            )
        return vertices_back(self.attend(readout, gate, x), dim)


class Set2Set(torch.nn.Module):
    """An LSTM that attends to each graph's vertices `processing_steps` times (Vinyals et al. 2016).

    The result is twice as wide as `x`. `kwargs` go to `torch.nn.LSTM`, which holds the weights.
    """

    def __init__(self, in_channels: int, processing_steps: int, **kwargs: Any) -> None:
        super().__init__()
        for name in "batch_first", "bidirectional", "proj_size":
            if kwargs.get(name):
                raise ValueError(f"Set2Set does not support {name}={kwargs[name]!r}")
        self.in_channels, self.out_channels = in_channels, 2 * in_channels
        self.processing_steps = _as_count(processing_steps, "processing_steps")
        self.lstm = torch.nn.LSTM(self.out_channels, in_channels, **kwargs)

    def reset_parameters(self) -> None:
        self.lstm.reset_parameters()

    @vc.vertex
    def attend(self, graph: Any, x: Tensor, query: Tensor) -> Tensor:
        alpha = vc.softmax([(x[e] * query[graph]).sum() for e in graph.in_edges])
        read: Any = sum(a * x[e] for a, e in zip(alpha, graph.in_edges))
        return torch.cat([query[graph], read])

    def forward(
        self,
        x: Tensor,
        index: Groups = None,
        ptr: ArrayLike | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        _check_matrix(self, x, dim)
        check_width("x", x, self.in_channels)
        readout = _readout(x, index, ptr, dim_size)
        out = x.new_zeros(readout.num_dst, self.out_channels)
        if not is_plain(self.lstm, torch.nn.LSTM):
            state = None
            for _ in range(self.processing_steps):
                query, state = self.lstm(out.unsqueeze(0), state)
                out = self.attend(readout, x, query[0])
            return out
        blank = x.new_zeros(readout.num_dst, self.in_channels)
        states = [(blank, blank)] * self.lstm.num_layers
        for _ in range(self.processing_steps):
            # On a sequence of one, the LSTM's cells are far faster than the LSTM itself.
            for layer, weights in enumerate(self.lstm.all_weights):
                if layer > 0:
                    out = torch.dropout(states[layer - 1][0], self.lstm.dropout, self.training)
                states[layer] = torch.lstm_cell(out, states[layer], *weights)
            out = self.attend(readout, x, states[-1][0])
        return out

    def extra_repr(self) -> str:
        return f"processing_steps={self.processing_steps}"


class SortAggregation(torch.nn.Module):
    """The `k` rows of each graph with the largest last column, side by side (Zhang et al. 2018).

    They are in descending order, and zeros follow those of a graph that has fewer.
    """

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = _as_count(k, "k")

    def reset_parameters(self) -> None:
        """It has none, but a model may reset all its aggregations alike."""

    @vc.vertex
    def place(self, slot: Any, x: Tensor) -> Any:
        return sum(x[u] for u in slot.in_neighbors)

    @untraced
    def forward(
        self,
        x: Tensor,
        index: Groups = None,
        ptr: ArrayLike | None = None,
        dim_size: int | None = None,
        dim: int = -2,
        max_num_elements: int | None = None,
    ) -> Tensor:
        if max_num_elements is not None:
            raise ValueError("SortAggregation does not support max_num_elements: no graph is padded or cut")
        _check_matrix(self, x, dim)
        readout = _readout(x, index, ptr, dim_size)
        counts = count_top(readout, self.k, None, x.dtype)
        chosen = top_vertices(x[:, -1], readout, counts)
        is_filled = torch.arange(self.k, device=x.device) < counts.unsqueeze(1)
        placement = Graph(torch.stack([chosen, _positions(is_filled.flatten())]), (len(x), is_filled.numel()))
        out: Tensor = self.place(placement, x)
        return out.view(readout.num_dst, self.k * x.shape[1])

    def extra_repr(self) -> str:
        return f"k={self.k}"


def _readout(x: Tensor, index: Groups, ptr: ArrayLike | None, dim_size: int | None) -> Graph:
    """PyG's aggregations take the graphs as `index`, as `ptr`, or as both."""
    if ptr is None:
        return readout_for(x, index, dim_size)
    ptr = _as_tensor(_as_integers(ptr, "ptr")).to(x.device)
    if ptr.dim() != 1 or len(ptr) == 0 or ptr[0] != 0 or ptr[-1] != len(x) or (ptr.diff() < 0).any():
        raise ValueError(f"ptr must be a vector that ascends from 0 to the {len(x)} vertices")
    if dim_size not in (None, len(ptr) - 1):
        raise ValueError(f"dim_size is {dim_size}, but ptr has {len(ptr) - 1} graphs")
    owners = torch.repeat_interleave(ptr.diff(), output_size=len(x))
    readout = readout_for(x, owners if index is None else index, len(ptr) - 1)
    if index is not None and not torch.equal(readout.edge_index[1], owners):
        raise ValueError("index and ptr put the vertices in different graphs")
    return readout


def _check_matrix(layer: object, x: Tensor, dim: int) -> None:
    if vertices_first("x", x, dim) is not x or x.dim() != 2:
        raise ValueError(
            f"{type(layer).__name__} takes x as [vertices, features], not {list(x.shape)} with dim={dim}"
        )


def _broadcasts(first: torch.Size, second: torch.Size) -> bool:
    return all(a == b or a == 1 or b == 1 for a, b in zip(first[1:], second[1:]))


def _plain_or_mlp(module: torch.nn.Module | None) -> tuple[torch.nn.Module | None, torch.nn.Module | None]:
    is_mlp = any(each.__module__ == "torch_geometric.nn.models.mlp" for each in type(module).__mro__)
    return (None, module) if is_mlp else (module, None)


def _apply(module: torch.nn.Module | None, mlp: torch.nn.Module | None, x: Tensor, readout: Graph) -> Any:
    if mlp is not None:
        return mlp(x, batch=readout.edge_index[1], batch_size=readout.num_dst)
    return x if module is None else module(x)
