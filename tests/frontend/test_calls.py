"""What a call reads, when it traces again, and how a bad one fails."""

import copy
import gc
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import vicinal as vc
from tests.frontend.reference import GRAPH, E, N, rand

SCALE = 2.0
ONES = torch.ones(N)


def double(a):
    return 2 * a


def triple(a):
    return 3 * a


@vc.vertex
def weighted(v, x, w, scale=1.0):
    return scale * sum(w[e] * x[e.src] for e in v.in_edges)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(2.0))

    @vc.vertex
    def forward(self, v, x):
        return x[v] * self.weight if self.training else x[v]


def test_globals_and_cells_are_read_at_each_call(monkeypatch):
    shift = 0
    kernel = vc.vertex(lambda v, x: double(x[v]) * SCALE + shift)
    assert kernel(GRAPH, ONES)[0] == 4
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert kernel(GRAPH, ONES)[0] == 10
    shift = torch.tensor(1.0)
    assert kernel(GRAPH, ONES)[0] == 11
    monkeypatch.setattr(double, "__code__", triple.__code__)
    assert kernel(GRAPH, ONES)[0] == 16
    monkeypatch.setitem(globals(), "double", torch.neg)
    assert kernel(GRAPH, ONES)[0] == -4


def test_a_new_global_shadows_a_builtin(monkeypatch):
    kernel = vc.vertex(lambda v, x: abs(x[v]))
    assert kernel(GRAPH, ONES)[0] == 1
    monkeypatch.setitem(globals(), "abs", triple)
    assert kernel(GRAPH, ONES)[0] == 3


def test_methods_read_their_own_instance():
    layer = Layer()
    twin = copy.deepcopy(layer)
    twin.weight.data.fill_(7)
    assert layer(GRAPH, ONES)[0] == 2
    assert pickle.loads(pickle.dumps(twin))(GRAPH, x=ONES)[0] == 7
    assert Layer.forward(layer.eval(), v=GRAPH, x=ONES)[0] == 1
    twin(GRAPH, ONES).sum().backward()
    assert (twin.weight.grad, layer.weight.grad) == (N, None)
    assert twin.forward.explain(GRAPH, ONES).llvm


def test_sizes_floats_and_plain_integers_do_not_recompile():
    kernel = vc.vertex(lambda v, x, scale, source, f: f(x[v]) * scale / x.shape[0] + (v.id == source))
    for n in range(2, 40):
        result = kernel(vc.Graph([[0], [1]], n), torch.ones(n), n / 2, n - 1, lambda a: a + 1)
        assert result.tolist() == [1] * (n - 1) + [2]
    assert len(kernel._traces) == 1
    assert sum(kernel.cache_info()) == 1


def test_integers_that_shape_the_code_are_guarded_and_bounded():
    kernel = vc.vertex(lambda v, x, k: x[v] if k % 2 else -x[v])
    assert [kernel(GRAPH, ONES, k)[0] for k in range(200)] == [-1, 1] * 100
    assert len(kernel._traces) == 64
    assert sum(kernel.cache_info()) == 2


def test_a_shared_tensor_is_guarded_by_its_whole_shape():
    kernel = vc.vertex(lambda v, t: t.sum())
    assert [kernel(GRAPH, torch.ones(n))[0] for n in (2, 3, 2)] == [2, 3, 2]


def test_the_cache_keeps_nothing_of_the_callers_alive():
    kernel = vc.vertex(lambda v, x, f, g: g(f(x[v])))
    x, module = torch.ones(N, 3), nn.LayerNorm(3)
    kernel(GRAPH, x, module, lambda a, x=x: a + x[0])
    references = [weakref.ref(each) for each in (x, module, module.weight)]
    del x, module
    gc.collect()
    assert [each() for each in references] == [None] * 3


def test_arrays_in_arrays_out():
    x, w = np.arange(N * 2.0).reshape(N, 2), np.ones(E)
    expected = weighted(GRAPH, torch.tensor(x), w, np.float32(2))
    frozen = x[::-1].copy()[::-1]
    frozen.flags.writeable = False
    for array in (x, frozen, x.astype(">f8")):
        result = weighted(GRAPH, array, w, 2.0)
        assert isinstance(result, np.ndarray)
        np.testing.assert_array_equal(result, expected.numpy())


def test_threads_share_a_cold_kernel():
    kernel = vc.vertex(lambda v, x, k: x[v].sum() * (k % 3))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda k: kernel(GRAPH, torch.ones(N, 2), k)[0].item(), range(60))
    assert list(results) == [0, 2, 4] * 20


def test_kernels_copy_and_pickle_by_reference():
    assert copy.deepcopy(weighted) is weighted
    assert pickle.loads(pickle.dumps(weighted)) is weighted
    from_text = pickle.loads(pickle.dumps(vc.vertex("lambda v, x: x[v] * math.pi")))
    assert from_text(GRAPH, ONES)[0].item() == pytest.approx(math.pi)


def test_errors_name_the_path_to_a_captured_tensor():
    model = nn.Sequential(nn.LayerNorm(3).to("meta"))
    with pytest.raises(ValueError, match=r"`f\[0\]\.weight` is on meta, but the graph is on cpu"):
        vc.vertex(lambda v, x, f: f(x[v]))(GRAPH, torch.ones(N, 3), model)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((GRAPH.edge_index, ONES, rand(E)), TypeError, "takes a vc.Graph in place of `v`"),
        ((GRAPH, ONES), TypeError, "missing a required argument: 'w'"),
        ((GRAPH, rand(N + 1), rand(E)), ValueError, "`x` has 6 rows.*each vertex.*has 5"),
        ((GRAPH, ONES, ONES), ValueError, "`w` has 5 rows.*each edge.*has 11"),
        ((vc.Graph([[0], [1]], (3, N)), ONES, rand(1)), ValueError, "`x` has 5 rows.*each source vertex"),
        ((GRAPH, ONES.to(torch.uint8), rand(E)), TypeError, "`x` is torch.uint8"),
        ((GRAPH, ONES.to_sparse(), rand(E)), ValueError, "`x` must be a dense tensor"),
        ((GRAPH, ONES.to("meta"), rand(E)), ValueError, "`x` is on meta, but the graph is on cpu"),
        ((GRAPH, np.array(["a"] * N), rand(E)), TypeError, "`x` is .* of <U1"),
    ],
)
def test_a_bad_call_names_the_argument(args, error, message):
    weighted(GRAPH, ONES, rand(E))
    with pytest.raises(error, match=message):
        weighted(*args)
