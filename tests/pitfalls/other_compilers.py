"""A script that imports and uses the libraries that it is given, in that order, and then uses each again.

Numba and Triton each bring a copy of LLVM, and scikit-learn one of OpenMP.
"""

import ctypes
import signal
import sys

import numpy as np


def process_state():
    """Each signal's handler as the system has it, the blocked signals, and the floating-point modes."""
    import torch

    libc, action = ctypes.CDLL(None), (ctypes.c_size_t * 32)()
    handlers = [(libc.sigaction(number, None, action), action[0]) for number in signal.valid_signals()]
    # On each of PyTorch's threads: whether subnormal numbers survive, and which way a third is rounded.
    numbers = torch.tensor([2**10, 0x3F800000, -0x40800000], dtype=torch.int32).view(torch.float32)
    thirds = (numbers.repeat(100_000) / 3).view(torch.int32).unique().tolist()
    return handlers, signal.pthread_sigmask(signal.SIG_BLOCK, []), thirds


def use_vicinal(width):
    import torch

    torch.set_num_threads(2)
    before = process_state()
    import vicinal as vc

    graph = vc.Graph(torch.randint(999, [2, 99_999]), 999)
    x = torch.zeros(999, width, requires_grad=True)
    vc.vertex(lambda v, x: sum(x[u].exp() for u in v.in_neighbors))(graph, x).sum().backward()
    assert torch.equal(x.grad[:, 0].long(), graph.out_degree)
    assert process_state() == before


def use_numba(width):
    import numba

    assert numba.njit(lambda a: a + width)(1) == width + 1


def use_sklearn(width):
    from sklearn.cluster import KMeans

    points = np.repeat([[0.0], [width]], 1000, axis=0)
    assert sorted(KMeans(2).fit(points).cluster_centers_.flat) == [0, width]


def use_triton(width):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    @triton.jit
    def fill(out, value: triton.language.constexpr):
        triton.language.store(out, value)

    source = ASTSource(fill, {"out": "*i32", "value": "constexpr"}, {"value": width})
    assert "st.global" in triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]


if __name__ == "__main__":
    for width in (16, 32):
        for name in sys.argv[1:]:
            globals()[f"use_{name}"](width)
            print(name)
