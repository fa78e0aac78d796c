"""A graph's edges on a GPU. It stands where `_core.Graph` does on the CPU, and the core reads it."""

import threading

import torch
from torch import Tensor

from vicinal import _core
from vicinal._cuda import faults, libraries
from vicinal._cuda.adjacency import Adjacency, group_by_endpoint, group_by_key


class DeviceGraph:
    """What it keeps is complete when it is first handed out, so calls on any stream may read it."""

    def __init__(self, edge_index: Tensor, num_src: int, num_dst: int) -> None:
        self.device = edge_index.device
        self.num_src, self.num_dst, self.num_edges = num_src, num_dst, edge_index.shape[1]
        self.gpu = libraries.open_device(self.device.index)
        self.fault_flag = faults.flag_of(self.device)
        self._endpoints: list[Tensor] = [
            row.to(torch.int32, copy=True, memory_format=torch.contiguous_format) for row in edge_index
        ]
        self._grouped: dict[_core.Side, Adjacency] = {}
        self._streams: dict[int, torch.cuda.Stream] = {}
        self._lock = threading.Lock()
        if not _in_range(edge_index, (num_src, num_dst)):
            _core.Graph(edge_index.contiguous().cpu().numpy(), num_src, num_dst, 1)  # raises, naming the edge

    def edge_index(self) -> Tensor:
        self.stream()
        return torch.stack(self._endpoints).long()

    def degrees(self, side: _core.Side, threads: int) -> Tensor:
        self.stream()
        return self.grouped_by(side).offsets.diff().long()

    def endpoints(self, side: _core.Side) -> Tensor:
        return self._endpoints[side.value]

    def grouped_by(self, side: _core.Side) -> Adjacency:
        return self._grouped.get(side) or self._group(side)

    def grouped_by_key(self, keys: Tensor, rows: int) -> Adjacency:
        return group_by_key(keys, rows)

    def stream(self) -> int:
        """PyTorch's current stream, which from now on counts as a reader of this graph."""
        stream: int = torch._C._cuda_getCurrentRawStream(self.device.index)
        if stream not in self._streams:
            with self._lock:
                self._streams[stream] = torch.cuda.current_stream(self.device)
                self._hold_for_readers()
        return stream

    def _group(self, side: _core.Side) -> Adjacency:
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "edges cannot be sorted while a CUDA graph is captured; run the same calls once before"
            )
        with self._lock:
            if side not in self._grouped:
                own, others = self._endpoints[side.value], self._endpoints[1 - side.value]
                adjacency = group_by_endpoint(own, others, (self.num_src, self.num_dst)[side.value])
                torch.cuda.current_stream(self.device).synchronize()
                self._grouped[side] = adjacency
                self._hold_for_readers()
            return self._grouped[side]

    def _hold_for_readers(self) -> None:
        """Once the graph is freed, PyTorch would reuse its memory without waiting for the other streams."""
        parts = [part for each in self._grouped.values() for part in each if isinstance(part, Tensor)]
        for tensor in [*self._endpoints, *parts]:
            for stream in self._streams.values():
                tensor.record_stream(stream)


def _in_range(edge_index: Tensor, counts: tuple[int, int]) -> bool:
    """Waits for the device."""
    if edge_index.numel() == 0:
        return True
    # PyTorch hardly computes with its wide unsigned types. Ids too large for int64 turn negative.
    ids = edge_index if edge_index.dtype.is_signed else edge_index.long()
    lowest, highest = torch.stack(ids.aminmax(dim=1)).tolist()
    return min(lowest) >= 0 and all(each < count for each, count in zip(highest, counts, strict=True))
