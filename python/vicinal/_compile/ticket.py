"""A graph in the form of tensors, which are all that an operation in a compiled graph can take."""

import array
import itertools
import weakref

import torch

from vicinal import _core
from vicinal._cuda.graph import DeviceGraph

type Handle = _core.Graph | DeviceGraph


class _Memory(array.array):  # type: ignore[type-arg]
    """What a ticket's number is stored in. So a backward pass that saves the number keeps the edges alive."""

    handle: Handle


_numbers = itertools.count()
_memories: weakref.WeakValueDictionary[int, _Memory] = weakref.WeakValueDictionary()


class Ticket:
    """`number` names the edges. `counts` is empty, with lengths that `torch.compile` makes symbolic."""

    __slots__ = ("counts", "number")

    def __init__(self, handle: Handle, num_dst: int, num_src: int, num_edges: int) -> None:
        memory = _Memory("q", [next(_numbers)])
        memory.handle = handle
        _memories[memory[0]] = memory
        # A graph that is made for inference may be trained on later.
        with torch.inference_mode(False):
            self.number = torch.frombuffer(memory, dtype=torch.int64)
            self.counts = torch.empty_strided(
                (0, num_dst, num_src, num_edges), (0, 0, 0, 0), dtype=torch.bool, device="cpu"
            )


def redeem(number: torch.Tensor) -> Handle:
    memory = _memories.get(int(number))
    if memory is None:
        raise RuntimeError(
            "the vc.Graph of this compiled call is gone; where hooks copy the tensors that are saved for "
            "backward, keep the graph until then"
        )
    return memory.handle
