"""Every pass and the code generator, against PyTorch, on programs that nobody wrote."""

import os

import pytest
import torch
from random_programs import RandomProgram

from vicinal import _core
from vicinal._program import Program

SEEDS = range(int(os.environ.get("VICINAL_RANDOM_PROGRAMS", "60")))


def pull_back(outputs, inputs, generator, create_graph):
    """The gradients of a random linear function of the outputs."""
    weights = [torch.randn(output.shape, dtype=output.dtype, generator=generator) for output in outputs]
    total = sum((output * weight).sum() for output, weight in zip(outputs, weights)) + 0 * inputs[0].sum()
    return torch.autograd.grad(
        total, inputs, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )


def derivatives(outputs, inputs, second_order):
    generator = torch.Generator().manual_seed(0)
    inputs = [x for x in inputs if x.requires_grad]
    found = [*outputs, *pull_back(outputs, inputs, generator, create_graph=False)]
    if second_order:
        first = pull_back(outputs, inputs, generator, create_graph=True)
        found += [*first, *pull_back(first, inputs, generator, create_graph=False)]
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_derivatives_match_pytorch(seed, use_vectors):
    use_vectors([16, 32, 64][seed % 3])
    made = RandomProgram(seed)
    outputs = Program(_core.Function(made.text), "random")(made.graph, made.inputs)
    second_order = seed % 4 == 0
    expected = derivatives([value.tensor for value in made.outputs], made.inputs, second_order)
    for result, reference in zip(derivatives(outputs, made.inputs, second_order), expected, strict=True):
        scale = max(1.0, reference.abs().max().item()) if reference.numel() else 1.0
        torch.testing.assert_close(result, reference, rtol=0, atol=1e-10 * scale)
