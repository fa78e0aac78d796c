"""Kernels on GPU tensors are interpreted on the CPU.

A rehearsal may use an index outside its table, which on a GPU would leave the process unable to use CUDA.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only


class OnTheCpu(TorchFunctionMode):
    """Gives every operation copies of its GPU operands. Each is made once, and passes gradients back."""

    def __init__(self) -> None:
        super().__init__()
        # With the original, so that no `id` is reused.
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        args, kwargs = tree_map_only(Tensor, self._copy, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _copy(self, tensor: Tensor) -> Tensor:
        if not tensor.is_cuda:
            return tensor
        if id(tensor) not in self._copies:
            self._copies[id(tensor)] = tensor, tensor.cpu()
        return self._copies[id(tensor)][1]
