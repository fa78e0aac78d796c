"""The edges in other libraries' objects. These are read by their methods, so no such library is imported."""

from typing import Any

import numpy as np
import numpy.typing as npt
import torch

type Counts = int | tuple[int, int]


def scipy_edges(matrix: Any) -> tuple[npt.NDArray[Any], Counts]:
    if not hasattr(matrix, "tocoo"):
        raise TypeError(
            f"from_scipy takes a sparse matrix or array, not {type(matrix).__name__}; "
            "scipy.sparse.coo_array makes one from a dense matrix"
        )
    if len(matrix.shape) != 2:
        raise ValueError(f"from_scipy takes a matrix, not an array of shape {list(matrix.shape)}")
    entries = matrix.tocoo()
    edges = np.stack([entries.row, entries.col])
    if matrix.format == "bsr":  # whose zeros only fill up blocks; `tocoo` itself drops those of diagonals
        edges = edges[:, entries.data != 0]
    rows, columns = matrix.shape
    return edges, rows if rows == columns else (rows, columns)


def networkx_edges(network: Any) -> npt.NDArray[np.int64]:
    """Each edge once, also if it is undirected."""
    if not hasattr(network, "is_multigraph"):
        raise TypeError(f"from_networkx takes a NetworkX graph, not {type(network).__name__}")
    ids = {node: index for index, node in enumerate(network)}
    return np.fromiter((ids[node] for edge in network.edges() for node in edge), np.int64).reshape(-1, 2).T


def pyg_edges(data: Any, edge_type: object) -> tuple[torch.Tensor, Counts]:
    if not hasattr(data, "edge_stores"):
        if edge_type is not None or not _is_sparse(data):
            raise TypeError(
                f"from_pyg takes a Data, a Batch, a HeteroData with an edge type, or a sparse adj_t alone, "
                f"not {type(data).__name__}; for an edge_index, use vc.Graph(edge_index, num_vertices)"
            )
        sources, destinations = data.size(1), data.size(0)
        return _transposed_entries(data), sources if sources == destinations else (sources, destinations)

    if hasattr(type(data), "edge_types"):
        chosen = _choose(data.edge_types, edge_type)
        store, where = data[chosen], f"data[{chosen}]"
        # Asking for a type of node that is not there would add it.
        counts: list[Any] = [
            data[kind].num_nodes if kind in data.node_types else None for kind in chosen[::2]
        ]
        counts = counts[:1] if chosen[0] == chosen[2] else counts
        owners = [f"data[{kind!r}]" for kind in chosen[::2]]
    elif edge_type is None:
        store, where, counts, owners = data, "data", [data.num_nodes], ["data"]
    else:
        raise ValueError(f"only a HeteroData has edge types, and this is a {type(data).__name__}")

    if "edge_index" not in store and "adj_t" not in store:
        raise ValueError(f"{where} has neither an edge_index nor an adj_t")
    if None in counts:
        raise ValueError(f"the number of vertices is unknown; set {owners[counts.index(None)]}.num_nodes")
    if "edge_index" not in store and not _is_sparse(store.adj_t):
        raise TypeError(f"{where}.adj_t must be sparse; see `.to_sparse()`")
    edges = store.edge_index if "edge_index" in store else _transposed_entries(store.adj_t)
    return edges, counts[0] if len(counts) == 1 else (counts[0], counts[1])


def _choose(edge_types: list[tuple[str, str, str]], wanted: object) -> tuple[str, str, str]:
    matches = [each for each in edge_types if wanted in (None, each, each[1])]
    if len(matches) != 1:
        raise ValueError(f"edge_type must name exactly one of {edge_types}, and is {wanted!r}")
    return matches[0]


def _is_sparse(matrix: Any) -> bool:
    # The latter is torch_sparse's SparseTensor.
    return matrix.layout != torch.strided if isinstance(matrix, torch.Tensor) else hasattr(matrix, "coo")


def _transposed_entries(adj_t: Any) -> torch.Tensor:
    """In the order of the stored values."""
    if not isinstance(adj_t, torch.Tensor):
        rows, columns, _ = adj_t.coo()
    elif adj_t.sparse_dim() != 2 or adj_t.dim() != 2 + adj_t.dense_dim():
        raise ValueError(f"adj_t must be one sparse matrix, but has shape {list(adj_t.shape)}")
    elif adj_t.layout == torch.sparse_coo:
        rows, columns = adj_t._indices()
    elif adj_t.layout == torch.sparse_csr:
        rows, columns = torch.repeat_interleave(adj_t.crow_indices().diff()), adj_t.col_indices()
    elif adj_t.layout == torch.sparse_csc:
        rows, columns = adj_t.row_indices(), torch.repeat_interleave(adj_t.ccol_indices().diff())
    else:
        raise ValueError(f"adj_t must be a COO, CSR or CSC tensor, not {adj_t.layout}")
    return torch.stack([columns, rows])
