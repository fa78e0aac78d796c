"""Which graph each vertex belongs to, as the `readout` graph that pooling runs its kernels over.

Its edge i leaves vertex i. So kernels read `x[e]` where `x[e.src]` would do, and backward is then a plain
loop over the vertices, with no edges to sort by source.
"""

from collections.abc import Hashable, MutableMapping

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from vicinal import _core
from vicinal._contents import find_contents
from vicinal._untraced import untraced
from vicinal.batches import Batch, make_readout, offsets_of
from vicinal.graph import ArrayLike, Graph, _as_count

#: A `Batch`, a batch vector, or `None` for a single graph.
type Groups = Graph | ArrayLike | None

# For as long as a batch vector lives: its last contents, the size asked for, and the readout of those.
_readouts: MutableMapping[Tensor, tuple[Hashable, Graph]] = WeakIdKeyDictionary()


def readout_for(x: Tensor, batch: Groups, size: int | None = None) -> Graph:
    """For an `x` whose first axis is the vertices."""
    if batch is None:
        batch = x.new_zeros(x.shape[0], dtype=torch.int64)
        size = 1 if size is None else size
    readout = as_readout(batch, size)
    check_rows(x, readout.num_src)
    return readout


def check_rows(x: Tensor, num_vertices: int) -> None:
    if x.shape[0] != num_vertices:
        raise ValueError(f"there are rows for {x.shape[0]} vertices, but the batch has {num_vertices}")


def as_readout(batch: Graph | ArrayLike, size: int | None) -> Graph:
    if isinstance(batch, Batch):
        if size is not None and size != batch.num_graphs:
            raise ValueError(f"{size} graphs are expected, but the batch has {batch.num_graphs}")
        return batch.readout
    if isinstance(batch, Graph):
        raise TypeError(
            "a plain vc.Graph does not say which vertices belong together: "
            "pass a vc.Batch, a batch vector, or None for a single graph"
        )
    return _readout_of_vector(batch, size)


@untraced
def _readout_of_vector(batch: ArrayLike, size: int | None) -> Graph:
    if not isinstance(batch, Tensor) or batch.dim() != 1 or not batch.is_cuda:
        return make_readout(batch, size)
    # A GPU sorts the edges of a new graph far more slowly than it compares a vector with its copy.
    key = find_contents(batch), size
    known = _readouts.get(batch)
    if known is None or known[0] != key:
        known = _readouts[batch] = key, make_readout(batch, size)
    return known[1]


def vertices_first(name: str, x: Tensor, dim: int) -> Tensor:
    """As in PyG, the default `dim` of -2 means a vector's only axis."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(x).__name__}")
    if not (-x.dim() <= dim < x.dim() or (x.dim(), dim) == (1, -2)):
        raise ValueError(f"dim is {dim}, but {name} has shape {list(x.shape)}")
    return x if dim % x.dim() == 0 else x.movedim(dim, 0)


def vertices_back(out: Tensor, dim: int) -> Tensor:
    return out if dim % out.dim() == 0 else out.movedim(0, dim)


def count_top(readout: Graph, k: int | None, ratio: float | None, dtype: torch.dtype) -> Tensor:
    """How many vertices each graph keeps. As in PyG, a share is rounded in the scores' `dtype`, if wide."""
    sizes = readout.in_degree
    if k is not None and ratio is None:
        return sizes.clamp(max=_as_count(k, "k"))
    if k is not None or ratio is None:
        raise TypeError("give either k or ratio")
    if not 0 <= ratio <= 1:
        raise ValueError(f"ratio must be between 0 and 1, not {ratio}")
    shares = ratio * sizes.to(torch.promote_types(dtype, torch.float32))
    return torch.minimum(shares.ceil().long(), sizes)


def top_vertices(score: Tensor, readout: Graph, counts: Tensor) -> Tensor:
    """The `counts[i]` highest-scoring vertices of each graph i in turn, best first."""
    if score.device != readout.device:
        raise ValueError(f"the scores are on {score.device}, but the batch is on {readout.device}")
    if score.is_complex():
        raise TypeError(f"scores must be real, not {score.dtype}")
    score = score.detach()
    if isinstance(handle := readout._handle, _core.Graph):
        score = score.float() if score.dtype == torch.bfloat16 else score  # which NumPy lacks
        offsets = offsets_of(counts).numpy()
        return torch.from_numpy(handle.top_edges(score.numpy(), offsets, torch.get_num_threads()))
    by_score = score.argsort(descending=True, stable=True)
    owners, by_graph = readout.edge_index[1, by_score].sort(stable=True)
    ends = offsets_of(readout.in_degree)[:-1] + counts
    return by_score[by_graph[torch.arange(len(score), device=score.device) < ends[owners]]]
