"""One layer's edges in a mini-batch."""

from __future__ import annotations

from typing import Any, ClassVar, SupportsIndex, cast

import torch

from vicinal import _core
from vicinal._formats import check_format
from vicinal._sending import send_by_value
from vicinal.graph import ArrayLike, Graph, GraphWithOrigins, _as_integers, _as_tensor
from vicinal.sampling._arguments import Ids

_PICKLE_FORMAT = 1


class Block(Graph):
    """A bipartite graph whose destinations are its first sources.

    In a kernel, `x[v]` therefore takes a tensor with a row for each source, or for each destination.

    Args:
        edge_index: the edges, between positions in `src_ids`.
        src_ids: each source's id in the graph that was sampled.
        num_dst: how many of the sources are destinations.
        edge_ids: each edge's id in that graph.
    """

    __slots__ = ("_origins", "_src_ids")

    dst_is_prefix: ClassVar[bool] = True

    def __init__(
        self, edge_index: ArrayLike, src_ids: ArrayLike, num_dst: SupportsIndex, edge_ids: ArrayLike
    ) -> None:
        sources = _as_tensor(_as_integers(src_ids, "src_ids"))
        edges = _as_tensor(_as_integers(edge_ids, "edge_ids"))
        super().__init__(edge_index, (sources.numel(), num_dst))
        if sources.ndim != 1 or self.num_src < self.num_dst:
            raise ValueError(
                f"src_ids must be a vector that begins with the {self.num_dst} destinations, "
                f"not of shape {list(sources.shape)}"
            )
        if edges.shape != (self.num_edges,):
            raise ValueError(
                f"edge_ids must have shape [{self.num_edges}], one per edge, not {list(edges.shape)}"
            )
        self._src_ids, self._origins = sources.to(self.device), edges.to(self.device)

    @classmethod
    def _around(cls, handle: _core.Graph, src_ids: Ids, edge_ids: Ids) -> Block:
        """From what the core has sampled."""
        block = cls._adopt(handle, is_bipartite=True)
        block._src_ids, block._origins = torch.from_numpy(src_ids), torch.from_numpy(edge_ids)
        return block

    @property
    def src_ids(self) -> torch.Tensor:
        """Each source's id in the graph that was sampled, as int64."""
        return self._src_ids

    @property
    def dst_ids(self) -> torch.Tensor:
        """The first `num_dst` of `src_ids`."""
        return self._src_ids[: self._num_dst]

    @property
    def edge_ids(self) -> torch.Tensor:
        """Each edge's id in the graph that was sampled, as int64."""
        return self._origins

    def _derive(
        self, edges: torch.Tensor, origins: torch.Tensor, return_edge_ids: bool
    ) -> Graph | GraphWithOrigins:
        block = Block(edges, self._src_ids, self._num_dst, self._origins[origins])
        return (block, origins) if return_edge_ids else block

    def to(self, device: torch.device | str | int) -> Block:
        """This block and its ids on the CPU or on a CUDA device. If it is there already, it is not copied."""
        return cast(Block, super().to(device))

    def _with_edges(self, edges: torch.Tensor) -> Block:
        return Block(edges, self._src_ids, self._num_dst, self._origins)

    def __repr__(self) -> str:
        return "Block" + super().__repr__().removeprefix("Graph")

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _PICKLE_FORMAT,
            "edge_index": self.edge_index.int(),
            "src_ids": self._src_ids,
            "num_dst": self._num_dst,
            "edge_ids": self._origins,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format("block", state["format"], _PICKLE_FORMAT)
        Block.__init__(self, state["edge_index"], state["src_ids"], state["num_dst"], state["edge_ids"])


torch.serialization.add_safe_globals([Block])
send_by_value(Block)
