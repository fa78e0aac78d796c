"""The operations `vicinal::forward` and `vicinal::backward`, which stand for kernels in a compiled graph.

Each takes the key of a `Routine`, the number on a graph's ticket, and the sizes of the domains: destinations,
sources, edges, and then each table.
"""

from typing import Any

import torch
from torch import Tensor

from vicinal._compile.routine import routines
from vicinal._compile.ticket import redeem


@torch.library.custom_op("vicinal::forward", mutates_args=())
def forward(key: str, graph: Tensor, sizes: list[int], inputs: list[Tensor]) -> list[Tensor]:
    """The function's outputs, then the values kept only for backward."""
    return routines[key].forward(redeem(graph), sizes, inputs)


@torch.library.custom_op("vicinal::backward", mutates_args=())
def backward(
    key: str,
    graph: Tensor,
    sizes: list[int],
    kept: list[Tensor],
    cotangents: list[Tensor],
    seeded: list[bool],
) -> list[Tensor]:
    """The wanted gradients, from a cotangent for each output that is `seeded`."""
    return routines[key].backward(redeem(graph), sizes, kept, cotangents, seeded)


@forward.register_fake
def _empty_results(key: str, graph: Tensor, sizes: list[int], inputs: list[Tensor]) -> list[Tensor]:
    routine = routines[key]
    return [routine.empty(each, sizes) for each in routine.result_types]


@backward.register_fake
def _empty_gradients(key: str, graph: Tensor, sizes: list[int], *_: object) -> list[Tensor]:
    routine = routines[key]
    return [routine.empty(each, sizes) for each in routine.gradient_types]


def _keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.key, graph, ctx.sizes, tensors = inputs
    routine = routines[ctx.key]
    if any(x.requires_grad and not is_wanted for x, is_wanted in zip(tensors, routine.wanted)):
        raise RuntimeError(f"{ctx.key} was traced for fewer gradients than this call needs")
    ctx.save_for_backward(graph, *routine.kept(tensors, output))
    outputs = len(routine.active)
    inactive = [y for y, is_active in zip(output, routine.active) if not is_active]
    ctx.mark_non_differentiable(*inactive, *output[outputs:])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, cotangents: list[Tensor | None]) -> tuple[Any, ...]:
    routine = routines[ctx.key]
    graph, *kept = ctx.saved_tensors
    seeded = [is_active and each is not None for each, is_active in zip(cotangents, routine.active)]
    given = [each for each, is_seeded in zip(cotangents, seeded) if is_seeded]
    found = iter(backward(ctx.key, graph, ctx.sizes, kept, given, seeded))
    return None, None, None, [next(found) if is_wanted else None for is_wanted in routine.wanted]


forward.register_autograd(_differentiate, setup_context=_keep_for_backward)
