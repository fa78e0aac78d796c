"""Errors that only running a kernel can find. On a GPU nothing waits for them, so a later call raises."""

import itertools
import threading
from collections.abc import Sequence

import torch
from torch import Tensor

Fault = tuple[type[Exception], str]

_NOTE = "An earlier call met this on {}. To raise it at that call, follow the call with `vc.synchronize()`."

_codes: dict[Fault, int] = {}
_next_code = itertools.count(1)


class FaultFlag:
    """The code of the latest fault on one device, or zero, and a copy that the host reads without waiting."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        # They are changed in place by calls in any mode.
        with torch.inference_mode(False):
            # A call without a fault writes to the first word. To read the flag and write it back instead
            # could undo what another stream has just stored.
            self._words = torch.zeros(2, dtype=torch.int32, device=device)
            self._copy = torch.zeros(2, dtype=torch.int32, device="cpu").pin_memory()
        self._copied = self._copy.numpy().data
        torch.cuda.synchronize(device)

    def record(self, faults: Sequence[Fault], counts: Sequence[Tensor]) -> None:
        """Only queues work on the current stream, so a captured call sets the flag when it is replayed."""
        # The fault that comes first in the kernel is stored last.
        for fault, count in reversed(list(zip(faults, counts, strict=True))):
            code = _codes.get(fault) or _codes.setdefault(fault, next(_next_code))
            self._words.index_fill_(0, count.bool().long(), code)
        self._copy.copy_(self._words, non_blocking=True)

    def raise_if_seen(self) -> None:
        # Clearing the flag waits for the device, which a capture forbids.
        if self._copied[1] and not torch.cuda.is_current_stream_capturing():
            self.wait_and_raise()

    def wait_and_raise(self) -> None:
        torch.cuda.synchronize(self._device)
        code = self._words.tolist()[1]
        self._copy.zero_()
        if not code:
            return
        self._words.zero_()
        torch.cuda.synchronize(self._device)
        exception, message = next(fault for fault, each in list(_codes.items()) if each == code)
        raise exception(f"{message}\n{_NOTE.format(self._device)}")


_flags: dict[torch.device, FaultFlag] = {}
_lock = threading.Lock()


def flag_of(device: torch.device) -> FaultFlag:
    with _lock:
        if device not in _flags:
            _flags[device] = FaultFlag(device)
        return _flags[device]


def synchronize() -> None:
    """Waits for each GPU that has had a graph, and raises any error that a kernel has met there."""
    for flag in list(_flags.values()):
        flag.wait_and_raise()
