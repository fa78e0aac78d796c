"""Tensors that a layer's code handles as usual, but that are not computed until something needs them.

PyG's `propagate` is given such an `edge_index`, and what the layer then does with it only builds nodes.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from vicinal.pyg._kernels import compute
from vicinal.pyg._nodes import Node, Points, Unsupported
from vicinal.pyg._status import Attempt, MustStore, Reach, Untranslatable, attempt, is_checkpointed

type Rule = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

#: How each of PyTorch's functions is deferred. A rule takes the function and its arguments.
RULES: dict[Any, Rule] = {}

_DESCRIBES = {
    *(
        getattr(Tensor, name).__get__
        for name in ("device", "ndim", "requires_grad", "is_cuda", "is_cpu", "is_sparse")
    ),
    *(Tensor.ndimension, Tensor.numel, Tensor.nelement, Tensor.__len__, Tensor.__hash__),
    *(Tensor.is_floating_point, Tensor.is_complex, torch.numel, torch.is_floating_point, torch.is_complex),
}


_WRITES = {"__setitem__", "__iand__", "__ior__", "__ixor__", "__ilshift__", "__irshift__"}
_ASKS_FOR_GRADIENTS = {
    Tensor.register_hook,
    Tensor.retain_grad,
    Tensor.backward,
    torch.autograd.grad,
    torch.autograd.backward,
}


class State:
    """What a deferred tensor stands for: a `value`, a `node` whose points lie along `axis`, or both.

    It may also be a tensor of `fill`s, or the `edge_index` of some `edges`.
    """

    __slots__ = ("__weakref__", "aliases", "axis", "edges", "fill", "is_absorbed", "node", "ordinal", "value")

    def __init__(self, node: Node | None = None, axis: int = 0, value: Tensor | None = None) -> None:
        self.node = node
        self.axis = axis
        self.value = value
        self.ordinal = 0
        #: Whether later values were recorded before it was computed, so that their gradients bypass it.
        self.is_absorbed = False
        self.fill: int | None = None
        self.edges: Points | None = None
        #: Those that would share memory with it, itself included.
        self.aliases: list[weakref.ref[State]] = []


class Deferred(Tensor):
    state: State
    # These are asked for so often that they bypass `__torch_function__`, as attributes of the instance.
    layout = torch.strided
    shape = torch.Size()
    dtype = torch.float32

    def dim(self) -> int:
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _DESCRIBES:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        running = attempt.get()
        if running:
            _check_autograd(running)
        if running and (running.is_passing or running.reach is Reach.FORWARD):
            try:
                if not args:
                    raise Unsupported("with keywords alone")
                return RULES.get(func, _refuse)(func, args, kwargs)
            except Unsupported as error:
                if running.is_passing and any(
                    map(is_stored_by_edge, deferred_in([args, [*kwargs.values()]]))
                ):
                    name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
                    raise Untranslatable(f"it uses `{name}` on rows of edges {error}".strip()) from None
        return _run_for_real(func, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        raise Untranslatable(f"it reaches `{func}` without going through Python")


def _refuse(*_: Any) -> None:
    raise Unsupported("")


def _check_autograd(running: Attempt) -> None:
    if not running.is_grad_enabled and torch.is_grad_enabled():
        raise Untranslatable("it turns gradients on for itself")
    # Only a custom autograd function turns this off, and its gradient would reach no real tensor.
    if running.is_grad_enabled and not torch._C._is_fwd_grad_enabled():
        raise Untranslatable("it passes rows of edges to a custom autograd function")
    if running.plan.is_new and not running.was_checkpointed and is_checkpointed():
        raise Untranslatable("it has a checkpoint within `forward`; put that around the layer")


def _run_for_real(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = func.__name__
    if args and (
        name in _WRITES or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
    ):
        require_unshared(args[0])
    is_exposed = func in _ASKS_FOR_GRADIENTS
    result = func(*real(args, is_exposed), **{key: real(x, is_exposed) for key, x in kwargs.items()})
    if args and isinstance(result, Tensor) and result._is_view() and _has_deferred_views(args[0]):
        raise Untranslatable(f"it takes a view by `{name}` of rows that have other views")
    return result


def _has_deferred_views(x: Any) -> bool:
    states = [alias() for alias in x.state.aliases] if isinstance(x, Deferred) else []
    return any(state and state is not x.state and state.value is None for state in states)


def defer(
    state: State, shape: Sequence[int], dtype: torch.dtype, device: torch.device, needs_grad: bool
) -> Deferred:
    tensor: Deferred = Tensor._make_wrapper_subclass(
        Deferred, shape, dtype=dtype, device=device, requires_grad=needs_grad and dtype.is_floating_point
    )
    tensor.state, tensor.shape, tensor.dtype = state, torch.Size(shape), dtype
    if running := attempt.get():
        state.ordinal = len(running.deferred)
        running.deferred.append(weakref.ref(tensor))
    return tensor


def defer_node(node: Node, axis: int, value: Tensor | None = None) -> Deferred:
    running = attempt.get()
    if node.needs_grad and running and running.is_grad_enabled and not torch.is_grad_enabled():
        node = Node(node.points, "{0}.detach()", (node,), (node.shape, node.dtype))
        node.needs_grad = False
    shape = *node.shape[:axis], node.points.count, *node.shape[axis:]
    needs_grad = node.needs_grad and torch.is_grad_enabled()
    tensor = defer(State(node, axis, value), shape, node.dtype, node.points.device, needs_grad)
    if running and tensor.state.ordinal in running.plan.stored:
        real(tensor)
    return tensor


def share_memory(view: Deferred, base: Deferred) -> Deferred:
    aliases = view.state.aliases = base.state.aliases
    aliases += [weakref.ref(view.state)] if aliases else [weakref.ref(base.state), weakref.ref(view.state)]
    return view


def require_unshared(x: Any) -> None:
    """A write to an argument could not be undone, and one to a deferred view would not show in its base."""
    if not isinstance(x, Deferred):
        return
    state = x.state
    if state.node is not None and state.value is not None:
        raise Untranslatable("it changes one of its arguments in place")
    if sum(alias() is not None for alias in state.aliases) > 1:
        raise Untranslatable("it changes rows of edges in place while a view of them exists")


def is_stored_by_edge(x: Deferred) -> bool:
    """Whether making it real would store what compiling is meant to spare."""
    node = x.state.node
    return x.state.value is None and node is not None and node.points.are_edges and node.is_costly


def deferred_in(things: Sequence[Any]) -> Iterator[Deferred]:
    for thing in things:
        if isinstance(thing, Deferred):
            yield thing
        elif isinstance(thing, list | tuple):
            yield from deferred_in(thing)


def real(x: Any, is_exposed: bool = False) -> Any:
    """`x`, with its deferred tensors computed. Someone may ask for the gradient of one that `is_exposed`."""
    if type(x) in (list, tuple):
        return type(x)([real(item, is_exposed) for item in x])
    if not isinstance(x, Deferred):
        return x
    state = x.state
    if state.value is None and state.node is not None:
        state.is_absorbed = state.node.is_used and x.requires_grad
    if is_exposed and state.is_absorbed:
        raise MustStore(state.ordinal)
    if state.value is None:
        # From now on it may be changed in place, so only its value stands for it.
        state.value = _evaluate(x)
        state.node = state.fill = None
    return state.value


def _evaluate(x: Deferred) -> Tensor:
    state, running = x.state, attempt.get()
    if state.node is None:
        return torch.full(x.shape, state.fill or 0, dtype=x.dtype, device=x.device)
    if running and state.node.points.edges:
        running.has_run_kernel = True
    with torch.set_grad_enabled(x.requires_grad):
        rows = compute(state.node, running.kept_anyway if running else set())
        return rows.movedim(0, state.axis).contiguous() if state.axis else rows


def settle(finished: Attempt, is_exposed: bool) -> None:
    """Turns the deferred tensors that outlive a call, wherever the layer put them, into ordinary ones."""
    survivors = [x for reference in finished.deferred if (x := reference()) is not None]
    values = real(survivors, is_exposed)
    finished.deferred.clear()
    for x, value in zip(survivors, values):
        with torch._C.DisableTorchFunctionSubclass():
            torch.utils.swap_tensors(x, value.view_as(value))  # type: ignore[no-untyped-call]
