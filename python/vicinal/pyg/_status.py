"""What an accelerated layer remembers between calls, and what is known of the call that is running."""

import enum
import warnings
import weakref
from collections import deque
from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch_geometric.nn import MessagePassing

from vicinal._core import CompileError

# Enough for a layer that alternates between graphs for training, validation and test.
_CALLS_REMEMBERED = 4


class Record(NamedTuple):
    compiled: bool
    #: Why not, if the layer is not compiled.
    reason: str | None = None


class Reach(enum.Enum):
    """How much of a call is deferred."""

    PASSING = enum.auto()
    #: Also the work on large features before and after, which spares PyTorch writing them to fresh memory.
    FORWARD = enum.auto()


class Untranslatable(BaseException):
    """Ends the attempt to compile a call. It passes through the layer's own `except Exception`."""


class MustStore(BaseException):
    """Ends an attempt in which the layer gives out, for its gradient, a value that a kernel has absorbed."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal


@dataclass
class Plan:
    """What has been learnt of one form of call."""

    reach: Reach
    #: Why it cannot be compiled, if so.
    refusal: str | None = None
    is_new: bool = True
    has_buffers: bool = False
    #: The deferred tensors that are computed at once, by the order in which they are made.
    stored: set[int] = field(default_factory=set)


class Status:
    def __init__(self, name: str, is_strict: bool) -> None:
        self.name = name
        self.is_strict = is_strict
        self.record = Record(False, "it has not passed any messages yet")
        self.plans: dict[Hashable, Plan] = {}
        #: What the latest calls derived from their edges. Nothing else keeps that alive.
        self.reused: deque[list[object]] = deque(maxlen=_CALLS_REMEMBERED)
        self._has_warned = False

    def refuse(self, layer: torch.nn.Module, reason: str) -> None:
        self.record = Record(False, reason)
        message = (
            f"{type(layer).__name__}{f' `{self.name}`' if self.name else ''} cannot be compiled: {reason}"
        )
        if self.is_strict:
            raise CompileError(message)
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{message}. It runs in PyG.", stacklevel=2)


class Attempt:
    """One compiled call of one layer."""

    def __init__(self, layer: MessagePassing, plan: Plan) -> None:
        self.layer = layer
        self.plan = plan
        self.reach = plan.reach
        self.was_checkpointed = plan.is_new and is_checkpointed()
        #: The ids of tensors that PyG would keep for backward too.
        self.kept_anyway: set[int] = set()
        self.is_grad_enabled = torch.is_grad_enabled()
        #: Whether this is within `propagate` or `edge_updater`, where rows of edges must stay deferred.
        self.is_passing = False
        self.has_run_kernel = False
        self.reused: list[object] = []
        self.deferred: list[weakref.ref[Any]] = []


def is_checkpointed() -> bool:
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)
