"""Compares two computations of the same function, in values and in derivatives."""

import torch


def assert_same_derivatives(outputs, references, inputs, second_order):
    inputs = [each for each in inputs if each.requires_grad]
    found, expected = (_derivatives(each, inputs, second_order) for each in (outputs, references))
    for (name, result), (_, reference) in zip(found, expected, strict=True):
        scale = (
            max(1.0, reference.abs().max().item())
            if reference.is_floating_point() and reference.numel()
            else 1.0
        )
        torch.testing.assert_close(result, reference, rtol=0, atol=1e-10 * scale, msg=f"{name}: {{}}".format)


def _derivatives(outputs, inputs, second_order):
    generator = torch.Generator().manual_seed(0)
    found = {"result": outputs, "gradient": _pull_back(outputs, inputs, generator, create_graph=False)}
    if second_order:
        first = found["differentiable gradient"] = _pull_back(outputs, inputs, generator, create_graph=True)
        found["second derivative"] = _pull_back(first, inputs, generator, create_graph=False)
    return [(f"{kind} {index}", each) for kind, values in found.items() for index, each in enumerate(values)]


def _pull_back(outputs, inputs, generator, create_graph):
    """The gradients of a random linear function of the outputs."""
    if not inputs:
        return []
    floats = [output for output in outputs if output.is_floating_point()]
    weights = [torch.randn(output.shape, dtype=output.dtype, generator=generator) for output in floats]
    total = sum((output * weight).sum() for output, weight in zip(floats, weights)) + 0 * inputs[0].sum()
    return torch.autograd.grad(
        total, inputs, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )
