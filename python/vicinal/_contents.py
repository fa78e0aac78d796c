"""Recognises a tensor of edges by its contents, so that graphs made from it are reused and never stale.

Neither a tensor's identity nor its version shows a write through NumPy, so each is compared with a copy.
"""

from collections.abc import Hashable
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from vicinal.graph import Graph

_SAMPLES = 16


class Contents:
    """A tensor that only Vicinal and the running layer can reach. It is found while someone holds it."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self._version = tensor._version
        self._graphs: dict[tuple[int, int | None, int | None], Graph] = {}
        by_identity[id(tensor)] = self

    @property
    def is_intact(self) -> bool:
        return self.tensor._version == self._version

    def graph(self, destination_row: int, num_src: int | None, num_dst: int | None) -> Graph:
        """As an `edge_index`. A side whose size is not given has as many vertices as its ids need."""
        key = destination_row, num_src, num_dst
        if key not in self._graphs:
            edges = self.tensor if destination_row == 1 else self.tensor.flip(0)
            src, dst = (int(ids.max()) + 1 if size is None else size for ids, size in zip(edges, key[1:]))
            self._graphs[key] = Graph(edges, src if src == dst else (src, dst))
        return self._graphs[key]


by_identity: WeakValueDictionary[int, Contents] = WeakValueDictionary()
_by_sample: WeakValueDictionary[Hashable, Contents] = WeakValueDictionary()


def find_contents(tensor: Tensor) -> Contents:
    """The same object for equal tensors of one or two axes."""
    found = by_identity.get(id(tensor))
    if not (found and found.is_intact):
        sample = tensor[..., :: tensor.shape[-1] // _SAMPLES + 1].flatten().tolist()
        if tensor.dtype == torch.bool:  # the samples of most masks are alike
            sample.append(int(tensor.count_nonzero()))
        key = tensor.shape, tensor.dtype, tensor.device, *sample
        found = _by_sample.get(key)
        if not (found and found.is_intact and torch.equal(found.tensor, tensor)):
            with torch.inference_mode(False):
                found = _by_sample[key] = Contents(tensor.detach().clone())
    return found
