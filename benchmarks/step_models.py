"""Three-layer models from each library's own layers. Run as a module, it times the training step of one.

DGL's process has an older PyTorch and no Vicinal, so each library is imported only where it is measured.
"""

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.worker import best_time

_LEAST_STEPS = 3

# Our name for each of DGL's parameters that has another.
_DGL_NAMES = {
    "weight": "lin.weight",
    "fc_neigh.weight": "lin_l.weight",
    "fc_self.weight": "lin_r.weight",
    "fc_self.bias": "lin_l.bias",
    "fc.weight": "lin.weight",
    "attn_l": "att_src",
    "attn_r": "att_dst",
}


@dataclass(frozen=True)
class Task:
    model: str
    widths: tuple[int, ...]  # of the features, each hidden layer and the classes
    heads: int  # of the hidden layers; the last has one
    edge_index: Tensor
    features: Tensor
    labels: Tensor
    parameters: list[dict[str, Tensor]]  # each layer's, by PyG's names
    seconds: float


class Stack(nn.Module):
    def __init__(self, layers: list[nn.Module], apply: Callable[..., Tensor], adds_relu: bool = True) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.apply_layer = apply
        self.adds_relu = adds_relu

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            x = self.apply_layer(layer, x)
            x = x.relu() if self.adds_relu else x
        return self.apply_layer(self.layers[-1], x)


def make_layers(
    library: Any, model: str, widths: tuple[int, ...], heads: int, **hidden: Any
) -> list[nn.Module]:
    """From `vc.nn` or `torch_geometric.nn`. All but the last layer get the options in `hidden`."""

    def make(wide: int, narrow: int, heads: int, options: dict[str, Any]) -> nn.Module:
        if model == "GAT":
            return library.GATConv(wide, narrow // heads, heads, **options)
        return (library.GCNConv if model == "GCN" else library.SAGEConv)(wide, narrow, **options)

    return [
        *(make(*pair, heads, hidden) for pair in itertools.pairwise(widths[:-1])),
        make(*widths[-2:], 1, {}),
    ]


def _with_parameters(library: Any, task: Task, **hidden: Any) -> list[nn.Module]:
    layers = make_layers(library, task.model, task.widths, task.heads, **hidden)
    for layer, parameters in zip(layers, task.parameters, strict=True):
        layer.load_state_dict(parameters)
    return layers


def _vicinal(task: Task, fused: bool) -> nn.Module:
    import vicinal as vc

    graph = vc.Graph(task.edge_index, len(task.features))
    layers = _with_parameters(vc.nn, task, activation=torch.relu if fused else None)
    return Stack(layers, lambda layer, x: layer(x, graph), adds_relu=not fused)


def _pyg(task: Task, sparse: bool) -> nn.Module:
    import torch_geometric as pyg

    layers = _with_parameters(pyg.nn, task)
    edges, size = _peers_edges(task), len(task.features)
    values = task.features.new_ones(edges.shape[1])
    if task.model == "GCN":
        edges, values = pyg.nn.conv.gcn_conv.gcn_norm(edges, values, size, add_self_loops=False)
    for layer in layers:  # both have been done, off the clock
        layer.add_self_loops = layer.normalize = False
    if sparse:
        starts = pyg.index.index2ptr(edges[1], size)
        arguments = (torch.sparse_csr_tensor(starts, edges[0].contiguous(), values, (size, size)),)
    else:
        arguments = (edges, values) if task.model == "GCN" else (edges,)
    return Stack(layers, lambda layer, x: layer(x, *arguments))


def _dgl(task: Task) -> nn.Module:
    import dgl

    dgl.utils.set_num_threads(torch.get_num_threads())
    graph = dgl.graph(tuple(_peers_edges(task).int()), num_nodes=len(task.features))
    graph.create_formats_()
    layers = []
    for (wide, narrow), parameters in zip(itertools.pairwise(task.widths), task.parameters, strict=True):
        if task.model == "GAT":
            _, heads, width = parameters["att_src"].shape
            layer = dgl.nn.GATConv(wide, width, heads, allow_zero_in_degree=True)
        elif task.model == "GCN":
            layer = dgl.nn.GraphConv(wide, narrow, allow_zero_in_degree=True)
        else:
            layer = dgl.nn.SAGEConv(wide, narrow, "mean")
        state = {name: parameters[_DGL_NAMES.get(name, name)] for name in layer.state_dict()}
        layer.load_state_dict({name: x.T if name == "weight" else x for name, x in state.items()})
        layers.append(layer)
    return Stack(layers, lambda layer, x: layer(graph, x).flatten(1))


def _peers_edges(task: Task) -> Tensor:
    """Sorted by destination, and with the self loops that the model adds."""
    edges = task.edge_index
    if task.model != "GraphSAGE":
        loops = torch.arange(len(task.features), device=edges.device).expand(2, -1)
        edges = torch.cat([edges[:, edges[0] != edges[1]], loops], 1)
    return edges[:, (edges[1] * len(task.features) + edges[0]).argsort()]


LIBRARIES: dict[str, Callable[[Task], nn.Module]] = {
    "vicinal": lambda task: _vicinal(task, fused=False),
    "vicinal-fused": lambda task: _vicinal(task, fused=True),
    "pyg": lambda task: _pyg(task, sparse=False),
    "pyg-sparse": lambda task: _pyg(task, sparse=True),
    "dgl": _dgl,
}


def measure(library: str, task: Task) -> tuple[Tensor, float]:
    """The logits of the first step, and the time of the best step after it."""
    device = task.features.device
    model = LIBRARIES[library](task).to(device)
    optimizer = torch.optim.Adam(model.parameters())

    def step() -> Tensor:
        optimizer.zero_grad()
        logits = model(task.features)
        F.cross_entropy(logits, task.labels).backward()
        optimizer.step()
        return logits.detach()

    first = step().cpu()
    return first, min(best_time(step, task.seconds / _LEAST_STEPS, device.type) for _ in range(_LEAST_STEPS))


if __name__ == "__main__":
    library, device, folder = sys.argv[1:]
    fields = torch.load(Path(folder, "task.pt"), map_location=device, weights_only=True)
    torch.save(measure(library, Task(**fields)), Path(folder, f"{library}.pt"))
