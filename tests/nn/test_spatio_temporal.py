"""STConv and ASTGCN, against plain PyTorch."""

import pytest
import torch

import vicinal as vc
from benchmarks import references
from tests.nn.parity import compare, edges, rows
from vicinal.nn import _dense


def build(name, *args, **kwargs):
    torch.manual_seed(0)
    ours, plain = (getattr(library, name)(*args, **kwargs).double() for library in (vc.nn, references))
    plain.load_state_dict(ours.state_dict())
    return ours, plain


@pytest.mark.parametrize("least_bytes_to_fuse", [0, 1 << 30], ids=["fused", "unfused"])
def test_st_conv(least_bytes_to_fuse, monkeypatch):
    monkeypatch.setattr(_dense, "_LEAST_BYTES_TO_FUSE", least_bytes_to_fuse)
    ours, plain = layers = build("STConv", 11, 2, 4, 3, kernel_size=3, K=3)
    compare(layers, rows(2, 7, 11, 2), vc.Graph(edges(), 11), rows(40).abs())
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


@pytest.mark.parametrize("normalization", [None, "sym", "rw"])
def test_astgcn(normalization):
    compare(build("ASTGCN", 2, 2, 4, 3, 5, 2, 3, 4, 11, normalization), rows(2, 11, 2, 4), edges())


def test_astgcn_with_a_graph_for_each_step():
    graphs = [edges(), vc.Graph(edges(seed=1), 11).to_undirected()]
    compare(build("ASTGCN", 1, 2, 2, 3, 5, 1, 3, 2, 11, bias=False), rows(2, 11, 2, 2), graphs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: vc.nn.STConv(11, 2, 4, 3, 3, 2)(torch.ones(2, 4, 11, 2), edges()),
            "5 or more steps of time",
        ),
        (lambda: vc.nn.STConv(11, 2, 4, 3, 3, 2)(torch.ones(2, 5, 11, 3), edges()), "feature width of 3"),
        (lambda: vc.nn.ASTGCN(1, 2, 2, 3, 5, 3, 3, 4, 11), "time_strides=3 must divide len_input=4"),
        (lambda: vc.nn.ASTGCN(1, 2, 2, 3, 5, 1, 3, 4, 11)(torch.ones(2, 11, 3, 4), edges()), "2 features"),
        (
            lambda: vc.nn.ASTGCN(1, 2, 2, 3, 5, 1, 3, 4, 11)(torch.ones(2, 11, 2, 4), [edges()]),
            "g has 1 graphs",
        ),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
