"""The core convolutions against PyG's: outputs, gradients and initial values."""

import pytest
import torch
import torch_geometric
from torch import nn
from torch.utils._pytree import tree_map_only

import vicinal as vc
from tests.nn.parity import build, compare, edges, rows
from vicinal.nn import _dense

N, M, E = 11, 7, 40
EDGES, BIPARTITE = edges(N), edges(N, M)


def mlp(width=4):
    return nn.Sequential(nn.Linear(width, 5), nn.Tanh(), nn.Linear(5, 3))


def weights():
    return rows(E).abs() + 0.1


def plain():
    return rows(N, 4), EDGES


def weighted():
    return *plain(), weights()


def featured():
    return *plain(), rows(E, 2)


def batched():
    return rows(2, 3, N, 4), EDGES, weights()


def paired():
    return (rows(N, 4), rows(M, 2)), BIPARTITE


def sources_only():
    return (rows(N, 4), None), BIPARTITE


def case(name, *args, call=plain, options=None, **kwargs):
    words = [name, *(str(arg) for arg in args if not isinstance(arg, nn.Module)), *kwargs, call.__name__]
    return pytest.param(name, args, kwargs, call, options or {}, id="-".join(words))


WEIGHTS = {"return_attention_weights": True}
# From 4 to 1 columns a layer multiplies before it sums, and from 4 to 6 after.
CASES = [
    case("GCNConv", 4, 1),
    case("GCNConv", 4, 6, bias=False),
    case("GCNConv", 4, 6, add_self_loops=False),
    case("GCNConv", 4, 6, normalize=False),
    case("GCNConv", 4, 6, normalize=False, call=weighted),
    case("GCNConv", 4, 6, add_self_loops=False, call=weighted),
    case("GCNConv", 4, 6, improved=True, cached=True, call=weighted),
    case("GCNConv", 4, 1, call=batched),
    case("GCN2Conv", 4, 0.1, 0.5, 2, call=lambda: (rows(N, 4), *plain())),
    case("GCN2Conv", 4, 0.2, shared_weights=False, call=lambda: (rows(N, 4), *weighted())),
    case("APPNP", 3, 0.1),
    case("APPNP", 2, 0.2, add_self_loops=False, call=weighted),
    case("SGConv", 4, 1, 2),
    case("SGConv", 4, 6, 3, cached=True, call=weighted),
    case("TAGConv", 4, 1),
    case("TAGConv", 4, 6, 2, normalize=False, bias=False, call=weighted),
    case("ChebConv", 4, 1, 1),
    case("ChebConv", 4, 1, 4),
    case("ChebConv", 4, 6, 4, call=weighted),
    case("ChebConv", 4, 6, 3, None, call=weighted),
    case("ChebConv", 4, 6, 2, "rw", call=batched, options={"lambda_max": 1.5}),
    case("ChebConv", 4, 6, 3, call=lambda: (*weighted(), torch.arange(N) // 6, rows(2).abs() + 1)),
    case("SAGEConv", 4, 1),
    case("SAGEConv", 4, 6, project=True, bias=False),
    case("SAGEConv", 4, 2, normalize=True),
    case("SAGEConv", 4, 1, "max", root_weight=False),
    case("SAGEConv", 4, 3, ["min", "sum", "var", "std"]),
    case("SAGEConv", (4, 2), 1, call=paired),
    case("SAGEConv", 4, 6, call=sources_only, options={"size": (N, M)}),
    case("SAGEConv", 4, 6, call=lambda: batched()[:2]),
    case("GraphConv", 4, 1, call=weighted),
    case("GraphConv", (4, 2), 6, "mean", call=lambda: (*paired(), weights())),
    case("GINConv", mlp(), 0.3, True),
    case("GINConv", mlp(), aggr="max", call=sources_only, options={"size": (N, M)}),
    case("GINEConv", mlp(), 0.1, call=lambda: (*plain(), rows(E, 4))),
    case("GINEConv", mlp(), train_eps=True, edge_dim=2, call=featured),
    case("GATConv", 4, 3, 2),
    case("GATConv", 4, 3, 2, False, 0.1, add_self_loops=False, bias=False, residual=True),
    case("GATConv", 4, 3, 2, edge_dim=2, call=featured, options=WEIGHTS),
    case("GATConv", 4, 3, edge_dim=1, fill_value=0.5, call=weighted),
    case("GATConv", (4, 2), 3, 2, residual=True, call=paired),
    case("GATConv", 4, 3, 2, call=sources_only, options={"size": (N, M)}),
    case("GATv2Conv", 4, 3, 2, share_weights=True),
    case(
        "GATv2Conv",
        (4, 2),
        3,
        2,
        False,
        edge_dim=2,
        fill_value="max",
        residual=True,
        call=lambda: (*paired(), rows(E, 2)),
        options=WEIGHTS,
    ),
    case("TransformerConv", 4, 3, 2),
    case("TransformerConv", 4, 3, 2, False, beta=True, edge_dim=2, call=featured),
    case("TransformerConv", (4, 2), 3, root_weight=False, bias=False, call=paired, options=WEIGHTS),
    case("AGNNConv"),
    case("AGNNConv", False, False),
]
each_case = pytest.mark.parametrize(("name", "args", "kwargs", "call", "options"), CASES)


@each_case
def test_outputs_and_gradients_are_pygs(name, args, kwargs, call, options):
    compare(build(name, *args, **kwargs), *call(), **options)


@each_case
def test_one_seed_gives_pygs_initial_values(name, args, kwargs, call, options):
    def initial(library):
        torch.manual_seed(3)
        layer = getattr(library, name)(*args, **kwargs)
        return {key: value.clone() for key, value in layer.state_dict().items()}

    ours, theirs = initial(vc.nn), initial(torch_geometric.nn)
    assert list(ours) == list(theirs)  # an optimiser's state goes by this order
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("name", "args", "call"),
    [
        ("GCNConv", (4, 6), plain),
        ("SAGEConv", (4, 1), plain),
        ("SAGEConv", (4, 6), plain),
        ("TAGConv", (4, 6, 1), plain),
        ("GATConv", (4, 3, 2), plain),
        ("GATConv", ((4, 2), 3, 2), paired),
    ],
)
def test_large_inputs_have_their_products_in_kernels(name, args, call, monkeypatch):
    monkeypatch.setattr(_dense, "_LEAST_BYTES_TO_FUSE", 0)
    layers = build(name, *args)
    with torch.profiler.profile() as profile:
        layers[0](*call())
    assert "aten::linear" not in {event.name for event in profile.events()}
    compare(layers, *call())


@pytest.mark.unrouted
@pytest.mark.skipif("config.option.device != 'cuda'", reason="needs a GPU, and --device=cuda")
def test_layers_and_inputs_on_a_gpu():
    for name, args, kwargs, call, options in (each.values for each in CASES):
        ours, theirs = build(name, *args, **kwargs)
        # PyG stays on the CPU: on a GPU, chance decides which of a vertex's two loops keeps its weight.
        ours.cuda().register_forward_pre_hook(lambda _, x: tree_map_only(torch.Tensor, torch.Tensor.cuda, x))
        compare((ours, theirs), *call(), **options)
