"""Edges grouped by one endpoint or by a key, made on the device by PyTorch's own sort."""

from typing import NamedTuple

import torch
from torch import Tensor

from vicinal import _core


class Cut(NamedTuple):
    """Where a chunk of a traversal begins: at which point, position of an edge, and row of `shares`."""

    point: int
    position: int
    share: int


class Adjacency(NamedTuple):
    """The tensors hold int32, and all but `offsets` have one row of padding, which kernels may read."""

    offsets: Tensor
    neighbors: Tensor
    edge_ids: Tensor
    #: A row (point, member, members) for each piece of each hub's edges. Spare rows name no point.
    shares: Tensor
    #: The first is at zero and the last at the end.
    cuts: list[Cut]


def group_by_endpoint(endpoints: Tensor, others: Tensor, vertices: int) -> Adjacency:
    """Waits for the device once, to learn how many hubs there are and where chunks can begin."""
    ordered, edge_ids = endpoints.sort(stable=True)
    offsets, shares_before = _offsets(ordered, vertices)
    targets = torch.arange(0, len(endpoints), _core.CUDA_CHUNK_ROWS, dtype=torch.int32, device=offsets.device)
    ends = torch.cat(
        [offsets.new_zeros(1), torch.searchsorted(offsets, targets), offsets.new_full([1], vertices)]
    )
    points = torch.unique(ends)
    cuts = [Cut(*cut) for cut in torch.stack([points, offsets[points], shares_before[points]], 1).tolist()]
    shares = _shares(shares_before, cuts[-1].share)
    return Adjacency(offsets, _padded(others[edge_ids]), _padded(edge_ids), shares, cuts)


def group_by_key(keys: Tensor, rows: int) -> Adjacency:
    """Keys change from call to call, so this never waits. Each edge's neighbour is its clamped key."""
    ordered, edge_ids = keys.clamp(0, rows - 1).int().sort(stable=True)
    offsets, shares_before = _offsets(ordered, rows)
    most_shares = 2 * len(keys) // (_core.CUDA_HUB_DEGREE + 1)
    cuts = [Cut(0, 0, 0), Cut(rows, len(keys), most_shares)]
    return Adjacency(offsets, _padded(ordered), _padded(edge_ids), _shares(shares_before, most_shares), cuts)


def _offsets(ordered: Tensor, points: int) -> tuple[Tensor, Tensor]:
    """For each point and one more, how many edges and how many shares come before it."""
    ids = torch.arange(points + 1, dtype=torch.int32, device=ordered.device)
    offsets = torch.searchsorted(ordered, ids, out_int32=True)
    degrees = offsets.diff(prepend=offsets[:1])
    # Every member may merge the states of all, so a square root keeps that within the cost of the edges.
    members = torch.minimum(-(-degrees // _core.CUDA_HUB_DEGREE), degrees.float().sqrt().int())
    return offsets, torch.where(degrees > _core.CUDA_HUB_DEGREE, members, 0).cumsum(0, dtype=torch.int32)


def _shares(shares_before: Tensor, count: int) -> Tensor:
    share = torch.arange(count + 1, dtype=torch.int32, device=shares_before.device)
    points = torch.searchsorted(shares_before, share, right=True, out_int32=True) - 1
    first = shares_before[points]
    members = shares_before[(points + 1).clamp(max=len(shares_before) - 1)] - first
    return torch.stack([points, share - first, members], 1)


def _padded(indices: Tensor) -> Tensor:
    return torch.nn.functional.pad(indices.int(), (0, 1))
