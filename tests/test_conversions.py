"""Graphs from SciPy, NetworkX, PyG and columns of labels."""

import subprocess
import sys
import types

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import ToSparseTensor

import vicinal as vc
from tests.cuda.conftest import gpu, runtime  # noqa: F401

pytestmark = [pytest.mark.cpu_only, pytest.mark.filterwarnings("ignore:Sparse")]

DENSE = np.array([[0, 1, 0, 2], [3, 0, 0, 0], [0, 4, 5, 0], [0, 0, 0, 0]], dtype=np.float32)
EDGES = torch.tensor([[2, 0, 1, 0], [0, 1, 0, 1]])


def pairs(graph):
    return [tuple(edge) for edge in graph.edge_index.T.tolist()]


def test_none_of_the_libraries_is_imported():
    code = "import sys, vicinal; print({'scipy', 'networkx', 'pandas', 'torch_geometric'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("rows", [4, 2])
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok", "dia", "bsr"])
def test_entry_i_j_of_any_sparse_format_is_the_edge_from_i_to_j(form, kind, rows):
    options = {"blocksize": (2, 2)} if form == "bsr" else {}
    matrix = getattr(sp, f"{form}_{kind}")(DENSE[:rows], **options)
    graph, weights = vc.Graph.from_scipy(matrix), matrix.tocoo().data
    assert graph.num_vertices == (4 if rows == 4 else (2, 4))
    assert sorted(pairs(graph)) == [*zip(*DENSE[:rows].nonzero())]
    assert [DENSE[pair] for pair in pairs(graph)] == weights[weights != 0].tolist()


def test_stored_zeros_and_duplicates_are_edges_and_the_matrix_is_untouched():
    coo = sp.coo_array(([1.0, 0.0, 2.0], ([2, 0, 2], [1, 1, 1])), shape=(3, 3))
    assert pairs(vc.Graph.from_scipy(coo)) == [(2, 1), (0, 1), (2, 1)]
    csr = sp.csr_array(([1.0, 0.0, 2.0], [2, 0, 2], [0, 0, 3, 3]), shape=(3, 3))
    assert pairs(vc.Graph.from_scipy(csr)) == [(1, 2), (1, 0), (1, 2)]
    assert coo.data.tolist() == csr.data.tolist() == [1, 0, 2]
    assert vc.Graph.from_scipy(sp.csr_array((0, 3))).num_vertices == (0, 3)


def test_networkx_keeps_the_order_of_nodes_and_edges():
    network = nx.MultiDiGraph()
    network.add_nodes_from([2, "alone", (0, 1), 0])
    network.add_edges_from([(0, 2), (2, (0, 1)), (0, 2), (0, 0)])
    graph, origins = vc.Graph.from_networkx(network, return_edge_ids=True)
    assert graph.num_vertices == 4 and origins.tolist() == [0, 1, 2, 3]
    assert pairs(graph) == [(0, 2), (3, 0), (3, 0), (3, 3)]
    assert vc.Graph.from_networkx(nx.Graph()).num_vertices == 0


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiGraph, nx.DiGraph, nx.MultiDiGraph])
def test_networkx_weights_line_up_through_the_origins(kind):
    network = kind()
    network.add_weighted_edges_from(
        [("c", "a", 1), ("a", "c", 2), ("b", "b", 4), ("a", "b", 8), ("c", "a", 16)]
    )
    graph, origins = vc.Graph.from_networkx(network, return_edge_ids=True)
    weights = torch.tensor([weight for *_, weight in network.edges(data="weight")])[origins]
    matrix = torch.sparse_coo_tensor(graph.edge_index, weights, (3, 3)).to_dense()
    assert matrix.tolist() == nx.to_numpy_array(network).tolist()
    assert origins[: network.number_of_edges()].tolist() == [*range(network.number_of_edges())]


def test_pyg_data_and_batches():
    data = Data(x=torch.ones(5, 1), edge_index=EDGES)
    for each in [data, Data(edge_index=EdgeIndex(EDGES), num_nodes=5)]:
        graph = vc.Graph.from_pyg(each)
        assert graph.num_vertices == 5 and torch.equal(graph.edge_index, EDGES)
    graph = vc.Graph.from_pyg(Batch.from_data_list([data, data]))
    assert graph.num_vertices == 10 and torch.equal(graph.edge_index, torch.hstack([EDGES, EDGES + 5]))


def hetero():
    data = HeteroData()
    data["user"].num_nodes = data["item"].num_nodes = 3
    data["user", "buys", "item"].edge_index = EDGES[:, :3]
    data["user", "follows", "user"].edge_index = EDGES[:, :2]
    return data


def test_one_edge_type_of_hetero_data():
    data = hetero()
    for each, count in [(data, 3), (ToSparseTensor(layout=torch.sparse_csr)(data), 3)]:
        buys = vc.Graph.from_pyg(each, ("user", "buys", "item"))
        assert buys.num_vertices == (count, count) and sorted(pairs(buys)) == [(0, 1), (1, 0), (2, 0)]
        assert vc.Graph.from_pyg(each, "follows").num_vertices == count
    assert vc.Graph.from_pyg(Batch.from_data_list([data, data]), "buys").num_vertices == (6, 6)
    for edge_type in [None, "sells", ("item", "buys", "user")]:
        with pytest.raises(ValueError, match=r"exactly one of .*follows"):
            vc.Graph.from_pyg(data, edge_type)
    assert len(data.edge_types) == 2
    del data["user", "follows", "user"]
    assert vc.Graph.from_pyg(data).num_edges == 3


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
def test_adj_t_has_destinations_as_rows_and_edges_in_the_order_of_its_values(layout):
    adj_t = torch.tensor(DENSE.T).to_sparse(layout=layout)
    for each in [adj_t, Data(adj_t=adj_t)]:
        graph = vc.Graph.from_pyg(each)
        assert graph.num_vertices == 4
        assert [DENSE[pair] for pair in pairs(graph)] == adj_t.values().tolist()
    assert vc.Graph.from_pyg(torch.tensor(DENSE[:3].T).to_sparse(layout=layout)).num_vertices == (3, 4)


def test_adj_t_that_is_not_coalesced_or_has_the_methods_of_torch_sparse():
    uncoalesced = torch.sparse_coo_tensor(EDGES.flip(0), torch.ones(4), (3, 3))
    stand_in = types.SimpleNamespace(coo=lambda: (EDGES[1], EDGES[0], None), size=lambda axis: 3)
    for adj_t in [uncoalesced, stand_in]:
        assert torch.equal(vc.Graph.from_pyg(adj_t).edge_index, EDGES)


@pytest.mark.parametrize(
    ("convert", "given", "error", "message"),
    [
        (vc.Graph.from_scipy, DENSE, TypeError, "sparse matrix or array, not ndarray"),
        (vc.Graph.from_scipy, sp.coo_array(DENSE[0]), ValueError, r"shape \[4\]"),
        (vc.Graph.from_networkx, [(0, 1)], TypeError, "NetworkX graph, not list"),
        (vc.Graph.from_pyg, EDGES, TypeError, r"use vc.Graph\(edge_index"),
        (vc.Graph.from_pyg, Data(num_nodes=3), ValueError, "neither an edge_index nor an adj_t"),
        (vc.Graph.from_pyg, Data(adj_t=torch.eye(2)), TypeError, "adj_t must be sparse"),
        (vc.Graph.from_pyg, torch.ones(2, 2, 2).to_sparse(), ValueError, "one sparse matrix"),
        (vc.Graph.from_pyg, Data(edge_index=EDGES, num_nodes=2), ValueError, "edge 0 has source 2"),
        (
            vc.Graph.from_pyg,
            HeteroData({("a", "to", "b"): {"edge_index": EDGES}}),
            ValueError,
            r"'a'\].num_nodes",
        ),
    ],
)
def test_what_cannot_be_converted_says_why(convert, given, error, message):
    with pytest.raises(error, match=message):
        convert(given)


COLUMNS = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "strided": lambda ids: np.array(ids, dtype=">i2").repeat(2)[::2],
    "unsigned": lambda ids: np.array(ids, dtype=np.uint64),
    "tensor": lambda ids: torch.tensor(ids, dtype=torch.int32),
    "list of tensors": lambda ids: [*torch.tensor(ids)],
    "series": lambda ids: pd.Series(ids, index=[9, 8, 7]),
    "nullable": lambda ids: pd.Series(ids, dtype="Int64"),
    "categorical": lambda ids: pd.Series(ids, dtype="category"),
}


@pytest.mark.parametrize("form", COLUMNS.values(), ids=COLUMNS)
def test_labels_ascend_whatever_form_the_columns_have(form):
    for other in [form, np.array]:
        graph, labels = vc.Graph.from_labels(form([70, 5, 70]), other([5, 300, 5]))
        assert pairs(graph) == [(1, 0), (0, 2), (1, 0)] and labels.tolist() == [5, 70, 300]
        assert isinstance(labels, torch.Tensor) == isinstance(other([1, 2, 3]), torch.Tensor)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, pd.Index])
def test_names_as_labels(form):
    graph, labels = vc.Graph.from_labels(form(["oslo", "bern"]), form(["bern", "ålesund"]))
    assert pairs(graph) == [(1, 0), (0, 2)] and labels.tolist() == ["bern", "oslo", "ålesund"]
    graph, labels = vc.Graph.from_labels(form([]), form([]))
    assert graph.num_vertices == graph.num_edges == len(labels) == 0


@pytest.mark.parametrize(
    ("src", "dst"),
    [
        ([1, "1"], [b"1", (1,)]),
        (np.array([1, 2]), np.array(["1", "2"])),
        ([2**53 + 1, 0.5], [2**53, 2**80]),
        (np.array([2**53 + 1, 1]), np.array([2.0**53, 2.5])),
        (np.array([2**63 - 1, -1]), np.array([2**63, 2**64 - 1], dtype=np.uint64)),
        (torch.tensor([2**24 + 1, 1]), torch.tensor([2.0**24, 2.5])),
        (np.array([1, 2], dtype="datetime64[ns]"), np.array([1, 2])),
        (["a", "a\0"], [(1, 2), (2, 1)]),
    ],
)
def test_no_cast_merges_two_labels(src, dst):
    graph, labels = vc.Graph.from_labels(src, dst)
    assert graph.num_vertices == 4
    for ids, column in zip(graph.edge_index.numpy(), [src, dst]):
        assert [str(each) for each in labels[ids]] == [
            str(each.item() if isinstance(each, torch.Tensor) else each) for each in column
        ]


def test_labels_that_cannot_be_compared_come_in_order_of_appearance():
    assert vc.Graph.from_labels(["b", 2], [1, "b"])[1].tolist() == ["b", 2, 1]


def test_bipartite_labels_keep_the_columns_apart():
    graph, (users, items) = vc.Graph.from_labels([7, 1, 7], [1, 1, 1], bipartite=True)
    assert graph.num_vertices == (2, 1) and pairs(graph) == [(1, 0), (0, 0), (1, 0)]
    assert (users.tolist(), items.tolist()) == ([1, 7], [1])


def test_labels_stay_on_their_gpu(gpu):  # noqa: F811
    src, dst = torch.tensor([[9, 4], [4, 4]]).to(gpu)
    graph, labels = vc.Graph.from_labels(src, dst)
    assert graph.device == labels.device == torch.device(gpu) and pairs(graph) == [(1, 0), (0, 0)]
    with pytest.raises(ValueError, match="src is on cuda:0 and dst on cpu"):
        vc.Graph.from_labels(src, dst.cpu())


@pytest.mark.parametrize(
    "column",
    [
        ["a", None],
        [1, float("nan")],
        [(1, 2), (1, None)],
        np.array([1, np.nan]),
        np.ma.array([1, 2], mask=[False, True]),
        [*np.ma.array([1, 2], mask=[False, True])],
        np.array(["2020", "NaT"], dtype="datetime64[D]"),
        torch.tensor([1, torch.nan], dtype=torch.bfloat16),
        pd.Series([1, None], dtype="Int64"),
        pd.Series(["a", None], dtype="string"),
        pd.Series(["a", None], dtype="category"),
        [True, pd.NaT],
    ],
)
def test_a_missing_label_names_its_row(column):
    with pytest.raises(ValueError, match="row 1 of dst is missing"):
        vc.Graph.from_labels([0, 0], column)


@pytest.mark.parametrize(
    ("column", "error", "message"),
    [
        ([1], ValueError, "src has 1 rows and dst has 2"),
        (np.ones((2, 1)), ValueError, r"src must be one column, but has shape \[2, 1\]"),
        ([1, [2]], TypeError, r"row 1 of src is \[2\], which is not hashable"),
        ("ab", TypeError, "src must be a list.* not str"),
        ({1, 2}, TypeError, "src must be a list.* not set"),
    ],
)
def test_bad_columns(column, error, message):
    with pytest.raises(error, match=message):
        vc.Graph.from_labels(column, [0, 0])
