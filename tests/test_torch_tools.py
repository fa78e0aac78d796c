"""Models with kernels in PyTorch's profiler, data loaders and distributed training, in eager mode."""

import copy
import pickle

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import vicinal as vc
from tests.small_kernels import GRAPH, add_up, attend

pytestmark = pytest.mark.cpu_only


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.lin = nn.Linear(3, 3)
        self.in_order = self.gather.with_schedule(vc.Schedule(order="degrees"))

    @vc.vertex
    def gather(self, v, x):
        return sum(self.lin(x[u] - x[v]).tanh() for u in v.in_neighbors)

    def forward(self, graph, x):
        return self.gather(graph, x) + self.in_order(graph, x)


def sample(seed):
    generator = torch.Generator().manual_seed(seed)
    count = 5 + seed
    edges = torch.randint(count, (2, 4 * count), generator=generator)
    return vc.Graph(edges, count), torch.randn(count, 3, generator=generator)


def gradients(model, *arguments):
    model.zero_grad()
    model(*arguments).sum().backward()
    return [parameter.grad for parameter in model.parameters()]


def test_the_profiler_names_each_kernel_and_its_gradients():
    x = torch.randn(4, 3, requires_grad=True)
    with torch.profiler.profile() as profile:
        attend(GRAPH, add_up(GRAPH, x), x).sum().backward()
        torch.autograd.grad(add_up(GRAPH, x).sum(), x, create_graph=True)
    counts = {event.key: event.count for event in profile.key_averages() if event.key.startswith("vicinal::")}
    assert counts == {
        "vicinal::add_up": 2,
        "vicinal::attend": 1,
        "vicinal::gradient of attend": 1,
        "vicinal::gradient of add_up": 2,
    }


def test_a_graph_and_a_first_call_made_for_inference_serve_training():
    kernel = vc.vertex(lambda v, x: sum(x[u] ** 2 for u in v.in_neighbors))
    x = torch.ones(3, requires_grad=True)
    with torch.inference_mode():
        graph = vc.Graph(torch.tensor([[0, 0, 1], [1, 2, 2]]), 3)
        assert kernel(graph, x).tolist() == [0, 1, 2]
    kernel(graph, x).sum().backward()
    assert x.grad.tolist() == [4, 2, 0]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_rebinds_the_methods_that_a_model_keeps(clone):
    model = Layer()
    expected = gradients(model, *sample(0))
    twin = clone(model)
    nn.init.zeros_(model.lin.weight)
    torch.testing.assert_close(gradients(twin, *sample(0)), expected)


def smoothed(seed):
    graph, x = sample(seed)
    return graph, add_up(graph, x)


@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
def test_data_loader_workers_run_kernels_and_send_graphs(start):
    expected = [add_up(*smoothed(seed)) for seed in range(3)]
    loader = DataLoader(
        range(3),
        batch_size=None,
        collate_fn=smoothed,
        num_workers=1,
        multiprocessing_context=start,
        timeout=120,
    )
    torch.testing.assert_close([add_up(graph, x) for graph, x in loader], expected)


def train_one_step(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(rank)
    model = DistributedDataParallel(Layer())
    # The second step runs on the buckets that the first has rebuilt.
    torch.save([gradients(model, *sample(rank)) for _ in range(2)][1], folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_distributed_data_parallel_averages_over_each_ranks_graph(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_step, (tmp_path,), nprocs=2)
    torch.manual_seed(0)
    model = Layer()
    expected = [(a + b) / 2 for a, b in zip(gradients(model, *sample(0)), gradients(model, *sample(1)))]
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)
