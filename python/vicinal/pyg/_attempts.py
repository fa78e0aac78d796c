"""Tries a layer's call compiled, and where that fails part of the way, takes it back and runs it in PyG."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import disable_saved_tensors_hooks, saved_tensors_hooks
from torch.nn.parameter import Parameter, is_lazy
from torch.utils._pytree import tree_leaves, tree_map_only
from torch_geometric.nn import MessagePassing

from vicinal.pyg._deferred import real, settle
from vicinal.pyg._edges import defer_loose
from vicinal.pyg._reuse import released
from vicinal.pyg._status import Attempt, Reach, Record, Status, Untranslatable, attempt
from vicinal.pyg._views import Args, Keywords

# Smaller results come from memory that the allocator has kept, and deferring them costs more than it saves.
_LARGE_BYTES = 1 << 23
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
        form = self._layer.training, *map(_form_of, self._arguments)
        reason = _obstacle(self._layer)
        failures: dict[Hashable, str] = {}
        for reach in (
            []
            if reason
            else [Reach.FORWARD, Reach.PASSING]
            if any(map(_is_large, self._arguments))
            else [Reach.PASSING]
        ):
            key = form, reach
            if reason := status.refusals.get(key):
                continue
            undo = _Undo(self._layer, self._arguments, is_new=key not in status.refusals)
            try:
                if key not in status.refusals and _is_checkpointed():
                    # A checkpoint counts what is saved, and must not count an attempt that fails.
                    with saved_tensors_hooks(Tensor.detach, Tensor.detach):
                        self._compiled(reach)
                    undo.restore()
                result = self._compiled(reach)
                status.refusals |= {key: None, **failures}
                return result
            except Untranslatable as failure:
                reason = failures[key] = str(failure)
            undo.restore()
        # If the call is at fault, PyG now raises its own error, and the layer is not to blame.
        result = _within(None, lambda: self._forward(*self._args, **self._kwargs))
        status.refusals |= failures
        status.refuse(self._layer, reason or "")
        return result

    def _compiled(self, reach: Reach) -> Any:
        running = Attempt(self._layer, reach)

        def forward() -> Any:
            if reach is Reach.PASSING:
                return self._forward(*self._args, **self._kwargs)
            return self._forward(
                *_deferred(self._args), **{name: _deferred(x) for name, x in self._kwargs.items()}
            )

        def settled() -> Any:
            result = real(forward())
            settle(running)
            return result

        result = _within(running, settled)
        self._status.reused.append(running.reused)
        if running.has_run_kernel:
            self._status.record = _COMPILED
        return tree_map_only(Tensor, released, result) if isinstance(result, tuple) else result


def _is_large(x: Any) -> bool:
    """In inference mode nothing would show a change to a tensor whose rows are deferred."""
    is_matrix = (
        type(x) in (Tensor, Parameter)
        and x.layout == torch.strided
        and x.dim() == 2
        and x.is_floating_point()
    )
    return (
        is_matrix
        and x.nbytes >= _LARGE_BYTES
        and len(x) > 1
        and x.is_cpu
        and not torch.is_inference_mode_enabled()
    )


def _deferred(x: Any) -> Any:
    return tuple(map(_deferred, x)) if type(x) is tuple else defer_loose(x) if _is_large(x) else x


def _obstacle(layer: MessagePassing) -> str | None:
    attributes = vars(layer)
    if layer.explain:
        return "it is being explained"
    if any(attributes[hooks] for hooks in _HOOKS):
        return "it has hooks on its message passing"
    return "it has decomposed_layers" if layer.decomposed_layers > 1 else None


def _form_of(x: Any) -> object:
    return (x.layout, x.dtype, x.dim()) if isinstance(x, Tensor) else type(x)


def _within(running: Attempt | None, call: Callable[[], Any]) -> Any:
    token = attempt.set(running)
    try:
        return call()
    finally:
        attempt.reset(token)


def _is_checkpointed() -> bool:
    try:
        with disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


class _Undo:
    """The layer's buffers and the random generators, which are kept only for a new form of call."""

    def __init__(self, layer: MessagePassing, arguments: Sequence[Any], is_new: bool) -> None:
        self._name = type(layer).__name__
        tensors = [x for x in (tree_leaves(arguments) if is_new else arguments) if isinstance(x, Tensor)]
        self._versions = [(x, x._version) for x in tensors if not x.is_inference()]
        self._buffers = [(x, x.clone()) for x in layer.buffers() if not is_lazy(x)] if is_new else []
        self._cpu = torch.get_rng_state() if is_new else None
        self._gpus = {x.device: torch.cuda.get_rng_state(x.device) for x in tensors if is_new and x.is_cuda}

    def restore(self) -> None:
        if any(x._version != version for x, version in self._versions):
            raise RuntimeError(
                f"{self._name} has to run again in PyG, but has already changed an argument in place; "
                "let it change a copy, or do not accelerate this layer"
            )
        for buffer, kept in self._buffers:
            buffer.data.copy_(kept)
        if self._cpu is not None:
            torch.set_rng_state(self._cpu)
        for device, state in self._gpus.items():
            torch.cuda.set_rng_state(state, device)
