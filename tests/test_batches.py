"""Batches of graphs: joining, splitting, deriving, saving and collating."""

import collections
import copy
import io
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader
from torch_geometric import data as pyg

import vicinal as vc
from tests.small_kernels import add_up

SIZES = {
    "full": [3, 1, 5],
    "empty first": [0, 0, 4, 2],
    "empty within": [2, 0, 3],
    "empty last": [4, 2, 0, 0],
    "all empty": [0, 0],
    "one": [4],
}
each_batch = pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)


def random_graphs(sizes):
    generator = torch.Generator().manual_seed(0)
    return [vc.Graph(torch.randint(max(n, 1), (2, 2 * n), generator=generator), n) for n in sizes]


def describe(graph):
    grouping = (graph.batch, graph.num_graphs) if isinstance(graph, vc.Batch) else ()
    return graph.edge_index, graph.num_vertices, grouping


def assert_same(found, expected):
    assert [type(graph) for graph in found] == [type(graph) for graph in expected]
    assert_close([describe(graph) for graph in found], [describe(graph) for graph in expected])


@each_batch
def test_a_batch_is_laid_out_as_pygs(sizes):
    graphs = random_graphs(sizes)
    ours = vc.batch(iter(graphs))
    theirs = pyg.Batch.from_data_list(
        [pyg.Data(edge_index=g.edge_index, num_nodes=g.num_dst) for g in graphs]
    )
    assert (ours.num_graphs, ours.num_vertices) == (len(sizes), sum(sizes))
    assert_close([ours.edge_index, ours.batch, ours.ptr], [theirs.edge_index, theirs.batch, theirs.ptr])
    assert ours.readout.num_vertices == (sum(sizes), len(sizes))
    assert_close(ours.readout.edge_index, torch.stack([torch.arange(sum(sizes)), theirs.batch]))
    assert_same(
        [vc.Batch.from_pyg(theirs), vc.Batch(theirs.edge_index, theirs.batch, len(sizes))], [ours] * 2
    )


@each_batch
def test_unbatch_undoes_batch(sizes):
    graphs = random_graphs(sizes)
    xs, ws = [torch.randn(n, 3) for n in sizes], [torch.randn(g.num_edges) for g in graphs]
    joined = vc.batch(graphs)
    assert_same(vc.unbatch(joined), graphs)
    assert_close(vc.unbatch(joined, edge_rows=torch.cat(ws)), ws)
    assert_close(vc.unbatch(joined, add_up(joined, torch.cat(xs))), list(map(add_up, graphs, xs)))


def test_vertices_and_edges_may_be_in_any_order():
    mixed = vc.Batch([[3, 2, 1], [1, 0, 3]], np.array([2, 0, 2, 0, 2], np.int32))
    assert_same(vc.unbatch(mixed), [vc.Graph([[1, 0], [0, 1]], 2), vc.Graph([], 0), vc.Graph([[1], [0]], 3)])
    assert [part.tolist() for part in vc.unbatch(mixed, torch.arange(5))] == [[1, 3], [], [0, 2, 4]]
    assert [part.tolist() for part in vc.unbatch(mixed, edge_rows=torch.arange(3))] == [[0, 2], [], [1]]
    with pytest.raises(ValueError, match="not sorted by graph"):
        _ = mixed.ptr


def test_arrays_may_be_in_any_layout():
    rows = np.arange(3, dtype=">f4")[::-1]
    assert [part.tolist() for part in vc.unbatch(TWO, rows)] == [[2, 1], [0]]
    assert vc.collate([(TWO, rows)] * 2)[1].tolist() == [2, 1, 0] * 2


def test_an_edge_type_of_a_pyg_batch():
    typed = pyg.HeteroData(a={"x": torch.ones(3)}, b={"x": torch.ones(1)})
    typed["a", "within", "a"].edge_index = TWO.edge_index
    typed["b", "across", "a"].edge_index = TWO.edge_index
    joined = pyg.Batch.from_data_list([typed, typed])
    assert_same([vc.Batch.from_pyg(joined, "within")], [vc.batch([TWO, TWO])])
    with pytest.raises(ValueError, match="bipartite"):
        vc.Batch.from_pyg(joined, "across")


def test_a_batch_of_no_graphs():
    nothing = vc.Batch([], [])
    assert (nothing.num_graphs, nothing.ptr.tolist(), vc.unbatch(nothing)) == (0, [0], [])


@pytest.mark.parametrize(
    "derive",
    [
        vc.Graph.reverse,
        vc.Graph.add_self_loops,
        vc.Graph.remove_self_loops,
        vc.Graph.to_undirected,
        lambda g: g.edge_subgraph(g.edge_index[0] < g.edge_index[1], return_edge_ids=True)[0],
    ],
)
def test_a_derived_graph_is_the_batch_of_the_derived_graphs(derive):
    graphs = random_graphs([3, 0, 5, 0])
    assert_same(vc.unbatch(derive(vc.batch(graphs))), list(map(derive, graphs)))


def test_a_batch_cannot_be_changed():
    owners = torch.tensor([0, 0, 1])
    joined = vc.Batch([[0], [1]], owners)
    for tensor in owners, joined.batch, joined.ptr:
        tensor.zero_()
    assert (joined.batch.tolist(), joined.ptr.tolist()) == ([0, 0, 1], [0, 2, 3])
    with pytest.raises(AttributeError):
        joined.num_graphs = 3
    assert copy.deepcopy(joined) is joined.to("cpu") is joined
    assert repr(joined) == "Batch(num_graphs=2, num_vertices=3, num_edges=1)"


@each_batch
def test_a_batch_is_saved_and_loaded(sizes):
    joined, file = vc.batch(random_graphs(sizes)), io.BytesIO()
    torch.save(joined, file)
    file.seek(0)
    assert_same([pickle.loads(pickle.dumps(joined)), torch.load(file, weights_only=True)], [joined] * 2)


def test_a_later_format_is_refused():
    state = vc.batch(random_graphs([2])).__getstate__() | {"format": 2}
    with pytest.raises(ValueError, match="batch was saved in format 2"):
        vc.Batch.__new__(vc.Batch).__setstate__(state)


TWO = vc.Batch([[0], [1]], [0, 0, 1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vc.batch([]), ValueError, "at least one graph"),
        (lambda: vc.batch(TWO), TypeError, "list of graphs"),
        (lambda: vc.batch([TWO, TWO.edge_index]), TypeError, "item 1 is a Tensor"),
        (lambda: vc.batch([TWO.readout]), ValueError, "graph 0 is bipartite"),
        (lambda: vc.batch([vc.Graph([], 2**30)] * 2), ValueError, "number of vertices in a batch"),
        (lambda: vc.Batch([[0, 2], [1, 1]], [0, 0, 1]), ValueError, "edge 1 leads from graph 1 .* graph 0"),
        (lambda: vc.Batch([[0], [3]], [0, 0, 1]), ValueError, "destination 3"),
        (lambda: vc.Batch([], [0, 2], 2), ValueError, "names graph 2, but there are 2"),
        (lambda: vc.Batch([], [0, -1]), ValueError, "names graph -1"),
        (lambda: vc.Batch([], [0.0]), TypeError, "batch must be an array of integers"),
        (lambda: vc.Batch([], 3), ValueError, "batch must be a vector"),
        (lambda: vc.Batch.from_pyg(pyg.Data(edge_index=TWO.edge_index, num_nodes=3)), ValueError, "no batch"),
        (lambda: vc.unbatch(torch.ones(3), TWO), TypeError, "vc.Batch first"),
        (lambda: vc.unbatch(TWO, torch.ones(1)), ValueError, "vertex_rows must have 3 rows"),
        (lambda: vc.unbatch(TWO, edge_rows=torch.ones(3)), ValueError, "edge_rows must have 1 rows"),
        (lambda: vc.unbatch(TWO, torch.ones(3), edge_rows=torch.ones(1)), TypeError, "either"),
        (lambda: vc.collate([]), ValueError, "at least one sample"),
        (lambda: vc.collate([(TWO.edge_index, 1)]), TypeError, "needs a vc.Graph"),
        (lambda: vc.collate([(TWO, torch.ones(5))] * 2), ValueError, r"sample\[1\] has .*\[5\].*y\[None\]"),
        (lambda: vc.collate([(TWO, torch.ones(n)) for n in (3, 1)]), ValueError, "in every sample"),
        (lambda: vc.collate([(TWO, torch.ones(1)), (TWO, 1)]), ValueError, "in every sample"),
        (lambda: vc.collate([(TWO, torch.ones(3, n)) for n in (1, 2)]), RuntimeError, r"sample\[1\]"),
        (lambda: vc.collate([(TWO, 1), (TWO,)]), ValueError, "same fields"),
        (lambda: vc.collate([{"g": TWO}, {"g": TWO, "y": 1}]), ValueError, "same fields"),
        (lambda: vc.collate([{"g": TWO, "y": y} for y in (None, 1)]), TypeError, r"\['y'\].*NoneType or int"),
        (lambda: vc.collate([(TWO, np.array(["a"]))]), TypeError, r"sample\[1\].*array of numbers"),
        (lambda: vc.collate([(TWO, {1})]), TypeError, r"cannot join sample\[1\], which is set"),
    ],
)
def test_a_mistake_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@each_batch
def test_collate_joins_each_kind_of_field(sizes):
    graphs = random_graphs(sizes)
    samples = [
        {
            "graph": g,
            "rows": (torch.randn(g.num_dst, 2), np.arange(g.num_edges)[::-1]),
            "labels": [i, i / 2, np.int32(i), torch.tensor(i), torch.full((1, 2), i)],
            "name": str(i),
            "nothing": None,
        }
        for i, g in enumerate(graphs)
    ]
    joined, ids = vc.collate(samples), torch.arange(len(sizes))
    assert_same([joined["graph"]], [vc.batch(graphs)])
    xs, ws = zip(*(sample["rows"] for sample in samples))
    assert_close(joined["rows"], (torch.cat(xs), torch.from_numpy(np.concatenate(ws))))
    assert_close(joined["labels"], [ids, ids / 2, ids.int(), ids, ids.unsqueeze(1).expand(-1, 2)])
    assert (joined["name"], joined["nothing"]) == ([str(i) for i in ids.tolist()], None)


def test_collate_takes_bare_graphs_and_pairs_of_graphs():
    left, right = random_graphs([2, 3]), random_graphs([4, 1])
    assert_same([vc.collate(left)], [vc.batch(left)])
    Pair = collections.namedtuple("Pair", ["left", "right", "x"])
    joined = vc.collate([Pair(a, b, torch.ones(b.num_dst)) for a, b in zip(left, right)])
    assert_same([joined.left, joined.right], [vc.batch(left), vc.batch(right)])
    assert_close(joined.x, torch.ones(5))


@pytest.mark.cpu_only
def test_workers_of_a_data_loader_send_batches():
    graphs = random_graphs([0, 3, 2, 0, 0, 0, 4])
    samples = [(g, torch.randn(g.num_dst, 3), i) for i, g in enumerate(graphs)]
    loader = DataLoader(
        samples, 2, collate_fn=vc.collate, num_workers=1, multiprocessing_context="fork", timeout=120
    )
    for start, (joined, *tensors) in zip(range(0, 7, 2), loader, strict=True):
        expected, *expected_tensors = vc.collate(samples[start : start + 2])
        assert_same([joined], [expected])
        assert_close(tensors, expected_tensors)


@pytest.mark.cpu_only
def test_a_fork_server_takes_more_graphs_than_file_descriptors():
    whole = vc.batch(random_graphs([2, 3] * 150))
    block = vc.sampling.sample_neighbors(whole, [4, 1], 2)
    samples = [[*zip(vc.unbatch(whole), vc.unbatch(whole, whole.batch)), whole, block]]
    ((*pairs, sent_whole, sent_block),) = DataLoader(
        samples, None, num_workers=1, multiprocessing_context="forkserver", timeout=120
    )
    joined, owners = vc.collate(pairs)
    assert_same([joined, sent_whole, sent_block], [whole, whole, block])
    assert_close(
        [owners, sent_block.src_ids, sent_block.edge_ids], [whole.batch, block.src_ids, block.edge_ids]
    )
