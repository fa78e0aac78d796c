"""Tries a layer's call compiled, and where that fails part of the way, takes it back and runs it in PyG."""

import contextlib
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.graph import saved_tensors_hooks
from torch.nn.parameter import Parameter
from torch.utils._pytree import tree_map_only
from torch_geometric.nn import MessagePassing

from vicinal._host import has_hooks
from vicinal.pyg._deferred import real, settle
from vicinal.pyg._edges import defer_loose
from vicinal.pyg._reuse import released
from vicinal.pyg._status import (
    Attempt,
    MustStore,
    Plan,
    Reach,
    Record,
    Status,
    Untranslatable,
    attempt,
    is_checkpointed,
)
from vicinal.pyg._undo import Copies, Undo
from vicinal.pyg._views import Args, Keywords

# Smaller results come from memory that the allocator has kept, and deferring them costs more than it saves.
_LARGE_BYTES = 1 << 23
_MOST_STORED = 8
_COMPILED = Record(True)
_HOOKS = [
    f"_{step}_forward_{kind}"
    for step in ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
    for kind in ("pre_hooks", "hooks")
]


class Call:
    def __init__(
        self, layer: MessagePassing, status: Status, forward: Callable[..., Any], args: Args, kwargs: Keywords
    ) -> None:
        self._layer = layer
        self._status = status
        self._forward = forward
        self._args = args
        self._kwargs = kwargs
        self._arguments = [
            x for each in (*args, *kwargs.values()) for x in (each if type(each) is tuple else [each])
        ]

    def run(self) -> Any:
        status = self._status
        form = self._layer.training, torch.is_grad_enabled(), *map(_form_of, self._arguments)
        reason = _obstacle(self._layer)
        refused: dict[Hashable, Plan] = {}
        for reach in () if reason else self._reaches():
            plan = status.plans.get((form, reach)) or Plan(reach)
            if not plan.refusal:
                try:
                    result = self._follow(plan)
                    status.plans |= {(form, reach): plan, **refused}
                    return result
                except Untranslatable as failure:
                    plan = refused[form, reach] = Plan(reach, refusal=str(failure))
            reason = plan.refusal
        # If the call is at fault, PyG now raises its own error, and the layer is not to blame.
        result = _within(None, lambda: self._forward(*self._args, **self._kwargs))
        status.plans |= refused
        status.refuse(self._layer, reason or "")
        return result

    def _reaches(self) -> tuple[Reach, ...]:
        if any(map(_is_large, self._arguments)) and not any(
            has_hooks(part) for part in self._layer.modules() if part is not self._layer
        ):
            return Reach.FORWARD, Reach.PASSING
        return (Reach.PASSING,)

    def _follow(self, plan: Plan) -> Any:
        if plan.is_new:
            plan.has_buffers = next(self._layer.buffers(), None) is not None
        undo = Undo(self._layer, self._arguments, plan.is_new, plan.has_buffers)
        # A checkpoint counts what is saved, and must not count an attempt that fails.
        is_rehearsal = plan.is_new and is_checkpointed()
        refusal = None
        while not refusal and len(plan.stored) <= _MOST_STORED:
            running, copies = Attempt(self._layer, plan), Copies() if plan.is_new else None
            try:
                if is_rehearsal:
                    with saved_tensors_hooks(Tensor.detach, Tensor.detach):
                        self._compiled(running, copies)
                    is_rehearsal = False
                else:
                    result = self._compiled(running, copies)
                    if copies:
                        copies.write_back()
                    plan.is_new = False
                    return result
            except MustStore as needed:
                plan.stored.add(needed.ordinal)
            except (Untranslatable, Exception) as failure:
                # Later errors are the call's own, or a checkpoint's way to stop recomputing.
                if isinstance(failure, Exception) and not plan.is_new:
                    raise
                refusal = str(failure).strip().partition("\n")[0] or type(failure).__name__
            with contextlib.suppress(Untranslatable):
                settle(running, is_exposed=False)  # whatever the layer has put away meanwhile
            undo.restore()
        raise Untranslatable(refusal or "it keeps many of the values that lead to its result")

    def _compiled(self, running: Attempt, copies: Copies | None) -> Any:
        def given(x: Any) -> Any:
            x = copies.of(x) if copies else x
            return _deferred(x) if running.reach is Reach.FORWARD else x

        def settled() -> Any:
            result = self._forward(*given(self._args), **{name: given(x) for name, x in self._kwargs.items()})
            result = real(result, is_exposed=True)
            settle(running, is_exposed=True)
            return result

        result = _within(running, settled)
        self._status.reused.append(running.reused)
        if running.has_run_kernel:
            self._status.record = _COMPILED
        return released(result) if type(result) is Tensor else tree_map_only(Tensor, released, result)


def _is_large(x: Any) -> bool:
    """In inference mode nothing would show a change to a tensor whose rows are deferred."""
    if type(x) not in (Tensor, Parameter) or x.layout != torch.strided or x.nbytes < _LARGE_BYTES:
        return False
    is_matrix = x.dim() == 2 and len(x) > 1 and x.is_floating_point()
    return is_matrix and x.is_cpu and not torch.is_inference_mode_enabled()


def _deferred(x: Any) -> Any:
    return tuple(map(_deferred, x)) if type(x) is tuple else defer_loose(x) if _is_large(x) else x


def _obstacle(layer: MessagePassing) -> str | None:
    if layer.explain:
        return "it is being explained"
    if any(map(vars(layer).get, _HOOKS)):
        return "it has hooks on its message passing"
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "it is called under torch.func or in forward mode"
    return "it has decomposed_layers" if layer.decomposed_layers > 1 else None


def _form_of(x: Any) -> object:
    return (x.layout, x.dtype, x.dim()) if isinstance(x, Tensor) else type(x)


def _within(running: Attempt | None, call: Callable[[], Any]) -> Any:
    token = attempt.set(running)
    try:
        return call()
    finally:
        attempt.reset(token)
