"""Compares a layer of `vc.nn` with PyG's of the same name, in float64."""

import copy

import torch
import torch_geometric
from torch.utils._pytree import tree_leaves, tree_map

import vicinal as vc


def edges(num_src=11, num_dst=None, count=40, seed=0):
    """An unsorted edge_index with a duplicate edge, loops at 1 (twice) and 2, and an isolated last vertex."""
    generator = torch.Generator().manual_seed(seed)
    sizes = num_src, num_src if num_dst is None else num_dst
    drawn = torch.stack([torch.randint(size - 1, (count - 4,), generator=generator) for size in sizes])
    return torch.cat([torch.tensor([[1, 2], [1, 2]]), drawn, drawn[:, :1], torch.tensor([[1], [1]])], 1)


def rows(*shape):
    """Random features. `compare` asks for their gradients."""
    return torch.randn(*shape, dtype=torch.float64)


def build(name, *args, **kwargs):
    """Our layer and PyG's from the same arguments, with the same parameters, none of which is zero."""
    torch.manual_seed(0)
    theirs = getattr(torch_geometric.nn, name)(*copy.deepcopy(args), **copy.deepcopy(kwargs)).double()
    ours = getattr(vc.nn, name)(*copy.deepcopy(args), **copy.deepcopy(kwargs)).double()
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    ours.load_state_dict(theirs.state_dict(), strict=True)
    return ours, theirs


def compare(layers, *args, **kwargs):
    """Calls both `layers` alike, and compares the outputs and the gradients of all inputs and parameters.

    The second gets a `vc.Graph` as its edge_index.
    """
    ours, theirs = layers
    plain = tree_map(lambda x: x.edge_index if isinstance(x, vc.Graph) else x, (args, kwargs))
    torch.testing.assert_close(
        _results(ours, (args, kwargs)), _results(theirs, plain), rtol=1e-7, atol=1e-9, check_device=False
    )


def _results(layer, arguments):
    args, kwargs = tree_map(lambda x: x.detach().clone().requires_grad_() if _is_float(x) else x, arguments)
    outputs = tree_leaves(layer(*args, **kwargs))
    generator = torch.Generator().manual_seed(1)
    loss = sum(
        (y * torch.randn(y.shape, generator=generator).to(y.device)).sum() for y in outputs if _is_float(y)
    )
    inputs = {f"input {i}": x for i, x in enumerate(filter(_is_float, tree_leaves((args, kwargs))))}
    inputs |= {name: p for name, p in layer.named_parameters() if p.requires_grad}
    gradients = torch.autograd.grad(loss, list(inputs.values()), materialize_grads=True)
    return {"outputs": outputs, "gradients": dict(zip(inputs, gradients))}


def _is_float(x):
    return torch.is_tensor(x) and x.is_floating_point()
