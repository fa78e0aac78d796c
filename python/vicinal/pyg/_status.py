"""What an accelerated layer remembers between calls, and what is known of the call that is running."""

import enum
import warnings
import weakref
from collections import deque
from collections.abc import Hashable
from contextvars import ContextVar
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


class Status:
    def __init__(self, name: str, is_strict: bool) -> None:
        self.name = name
        self.is_strict = is_strict
        self.record = Record(False, "it has not passed any messages yet")
        #: For each form of call that was tried, with its reach, why it cannot be compiled, or `None`.
        self.refusals: dict[Hashable, str | None] = {}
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

    def __init__(self, layer: MessagePassing, reach: Reach) -> None:
        self.layer = layer
        self.reach = reach
        self.is_grad_enabled = torch.is_grad_enabled()
        #: Whether this is within `propagate` or `edge_updater`, where rows of edges must stay deferred.
        self.is_passing = False
        self.has_run_kernel = False
        self.reused: list[object] = []
        self.deferred: list[weakref.ref[Any]] = []


attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)
