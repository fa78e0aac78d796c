"""What only a GPU can show: work that really is asynchronous, CUDA graphs, and PyTorch's own CUDA state."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import vicinal as vc
from tests.cuda.test_devices import look_up, moved
from tests.small_kernels import GRAPH, add_up, attend, dropped, gradients, leaves, randn

pytestmark = [
    pytest.mark.unrouted,
    pytest.mark.skipif("config.option.device != 'cuda'", reason="needs a GPU, and --device=cuda"),
]

_BUSY_CYCLES = 200_000_000


def captured(function):
    """The CUDA graph of a call, and the tensors that its replays write."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()
    torch.cuda.synchronize()
    recording = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        results = function()
    return recording, results


def test_kernels_queue_behind_the_work_of_a_side_stream():
    graph, x = GRAPH.to("cuda"), torch.zeros(4, device="cuda")
    add_up(graph, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(_BUSY_CYCLES)
        assert add_up(graph, x.fill_(1)).tolist() == [2, 3, 0, 0]


def test_a_graph_freed_while_another_stream_reads_it():
    graph, x = GRAPH.to("cuda"), torch.ones(4, device="cuda")
    add_up(graph, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(_BUSY_CYCLES)
        output = add_up(graph, x)
    del graph
    reusing = [torch.zeros(6, dtype=torch.int32, device="cuda") for _ in range(64)]
    torch.cuda.synchronize()
    assert output.tolist() == [2, 3, 0, 0] and not any(each.any() for each in reusing)


def test_forward_and_backward_replay_on_new_values():
    graph, inputs = GRAPH.to("cuda"), moved(leaves(), "cuda")

    def train():
        output = attend(graph, *inputs)
        return output.detach(), *gradients(output, inputs)

    recording, results = captured(train)
    inputs[0].detach().copy_(randn(4, 3, seed=5))
    recording.replay()
    assert all(map(torch.equal, results, train()))


def test_each_replay_draws_a_new_mask():
    graph, x = GRAPH.to("cuda"), torch.ones(4, 64, device="cuda")
    recording, output = captured(lambda: dropped(graph, x, 0.5))
    recording.replay()
    first = output.clone()
    recording.replay()
    assert output.unique().tolist() == [0, 2] and not torch.equal(output, first)


def test_a_fault_in_a_replay_is_raised_by_a_later_call():
    graph, (table, kind) = GRAPH.to("cuda"), moved([randn(4, 3), torch.arange(5) % 4], "cuda")
    recording, _ = captured(lambda: look_up(graph, table, kind))
    recording.replay()
    vc.synchronize()
    kind.fill_(4)
    recording.replay()
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="the rows of `table`"):
        add_up(graph, table)


def test_dropout_leaves_the_cpu_generator_alone():
    before = torch.get_rng_state()
    dropped(GRAPH.to("cuda"), torch.ones(4, device="cuda"), 0.5)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_replay_dropout(reentrant):
    graph, x = GRAPH.to("cuda"), torch.ones(4, 64, device="cuda", requires_grad=True)
    output = checkpoint(lambda x: dropped(graph, x, 0.5) ** 2, x, use_reentrant=reentrant)
    output.sum().backward()
    assert torch.equal(x.grad, torch.zeros_like(x).index_add(0, graph.edge_index[0], 2 * output))


@pytest.mark.parametrize(("location", "device"), [(None, "cuda:0"), ("cpu", "cpu")])
def test_torch_load_honours_map_location(location, device):
    file = io.BytesIO()
    torch.save(GRAPH.to("cuda"), file)
    file.seek(0)
    loaded = torch.load(file, map_location=location, weights_only=True)
    assert (loaded.device, loaded.edge_index.tolist()) == (torch.device(device), GRAPH.edge_index.tolist())


def test_steps_on_fresh_graphs_leave_no_memory_behind():
    inputs = moved(leaves(), "cuda")

    def allocated_after(steps):
        for _ in range(steps):
            gradients(attend(GRAPH.to("cuda"), *inputs), inputs)
        return torch.cuda.memory_allocated()

    assert allocated_after(2) >= allocated_after(1000)


def test_threads_that_have_no_context_yet():
    graph, x = GRAPH.to("cuda"), torch.ones(4, device="cuda")
    kernel = vc.vertex(lambda v, x, scale: scale * sum(x[u] for u in v.in_neighbors))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda scale: kernel(graph, x, scale)[1].item(), range(32)))
    assert results == list(range(0, 96, 3))


def test_products_on_buffers_of_several_chunks():
    kernel = vc.vertex(lambda v, x, w: (x[v] @ w, x[v] + 1))
    x, w = (torch.randint(-2, 3, shape, device="cuda").double() for shape in [(600_000, 12), (12, 12)])
    out, _ = kernel(vc.Graph([], len(x)).to("cuda"), x.requires_grad_(), w.requires_grad_())
    found = [out, *torch.autograd.grad(out, [x, w], x)]
    torch.testing.assert_close(found, [x @ w, x @ w.T, x.T @ x], rtol=0, atol=0)
