"""How graphs travel between processes, as to and from the workers of a `DataLoader`.

PyTorch would share each tensor through a file descriptor of its own, and a fork server passes on only 256.
The receiver copies the ids anyway, so they go as arrays.
"""

from multiprocessing.reduction import ForkingPickler
from typing import Any

from torch import Tensor


def send_by_value(kind: type) -> None:
    """For a class whose state is a dict, and which takes arrays wherever that has tensors."""
    ForkingPickler.register(kind, _reduce)


def _reduce(graph: Any) -> tuple[Any, ...]:
    make, arguments, state, *_ = graph.__reduce_ex__(2)
    arrays = {
        key: value.numpy() for key, value in state.items() if isinstance(value, Tensor) and value.is_cpu
    }
    return make, arguments, state | arrays
