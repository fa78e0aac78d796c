"""An accelerated layer is an instance of a subclass of its own class, which is made on first need."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ClassVar, SupportsIndex, cast

import torch
from torch_geometric.nn import MessagePassing, aggr

from vicinal._formats import check_format
from vicinal._host import has_hooks
from vicinal.pyg import _attempts
from vicinal.pyg._deferred import real
from vicinal.pyg._edges import aggregate
from vicinal.pyg._nodes import Unsupported
from vicinal.pyg._passing import can_wait, pass_messages, passing
from vicinal.pyg._rebinding import rebound_methods
from vicinal.pyg._rules import define_rules
from vicinal.pyg._status import Reach, Status, Untranslatable, attempt

_PICKLE_FORMAT = 1
_PLAIN_AGGREGATIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "amax",
    aggr.MinAggregation: "amin",
}

define_rules()


class Accelerated(MessagePassing):  # type: ignore[misc]
    _original: ClassVar[type]
    _vicinal: Status

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """For `type(layer)(...)`. PyG inspects a layer's class while it is being made."""
        self.__class__ = self._original
        type(self).__init__(self, *args, **kwargs)
        convert(self, "", is_strict=False)

    def propagate(self, edge_index: Any, *args: Any, **kwargs: Any) -> Any:
        result = self._pass(super().propagate, ["message", "aggregate", "update"], edge_index, args, kwargs)
        return result if _reaches_far() else real(result)

    def edge_updater(self, edge_index: Any, *args: Any, **kwargs: Any) -> Any:
        # Left deferred, the result fuses with the `propagate` that reads it.
        result = self._pass(super().edge_updater, ["edge_update"], edge_index, args, kwargs)
        return result if can_wait(result) else real(result)

    # PyG puts these back when an explanation ends.
    _jinja_propagate = propagate

    def _pass(
        self, method: Callable[..., Any], reads: list[str], edge_index: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        running = attempt.get()
        if running is None or running.layer is not self:
            return method(edge_index, *args, **kwargs)
        return pass_messages(running, method, reads, real(edge_index), args, kwargs)

    def update(self, *args: Any, **kwargs: Any) -> Any:
        running = attempt.get()
        if running is None:
            return super().update(*args, **kwargs)
        if running.reach is Reach.PASSING:
            args, kwargs = real(args), {name: real(x) for name, x in kwargs.items()}
        with passing(running, False):
            return super().update(*args, **kwargs)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        state = dict(cast(dict[str, Any], self.__getstate__()))
        status = state.pop("_vicinal")
        return _blank, (_PICKLE_FORMAT, self._original, status.name, status.is_strict), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # PyG generates methods for a layer's class at this point.
        accelerated, self.__class__ = type(self), self._original
        self.__setstate__(state)
        self.__class__ = accelerated


def _reaches_far() -> bool:
    running = attempt.get()
    return running is not None and running.reach is Reach.FORWARD


def convert(layer: MessagePassing, name: str, is_strict: bool) -> None:
    if not isinstance(layer, Accelerated):
        original: type = type(layer)
        layer.__class__ = _accelerated(original)
    layer._vicinal = Status(name, is_strict)
    if not layer.explain and layer.decomposed_layers == 1:
        vars(layer).pop("propagate", None)  # left by an earlier explanation


def _blank(version: int, original: type, name: str, is_strict: bool) -> Any:
    """Pickles name this function."""
    check_format("layer", version, _PICKLE_FORMAT)
    layer: Any = object.__new__(_accelerated(original))
    vars(layer)["_vicinal"] = Status(name, is_strict)
    return layer


def _aggregate(
    self: Accelerated, inputs: Any, index: Any, ptr: Any = None, dim_size: int | None = None
) -> Any:
    """In place of PyG's own method. Its four plain aggregations are recorded in one step."""
    module = self.aggr_module
    how = _PLAIN_AGGREGATIONS.get(type(module))
    if how and dim_size is not None and not has_hooks(module):
        with contextlib.suppress(Unsupported):
            return aggregate(how, inputs, index, self.node_dim, dim_size)
    try:
        return MessagePassing.aggregate(self, inputs, index, ptr, dim_size)
    except Untranslatable as failure:
        raise Untranslatable(f"{failure}, in its {type(module).__name__}") from None


@functools.cache
def _accelerated(original: Any) -> type:
    def forward(self: Accelerated, *args: Any, **kwargs: Any) -> Any:
        return _attempts.Call(self, self._vicinal, super(made, self).forward, args, kwargs).run()  # type: ignore[arg-type]

    # Each copy comes just before the class that it is made from, where `super()` finds it.
    copies = [
        type(cls.__name__, (cls,), methods)
        for cls in original.__mro__
        if (methods := rebound_methods(cls)) or cls is original
    ]
    namespace = {name: vars(original).get(name) for name in ("__module__", "__doc__")} | {
        "__qualname__": original.__qualname__,
        "_original": original,
        "forward": functools.wraps(original.forward)(torch.compiler.disable(forward)),  # type: ignore[no-untyped-call]
    }
    if original.aggregate is MessagePassing.aggregate:
        namespace["aggregate"] = _aggregate
    made = type(original.__name__, (Accelerated, *copies), namespace)
    return made
