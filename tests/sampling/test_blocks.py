import io
import pickle

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import vicinal as vc
from tests.sampling.checks import seeded, skewed_graph
from vicinal.sampling import Block, sample_neighbors

GRAPH = skewed_graph()
BLOCK = sample_neighbors(GRAPH, [4, 299, 4, 80], 3, generator=seeded())


@vc.vertex
def contrast(v, x):
    return x[v] * sum(x[u] - x[v] for u in v.in_neighbors)


def by_indexing(block, x):
    src, dst = block.edge_index
    own = x[: block.num_dst]
    return own * torch.zeros_like(own).index_add(0, dst, x[src] - x[dst])


def features(block):
    return torch.randn(block.num_src, 2, dtype=torch.float64, generator=seeded(), requires_grad=True)


def with_gradient(function, block):
    x = features(block)
    out = function(block, x)
    return out, torch.autograd.grad(out.sin().sum(), x)


def assert_same_block(found, expected):
    assert type(found) is Block
    for name in "edge_index", "src_ids", "dst_ids", "edge_ids":
        assert torch.equal(getattr(found, name), getattr(expected, name))


@pytest.mark.emulated_too
def test_a_destination_reads_its_row_of_the_sources():
    torch.testing.assert_close(with_gradient(contrast, BLOCK), with_gradient(by_indexing, BLOCK))


def test_second_derivatives_reach_both_roles():
    assert torch.autograd.gradgradcheck(lambda x: contrast(BLOCK, x), features(BLOCK))


def test_the_interpreter_agrees():
    with vc.interpret():
        torch.testing.assert_close(with_gradient(contrast, BLOCK), with_gradient(by_indexing, BLOCK))


@pytest.mark.cpu_only
def test_torch_compile_takes_every_block_in_one_graph():
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(lambda g, x: contrast(g, x), backend=counter, fullgraph=True, dynamic=True)
    for block in BLOCK, *sample_neighbors(GRAPH, range(10, 20), [4, 4], generator=seeded()):
        torch.testing.assert_close(with_gradient(compiled, block), with_gradient(by_indexing, block))
    assert counter.frame_count == 1


@pytest.mark.parametrize("mode", [torch.no_grad, vc.interpret])
def test_no_other_length_or_graph_is_cut_to_fit(mode):
    own_row = vc.edge(lambda e, x: x[e.dst])
    x = torch.arange(BLOCK.num_src)
    with mode():
        assert torch.equal(own_row(BLOCK, x), BLOCK.edge_index[1])
        assert torch.equal(own_row(BLOCK, x[: BLOCK.num_dst]), BLOCK.edge_index[1])
        with pytest.raises(ValueError, match=f"`x` has {len(x) - 1} rows"):
            own_row(BLOCK, x[1:])
        with pytest.raises(ValueError, match=f"`x` has {len(x)} rows"):
            own_row(vc.Graph(BLOCK.edge_index, BLOCK.num_vertices), x)


def test_dropping_edges_leaves_a_block():
    mask = torch.arange(BLOCK.num_edges) % 2 == 0
    expected = Block(BLOCK.edge_index[:, mask], BLOCK.src_ids, BLOCK.num_dst, BLOCK.edge_ids[mask])
    assert_same_block(BLOCK.edge_subgraph(mask), expected)


def test_a_block_is_saved_with_its_ids():
    assert_same_block(pickle.loads(pickle.dumps(BLOCK)), BLOCK)
    file = io.BytesIO()
    torch.save(BLOCK, file)
    assert_same_block(torch.load(io.BytesIO(file.getvalue()), weights_only=True), BLOCK)


def test_format_1_loads_and_a_later_one_is_refused():
    state = {"format": 1, "edge_index": [[1], [0]], "src_ids": [8, 5], "num_dst": 1, "edge_ids": [3]}
    block = Block.__new__(Block)
    block.__setstate__(state)
    assert_same_block(block, Block([[1], [0]], [8, 5], 1, [3]))
    assert repr(block) == "Block(num_vertices=(2, 1), num_edges=1)"
    with pytest.raises(ValueError, match="block was saved in format 2"):
        block.__setstate__(state | {"format": 2})


def test_ids_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match="src_ids must be a vector that begins with the 2 destinations"):
        Block([[0], [0]], [8], 2, [3])
    with pytest.raises(ValueError, match=r"edge_ids must have shape \[1\]"):
        Block([[0], [0]], [8], 1, [3, 4])
