"""What `cached=True` keeps."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal._untraced import untraced


class Memo:
    """The last result, for as long as it is asked for with the same arguments, unchanged.

    PyG's caches keep answering for the first graph. This one starts again, and is empty once copied or saved.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._last: tuple[tuple[Any, ...], list[Any], Any] | None = None

    def get[T](self, make: Callable[[], T], *arguments: Any) -> T:
        """A result that needs gradients belongs to one backward pass, so it is not kept.

        Nor is one from an array or a tensor made in inference mode, which do not count the writes to them.
        """
        if not self._enabled or any(isinstance(x, Tensor) and x.requires_grad for x in arguments):
            return make()
        return self._recall(make, arguments)

    @untraced
    def _recall[T](self, make: Callable[[], T], arguments: tuple[Any, ...]) -> T:
        if any(isinstance(x, np.ndarray) or (isinstance(x, Tensor) and x.is_inference()) for x in arguments):
            return make()
        stamps = [_stamp(x) for x in arguments]
        last = self._last
        if last is None or last[1] != stamps:
            with torch.inference_mode(False):  # it may be trained with later
                # The arguments are held so that nothing else gets their ids.
                last = self._last = arguments, stamps, make()
        return last[2]

    def clear(self) -> None:
        self._last = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self._enabled,)


def _stamp(x: Any) -> Any:
    return (id(x), x.device, x.dtype, x._version) if isinstance(x, Tensor) else x
