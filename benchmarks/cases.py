"""Makes the tensors on which every peer runs a workload."""

import math

import torch
from torch import nn

from benchmarks.graphs import Dataset
from benchmarks.layers import LAYERS, Layer, Operands
from benchmarks.records import Case, Operand, Sizes
from benchmarks.workloads import KERNELS, Input, Workload


def make_case(
    name: str, dataset: Dataset, width: int, heads: int, dtype: torch.dtype = torch.float32
) -> Case:
    sizes = Sizes(width, math.gcd(width, heads), dataset.num_types)
    generator = torch.Generator().manual_seed(0)
    if name in LAYERS:
        tensors = _layer_tensors(LAYERS[name], dataset, sizes, generator)
    else:
        tensors = _workload_tensors(KERNELS[name], dataset, sizes, dtype, generator)
    return Case(name, dataset.graph.edge_index, dataset.graph.num_dst, sizes, *tensors)


_Tensors = tuple[list[Operand], list[Operand], list[torch.Tensor]]  # inputs, upstream and parameters


def _workload_tensors(
    workload: Workload, dataset: Dataset, sizes: Sizes, dtype: torch.dtype, generator: torch.Generator
) -> _Tensors:
    graph = dataset.graph
    inputs = workload.make_inputs(
        graph.num_dst, graph.num_edges, sizes.heads, sizes.width // sizes.heads, torch.float32, generator
    )
    # On the meta device the reference gives the output's shape without computing anything.
    output = workload.reference(
        graph.edge_index.to("meta"), graph.num_dst, *(tensor.to("meta") for tensor in inputs)
    )
    return (
        [
            Operand(tensor.detach().to(dtype).requires_grad_(), kind is Input.EDGE_SCALARS)
            for tensor, kind in zip(inputs, workload.inputs)
        ],
        [Operand(torch.randn(output.shape, generator=generator).to(dtype), workload.returns_edges)],
        [],
    )


def _layer_tensors(layer: Layer, dataset: Dataset, sizes: Sizes, generator: torch.Generator) -> _Tensors:
    operands = Operands(dataset, sizes, generator)
    with torch.random.fork_rng():
        torch.manual_seed(1)
        built = layer.build(sizes)
    return (
        [make(operands) for make in layer.inputs],
        [make(operands) for make in layer.outputs],
        [parameter.detach() for parameter in built.parameters()] if isinstance(built, nn.Module) else [],
    )
