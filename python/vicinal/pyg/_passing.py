"""Runs PyG's own `propagate` and `edge_updater` on deferred edges, whatever form the edges came in."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, utils
from torch_geometric.nn import MessagePassing

from vicinal.pyg._deferred import Deferred, real
from vicinal.pyg._edges import defer_edges, defer_features
from vicinal.pyg._kernels import ancestors
from vicinal.pyg._reuse import reusing
from vicinal.pyg._status import Attempt, Untranslatable, attempt
from vicinal.pyg._views import Args, Keywords


@contextlib.contextmanager
def passing(running: Attempt, is_on: bool = True) -> Iterator[None]:
    was_on, running.is_passing = running.is_passing, is_on
    try:
        yield
    finally:
        running.is_passing = was_on


def pass_messages(
    running: Attempt, method: Callable[..., Any], reads: list[str], edges: Any, args: Args, kwargs: Keywords
) -> Any:
    """`reads` names the layer's methods that `method` gives `kwargs` to. The result may be deferred."""
    layer = running.layer

    def as_it_is() -> Any:
        return method(edges, *real(args), **{name: real(x) for name, x in kwargs.items()})

    if not isinstance(edges, Tensor):
        raise Untranslatable(
            f"its edges are a {type(edges).__name__}, not an edge_index or a torch.sparse matrix"
        )
    is_sparse = edges.layout != torch.strided
    if is_sparse and layer.fuse and "message" in reads:
        running.has_run_kernel = False
        result = as_it_is()
        if not running.has_run_kernel and edges._nnz() > 1:
            raise Untranslatable("its `message_and_aggregate` does not call PyG's `spmm` by that name")
        return result
    if args and (is_sparse or isinstance(edges, EdgeIndex)):
        raise Untranslatable("it gives `propagate` such edges and further arguments without keywords")
    if is_sparse:
        edges, kwargs = _unpack_matrix(layer, reads, edges, kwargs)
    elif isinstance(edges, EdgeIndex):
        edges, kwargs["size"] = edges.as_tensor(), edges.sparse_size()
    # PyG words the error for what is no edge_index. With a single edge, any axis might be that of the edges.
    if edges.dim() != 2 or edges.shape[1] < 2 or edges.dtype not in (torch.int32, torch.int64):
        return as_it_is()
    deferred = defer_edges(edges)
    for name, x in kwargs.items():
        if _has_edge_rows(x, edges) and name in layer.inspector.get_flat_param_names(reads[:2]):
            kwargs[name] = defer_features(x, deferred)
    with passing(running):
        return method(deferred, *args, **kwargs)


def _has_edge_rows(x: Any, edge_index: Tensor) -> bool:
    """Work on a plain weight for each edge costs little as it is."""
    if not isinstance(x, Tensor) or isinstance(x, Deferred) or x.layout != torch.strided:
        return False
    return x.dim() > x.is_floating_point() and len(x) == edge_index.shape[1]


def can_wait(x: Any) -> bool:
    """Tensors made in inference mode have no version, so nothing would show a change to one meanwhile."""
    node = x.state.node if isinstance(x, Deferred) else None
    return node is not None and all(
        version is not None for each in ancestors(node) for _, version in each.versions
    )


@reusing
def _edges_of(matrix: Tensor) -> Tensor:
    return utils.to_edge_index(matrix)[0].flip(0)  # type: ignore[no-any-return]


def _split_matrix(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The edges of a matrix whose rows are destinations, and their values."""
    if matrix.layout == torch.sparse_coo:
        matrix = matrix.coalesce()
    return _edges_of(matrix.detach()), matrix.values()


def _unpack_matrix(
    layer: MessagePassing, reads: list[str], matrix: Tensor, kwargs: dict[str, Any]
) -> tuple[Tensor, dict[str, Any]]:
    """As in PyG, the values stand in for the first of these that the layer takes and was not given."""
    names = layer.inspector.get_flat_param_names(reads)
    filled = next((name for name in ("edge_weight", "edge_attr", "edge_type") if name in names), None)
    is_plain = matrix.layout == torch.sparse_csr or (
        matrix.layout == torch.sparse_coo and matrix.is_coalesced()
    )
    if (
        not is_plain
        or layer.flow != "source_to_target"
        or {"adj_t", "edge_index"} & set(names)
        or (filled and filled not in kwargs)
    ):
        raise Untranslatable("it takes this sparse matrix only as PyG does; pass an edge_index")
    edge_index, values = _split_matrix(matrix)
    if filled and kwargs[filled] is None and (filled != "edge_attr" or values.dim() > 1):
        kwargs = kwargs | {filled: values}
    return edge_index, kwargs | {"size": (matrix.shape[1], matrix.shape[0])}


def spmm(src: Any, other: Tensor, reduce: str = "sum") -> Any:
    """Stands in for PyG's."""
    running = attempt.get()
    is_sparse = type(src) is Tensor and src.layout != torch.strided and src.dim() == 2 and src._nnz() > 1
    if not (
        running and is_sparse and other.dim() == 2 and len(other) == src.shape[1] and other.dtype == src.dtype
    ) or reduce not in ("sum", "add", "mean", "min", "max"):
        return utils.spmm(src, other, reduce)
    edge_index, values = _split_matrix(src)
    with passing(running):
        sources, destinations = defer_edges(edge_index).unbind()
        return real(utils.scatter(values.unsqueeze(1) * other[sources], destinations, 0, len(src), reduce))
