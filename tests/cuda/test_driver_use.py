"""What Vicinal asks of the driver and of PyTorch's streams, as the emulator sees it."""

import pytest
import torch

import vicinal as vc
from tests.cuda.emulation import Stream
from tests.cuda.emulator import emulator
from tests.cuda.test_devices import look_up, moved
from tests.small_kernels import GRAPH, add_up, attend, gradients, leaves, randn
from tests.test_compiling import SOURCE, cache  # noqa: F401

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize("index", [0, 1])
def test_each_launch_goes_to_the_current_stream_of_the_graphs_device(runtime, index):
    graph, inputs = GRAPH.to(index), moved(leaves(), f"cuda:{index}")
    for stream in [0, 0x7F00_1234_5678]:
        runtime.stream = Stream(stream)
        with emulator().recording() as record:
            gradients(attend(graph, *inputs), inputs)
        assert len(record.launches) >= 2
        assert {(launch.device, launch.stream) for launch in record.launches} == {(index, stream)}


def test_a_graphs_memory_is_tied_to_every_stream_that_reads_it(runtime):
    graph, inputs = GRAPH.to("cuda"), moved(leaves(), "cuda")
    runtime.stream = early = Stream(1)
    output = attend(graph, *inputs)
    runtime.stream = late = Stream(2)
    gradients(output, inputs)
    # Two lists of endpoints, and four tensors for each sorted form.
    assert early.recorded == late.recorded and len(late.recorded) == 10


def test_a_capture_cannot_sort_edges_and_puts_off_faults(runtime):
    graph, (table, bad) = GRAPH.to("cuda"), moved([randn(4, 3), torch.arange(5)], "cuda")
    look_up(graph, table, bad)
    cold = GRAPH.to("cuda")
    runtime.is_capturing = True
    with pytest.raises(RuntimeError, match="run the same calls once before"):
        add_up(cold, table)
    add_up(graph, table)
    runtime.is_capturing = False
    with pytest.raises(IndexError):
        add_up(graph, table)


def run_new_kernel(device):
    kernel = vc.vertex(SOURCE)
    assert kernel(vc.Graph([[0], [1]], 2).to(device), torch.zeros(2, device=device), 7.0).tolist() == [0, 7]
    return tuple(kernel.cache_info())


@pytest.mark.usefixtures("runtime")
def test_cubins_are_kept_on_disk_for_each_architecture(cache):  # noqa: F811
    assert [run_new_kernel(device) for device in ["cuda:0", "cuda:0"]] == [(1, 0), (0, 1)]
    (entry,) = cache.iterdir()
    assert [run_new_kernel(device) for device in ["cuda:1", "cpu", "cuda:1"]] == [(1, 0), (1, 0), (0, 1)]
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [run_new_kernel(device) for device in ["cuda:0", "cuda:0"]] == [(1, 0), (0, 1)]


@pytest.mark.usefixtures("runtime")
def test_sizes_and_floats_load_no_new_module():
    kernel = vc.vertex(SOURCE)
    with emulator().recording() as record:
        for size in [1, 7, 300]:
            graph = vc.Graph(torch.randint(size, [2, 3 * size]), size).to("cuda")
            kernel(graph, torch.zeros(size, 4, device="cuda"), 1 / size)
    assert len(record.sources) == sum(kernel.cache_info()) == 1
