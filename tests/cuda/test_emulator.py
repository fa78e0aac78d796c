"""The emulator computes what CUDA would, and objects where CUDA would or where it promises nothing."""

import ctypes
from ctypes import byref, c_char_p, c_longlong, c_size_t, c_void_p

import pytest
import torch

from tests.cuda.emulator import Launch, emulator

pytestmark = pytest.mark.cpu_only


def call(function, *arguments):
    library, name = emulator().library, c_char_p()
    if result := getattr(library, function)(*arguments):
        library.cuGetErrorName(result, byref(name))
        raise RuntimeError(name.value.decode())


def context_of(device):
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@pytest.fixture(autouse=True)
def _current_context():
    call("cuCtxPushCurrent_v2", context_of(0))
    yield
    call("cuCtxPopCurrent_v2", None)


def load(body, architecture=b"sm_90", name=b"kernel"):
    source = f'extern "C" __global__ void __launch_bounds__(64) kernel(float* out, long long n) {{\n{body}}}'
    program, size, module, function = c_void_p(), c_size_t(), c_void_p(), c_void_p()
    call("nvrtcCreateProgram", byref(program), source.encode(), None, 0, None, None)
    call("nvrtcCompileProgram", program, 2, (c_char_p * 2)(b"-arch=" + architecture, b"--fmad=false"))
    call("nvrtcGetCUBINSize", program, byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    call("nvrtcGetCUBIN", program, cubin)
    call("nvrtcDestroyProgram", byref(program))
    call("cuModuleLoadData", byref(module), cubin)
    call("cuModuleGetFunction", byref(function), module, name)
    return function


def launch(function, grid=(1, 1), threads=64, n=0, stream=0):
    out = torch.zeros(64)
    arguments = c_void_p(out.data_ptr()), c_longlong(n)
    parameters = (c_void_p * 2)(*map(ctypes.addressof, arguments))
    call("cuLaunchKernel", function, *grid, 1, threads, 1, 1, 0, c_void_p(stream), parameters, None)
    return out.tolist()


def test_groups_of_a_warp_shuffle_apart():
    body = """
    const int lane = threadIdx.x % 8, group = threadIdx.x / 8;
    if (group == 2) return;
    double x = threadIdx.x;
    for (int step = 0; step < group; ++step) x = __shfl_sync(0xffu << group % 4 * 8, x, lane + 1, 8);
    out[threadIdx.x] = x;"""
    expected = [(group != 2) * (8 * group + (lane + group) % 8) for group in range(8) for lane in range(8)]
    assert launch(load(body)) == expected


@pytest.mark.parametrize("barrier", ["__syncthreads()", "__syncwarp(~0u)", ""])
def test_only_a_barrier_orders_shared_memory(barrier):
    body = f"__shared__ float s[64]; s[threadIdx.x] = n; {barrier}; out[threadIdx.x] = s[threadIdx.x ^ 1];"
    function = load(body)
    assert [launch(function, n=3) == [3] * 64 for _ in range(3)] == [bool(barrier)] * 3


def test_blocks_run_once_each_in_varying_order():
    function = load("if (threadIdx.x == 0) out[int(++out[0])] = blockIdx.y * gridDim.x + blockIdx.x;")
    first, second = (launch(function, grid=(9, 7))[1:] for _ in range(2))
    assert first != second and sorted(first) == sorted(second) == list(range(63))


def test_halves_round_to_nearest_even():
    values = launch(load("out[threadIdx.x] = half_to_float(float_to_half(2048 + threadIdx.x));"))
    assert values == torch.arange(2048, 2112).half().tolist()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (threadIdx.x != 5) __syncwarp(~0u);", "exited or waits elsewhere"),
        ("if (threadIdx.x % 2) __syncwarp(~0u);\nelse __syncwarp(~0u);", "exited or waits elsewhere"),
        ("if (threadIdx.x % 2) __syncthreads();\nelse __syncthreads();", "another __syncthreads"),
        ("__syncwarp(1u);", "own mask leaves it out"),
        ("if (threadIdx.x < 4) __shfl_sync(15u, n, 4, 8);", "reads a lane that its mask leaves out"),
        ("__shfl_sync(~0u, n, 0, 3);", "power of two"),
        ("struct alignas(16) V { float x[4]; }; *(V*)(out + 1) = V{};", "line 2, .* misaligned"),
        ("struct alignas(16) V { float x[4]; }; V v = *(V*)(out + 2); *out = v.x[0];", "misaligned"),
        ("float row[4]; row[n + 4] = 0;", "outside its array"),
    ],
)
def test_what_cuda_leaves_undefined_fails_the_launch_and_the_next_one_runs(body, message):
    with pytest.raises(RuntimeError, match=f"LAUNCH_FAILED.*{message}"):
        launch(load(body))
    assert launch(load("out[threadIdx.x] = n;"), n=2) == [2] * 64


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: launch(load(""), grid=(0, 1)), "empty launch"),
        (lambda: launch(load(""), grid=(1, 65536)), "too large"),
        (lambda: launch(load(""), threads=65), "launch bound"),
        (lambda: load("", name=b"other"), "NOT_FOUND"),
        (lambda: load("", architecture=b"sm_80"), "NO_BINARY_FOR_GPU"),
        (lambda: load("nonsense"), "INVALID_IMAGE"),
        (lambda: context_of(2), "INVALID_DEVICE"),
    ],
)
def test_the_driver_refuses(mistake, message):
    with pytest.raises(RuntimeError, match=message):
        mistake()


def test_a_function_runs_only_in_its_own_context():
    function = load("")
    call("cuCtxPopCurrent_v2", None)
    with pytest.raises(RuntimeError, match="no current context"):
        launch(function)
    call("cuCtxPushCurrent_v2", context_of(1))
    with pytest.raises(RuntimeError, match="another context"):
        launch(function)


def test_sources_and_launches_are_recorded():
    with emulator().recording() as record:
        launch(load("/* seen */"), grid=(3, 2), threads=32, stream=77)
    assert ["/* seen */" in source for source in record.sources] == [True]
    assert record.launches == [Launch(device=0, name="kernel", stream=77, blocks=6, threads=32)]
