import copy
import io
import multiprocessing
import pickle
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import vicinal as vc
from tests.cuda.conftest import gpu, runtime  # noqa: F401

pytestmark = pytest.mark.cpu_only

EDGES = [[2, 0, 1, 0, 3], [0, 1, 0, 1, 3]]  # unsorted, with a duplicate and a loop; vertex 4 is isolated


def pairs(graph):
    return [tuple(edge) for edge in graph.edge_index.T.tolist()]


def large_edge_index(num_vertices=1000):
    return torch.randint(num_vertices, (2, 300_000), generator=torch.Generator().manual_seed(0))


def test_describes_exactly_the_edges_given():
    graph = vc.Graph(EDGES, 5)
    assert (graph.num_vertices, graph.num_src, graph.num_dst, graph.num_edges) == (5, 5, 5, 5)
    assert not graph.is_bipartite
    assert graph.edge_index.tolist() == EDGES
    assert graph.in_degree.tolist() == [2, 2, 0, 1, 0]
    assert graph.out_degree.tolist() == [2, 1, 1, 1, 0]
    assert graph.edge_index.dtype == graph.in_degree.dtype == graph.out_degree.dtype == torch.int64
    assert repr(graph) == "Graph(num_vertices=5, num_edges=5)"


def test_a_pair_of_counts_makes_a_bipartite_graph():
    graph = vc.Graph([[0, 1, 1], [3, 3, 0]], (2, 4))
    assert (graph.num_vertices, graph.num_src, graph.num_dst) == ((2, 4), 2, 4)
    assert graph.in_degree.tolist() == [1, 0, 0, 2]
    assert graph.out_degree.tolist() == [1, 2]
    assert vc.Graph(EDGES, (5, 5)).is_bipartite


@pytest.mark.parametrize(
    "edge_index",
    [
        *(np.array(EDGES, dtype=dtype) for dtype in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i8"]),
        *(torch.tensor(EDGES, dtype=dtype) for dtype in [torch.uint8, torch.int32, torch.int64]),
        torch.tensor(EDGES).T.contiguous().T,
        torch.tensor(EDGES).repeat_interleave(2, dim=1)[:, ::2],
        np.array(EDGES[::-1])[::-1],
        np.frombuffer(b"\0" + np.array(EDGES).tobytes(), dtype=np.int64, offset=1).reshape(2, 5),
        tuple(torch.tensor(EDGES)),
    ],
)
def test_takes_any_integer_type_and_layout(edge_index):
    assert vc.Graph(edge_index, np.int32(5)).edge_index.tolist() == EDGES


@pytest.mark.parametrize("edge_index", [[], [[], []], torch.empty(2, 0, dtype=torch.int64)])
@pytest.mark.parametrize("num_vertices", [0, 3])
def test_no_edges(edge_index, num_vertices):
    graph = vc.Graph(edge_index, num_vertices)
    assert graph.edge_index.shape == (2, 0)
    assert graph.in_degree.tolist() == graph.out_degree.tolist() == [0] * num_vertices
    assert graph.add_self_loops().num_edges == num_vertices
    assert graph.to_undirected().reverse().remove_self_loops().edge_subgraph([]).num_edges == 0


@pytest.mark.parametrize(
    ("edge_index", "num_vertices", "error", "message"),
    [
        (np.array([[0], [-1]], dtype=np.int32), 2**31 - 1, ValueError, "edge 0 has destination -1"),
        (np.array([[2**63], [0]], dtype=np.uint64), 3, ValueError, f"edge 0 has source {2**63}"),
        ([[2], [0]], (2, 4), ValueError, r"source 2, .* range\(2\)"),
        ([[0], [0]], 0, ValueError, "edge 0 has source 0"),
        (torch.zeros(2, 1, dtype=torch.bfloat16), 3, TypeError, "edge_index .* integers"),
        ([[True], [False]], 3, TypeError, "edge_index .* integers, not bool"),
        (None, 3, TypeError, "edge_index .* not NoneType"),
        ([[0, 1], [0]], 3, TypeError, "edge_index must be a rectangular array"),
        (torch.zeros(2, 1, dtype=torch.int64, device="meta"), 3, TypeError, "edge_index .* on the CPU"),
        ([0, 1], 3, ValueError, r"\[2, E\], not \[2\]"),
        (torch.zeros(2, 1, dtype=torch.int32).expand(2, 2**31), 3, ValueError, "2147483648 edges"),
        (EDGES, -1, ValueError, "num_vertices must be between 0 and 2147483647, not -1"),
        (EDGES, 2**31, ValueError, "num_vertices must be between"),
        (EDGES, (5, 2**70), ValueError, "num_dst must be between"),
        (EDGES, 5.0, TypeError, "num_vertices must be an int, not 5.0"),
        (EDGES, True, TypeError, "num_vertices must be an int"),
        (EDGES, (None, 5), TypeError, "num_src must be an int"),
        (EDGES, (5, 5, 5), ValueError, r"an int or \(num_src, num_dst\)"),
    ],
)
def test_bad_input_is_named(edge_index, num_vertices, error, message):
    with pytest.raises(error, match=message):
        vc.Graph(edge_index, num_vertices)


def test_the_first_bad_edge_is_named_whichever_thread_finds_it():
    edge_index = large_edge_index()
    edge_index[0, [100_000, 299_999]] = 1000
    with pytest.raises(ValueError, match="edge 100000 has source 1000"):
        vc.Graph(edge_index, 1000)


def test_moves_only_to_where_kernels_run():
    graph = vc.Graph(EDGES, 5)
    assert graph.to("cpu") is graph and graph.device == torch.device("cpu")
    with pytest.raises(ValueError, match="cannot move to 'meta'"):
        graph.to("meta")


def test_reverse_keeps_the_edge_order():
    assert vc.Graph(EDGES, 5).reverse().edge_index.tolist() == EDGES[::-1]
    assert vc.Graph([[1], [3]], (2, 4)).reverse().num_vertices == (4, 2)


def test_add_self_loops_appends_only_the_missing():
    graph, origins = vc.Graph(EDGES, 5).add_self_loops(return_edge_ids=True)
    assert pairs(graph) == [*pairs(vc.Graph(EDGES, 5)), (0, 0), (1, 1), (2, 2), (4, 4)]
    assert origins.tolist() == [0, 1, 2, 3, 4, -1, -1, -1, -1]


def test_remove_self_loops():
    graph, origins = vc.Graph([[1, 0, 0], [1, 1, 0]], 2).remove_self_loops(return_edge_ids=True)
    assert (pairs(graph), origins.tolist()) == ([(0, 1)], [1])


def test_to_undirected_mirrors_each_unpaired_edge():
    graph, origins = vc.Graph(EDGES, 5).to_undirected(return_edge_ids=True)
    assert pairs(graph) == [*pairs(vc.Graph(EDGES, 5)), (0, 2), (1, 0)]
    assert origins.tolist() == [0, 1, 2, 3, 4, 0, 3]


def test_to_undirected_adds_the_fewest_edges_that_make_a_multigraph_symmetric():
    graph = vc.Graph(large_edge_index(20)[:, :500], 20)
    expected = Counter(pairs(graph)) | Counter(pairs(graph.reverse()))
    assert Counter(pairs(graph.to_undirected())) == expected


@pytest.mark.parametrize("method", ["add_self_loops", "remove_self_loops", "to_undirected"])
def test_methods_that_need_one_set_of_vertices(method):
    with pytest.raises(ValueError, match=f"{method} .* bipartite"):
        getattr(vc.Graph(EDGES, (5, 5)), method)()


def test_edge_subgraph():
    whole = vc.Graph(EDGES, (4, 5))
    graph, origins = whole.edge_subgraph(torch.tensor([1, 0, 0, 1, 0]).bool(), return_edge_ids=True)
    assert (pairs(graph), origins.tolist(), graph.num_vertices) == ([(2, 0), (0, 1)], [0, 3], (4, 5))
    with pytest.raises(TypeError, match=r"mask .* booleans, not int64"):
        whole.edge_subgraph([1, 0, 0, 1, 0])
    with pytest.raises(ValueError, match=r"mask must have shape \[5\]"):
        whole.edge_subgraph([True])


def test_from_csr_has_a_row_per_destination():
    graph = vc.Graph.from_csr([0, 2, 2, 3], [2, 1, 0], 3)
    assert (pairs(graph), graph.num_vertices) == ([(2, 0), (1, 0), (0, 2)], 3)
    assert vc.Graph.from_csr([0, 1], [3], 4).num_vertices == (4, 1)
    assert vc.Graph.from_csr([0], [], 0).num_edges == 0


@pytest.mark.parametrize(
    ("indptr", "indices", "message"),
    [
        ([], [], "start at 0"),
        ([1, 2], [0, 0], "start at 0"),
        ([0, 1], [0, 0], r"end at len\(indices\), which is 2"),
        ([0, 3, 2], [0, 0], "after position 1"),
        ([[0, 1]], [0], "vectors"),
        ([0, 1], [9], "edge 0 has source 9"),
    ],
)
def test_from_csr_names_what_is_wrong(indptr, indices, message):
    with pytest.raises(ValueError, match=message):
        vc.Graph.from_csr(indptr, indices, 3)


def through_torch_save(graph):
    file = io.BytesIO()
    torch.save(graph, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g)), through_torch_save]
)
@pytest.mark.parametrize("num_vertices", [5, (4, 5)])
def test_copies(clone, num_vertices):
    graph = clone(vc.Graph(EDGES, num_vertices))
    assert (graph.edge_index.tolist(), graph.num_vertices) == (EDGES, num_vertices)
    assert graph.in_degree.tolist() == [2, 2, 0, 1, 0]


def test_a_later_pickle_format_is_refused():
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        vc.Graph.__new__(vc.Graph).__setstate__({"format": 2})


def test_threads_share_one_sort():
    edge_index = large_edge_index()
    graph = vc.Graph(edge_index, 1000)
    with ThreadPoolExecutor(4) as pool:
        degrees = list(pool.map(lambda _: graph.in_degree, range(8)))
    assert all(torch.equal(degree, edge_index[1].bincount()) for degree in degrees)


def count_in_edges(edge_index):
    return vc.Graph(edge_index, 1000).in_degree.tolist()


def test_a_forked_child_builds_graphs_after_its_parent_used_threads():
    edge_index = large_edge_index().numpy()
    expected = count_in_edges(edge_index)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_in_edges, [edge_index]).get(timeout=60) == expected


def bars(graph):
    return re.findall(r"<title>(.*?)</title>", graph._repr_html_())


def test_the_summary_has_a_bar_for_each_degree():
    graph = vc.Graph(EDGES, 5)
    assert bars(graph) == [
        "vertices of in-degree 0: 2",
        "vertices of in-degree 1: 1",
        "vertices of in-degree 2: 2",
        "vertices of out-degree 0: 1",
        "vertices of out-degree 1: 3",
        "vertices of out-degree 2: 1",
    ]
    text = re.sub(r"<.*?>", "", graph._repr_html_())
    for part in ["5 vertices, 5 edges", "min 0, median 1, mean 1.00, max 2", "isolated vertices 1"]:
        assert part in text


def test_the_summary_of_a_bipartite_graph_with_a_hub_groups_its_degrees():
    graph = vc.Graph([[*range(1100)], [0] * 1095 + [1] * 5], (1100, 4))
    assert bars(graph) == [
        "destinations of in-degree 0: 2",
        "destinations of in-degree 4 to 7: 1",
        "destinations of in-degree 1,024 to 1,095: 1",
        "sources of out-degree 1: 1,100",
    ]
    assert "1,100 sources, 4 destinations, 1,100 edges" in graph._repr_html_()
    assert "median 2.5," in graph._repr_html_()


def test_the_summary_of_empty_graphs():
    assert bars(vc.Graph([], 0)) == [] and "no vertices" in vc.Graph([], 0)._repr_html_()
    assert bars(vc.Graph([], (0, 1))) == ["destinations of in-degree 0: 1"]


def test_the_summary_of_a_graph_on_a_gpu(gpu):  # noqa: F811
    graph = vc.Graph(EDGES, 5)
    assert graph.to(gpu)._repr_html_() == graph._repr_html_().replace("on cpu", "on cuda:0")
