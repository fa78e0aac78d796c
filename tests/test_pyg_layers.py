"""Every message-passing layer of PyG gives its own outputs and gradients once it is accelerated."""

import copy
import inspect
import warnings
from pathlib import Path

import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only
from torch_geometric.data import HeteroData
from torch_geometric.nn import conv

import vicinal as vc
from vicinal.pyg import _attempts

N, E, F = 23, 92, 6
ALL = {
    name: cls
    for name, cls in inspect.getmembers(conv, inspect.isclass)
    if issubclass(cls, conv.MessagePassing) and cls is not conv.MessagePassing and name == cls.__name__
}
NEED_OTHER_PACKAGES = {"FusedGATConv", "PANConv", "SplineConv"}
STAY_IN_PYG = {"MeshCNNConv": "`__getitem__` on rows of edges in a way that mixes edges"}
METADATA = ["a", "b"], [("a", "to", "b"), ("b", "to", "a"), ("a", "self", "a")]


@pytest.fixture(autouse=True)
def _doubles():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture(params=["passing", "forward"])
def reach(request, monkeypatch):
    """With "forward", any features count as large, so that the work around `propagate` is deferred too."""
    if request.param == "forward":
        monkeypatch.setattr(_attempts, "_LARGE_BYTES", 0)


def edges(sources=N - 2, destinations=N - 2, count=E):
    """With self loops, and with the last two vertices left out. No edge repeats, so no maximum ties."""
    pairs = torch.randperm(sources * destinations)[:count]
    return torch.stack([pairs // destinations, pairs % destinations])


def x(width=F, *middle):
    return torch.randn(N, *middle, width)


def mlp(first, last):
    return nn.Sequential(nn.Linear(first, 8), nn.Tanh(), nn.Linear(8, last))


def plain():
    return x(), edges()


def weighted():
    return x(), edges(), torch.rand(E) + 0.5


def attributed(width=3):
    return x(), edges(), torch.randn(E, width)


def typed():
    return x(), edges(), torch.randint(3, (E,))


def heterogeneous():
    return {"a": x(), "b": x()}, {kind: edges() for kind in METADATA[1]}


def mesh():
    return x(), torch.stack([torch.randint(N, (4 * N,)), torch.arange(N).repeat_interleave(4)])


def pna(**options):
    aggregators = ["mean", "min", "max", "std", "sum", "var"]
    scalers = ["identity", "amplification", "attenuation"]
    return gnn.PNAConv(F, 4, aggregators, scalers, torch.tensor([2, 5, 9, 4]), **options)


# The layers that take (F, 4) and `plain()` need no entry.
CASES = {
    "AGNNConv": lambda: (gnn.AGNNConv(), plain()),
    "APPNP": lambda: (gnn.APPNP(3, 0.1), weighted()),
    "ARMAConv": lambda: (gnn.ARMAConv(F, 4, num_stacks=2, num_layers=2), weighted()),
    "CGConv": lambda: (gnn.CGConv(F, 3, batch_norm=True), attributed()),
    "ChebConv": lambda: (gnn.ChebConv(F, 4, 3), weighted()),
    "DNAConv": lambda: (gnn.DNAConv(F, heads=2), (x(F, 3), edges())),
    "DynamicEdgeConv": lambda: (gnn.DynamicEdgeConv(mlp(2 * F, 4), k=3), (x(),)),
    "EGConv": lambda: (gnn.EGConv(F, 8, ["symnorm", "mean", "max", "std"], 2, 2), plain()),
    "EdgeConv": lambda: (gnn.EdgeConv(mlp(2 * F, 4)), plain()),
    "FAConv": lambda: (gnn.FAConv(F), (x(), x(), edges())),
    "FastRGCNConv": lambda: (gnn.FastRGCNConv(F, 4, 3, num_bases=2), typed()),
    "FeaStConv": lambda: (gnn.FeaStConv(F, 4, heads=2), plain()),
    "FiLMConv": lambda: (gnn.FiLMConv(F, 4, num_relations=3), typed()),
    "GATConv": lambda: (gnn.GATConv(F, 4, heads=2, edge_dim=3), attributed()),
    "GATv2Conv": lambda: (gnn.GATv2Conv(F, 4, heads=2, edge_dim=3), attributed()),
    "GCN2Conv": lambda: (gnn.GCN2Conv(F, 0.1, 0.5, 1), (x(), x(), edges())),
    "GCNConv": lambda: (gnn.GCNConv(F, 4), weighted()),
    "GENConv": lambda: (gnn.GENConv(F, 4, learn_t=True, edge_dim=3), attributed()),
    "GINConv": lambda: (gnn.GINConv(mlp(F, 4), train_eps=True), plain()),
    "GINEConv": lambda: (gnn.GINEConv(mlp(F, 4), edge_dim=3), attributed()),
    "GMMConv": lambda: (gnn.GMMConv(F, 4, 3, 5), attributed()),
    "GatedGraphConv": lambda: (gnn.GatedGraphConv(8, 2), weighted()),
    "GeneralConv": lambda: (gnn.GeneralConv(F, 4, 3, heads=2, attention=True), attributed()),
    "GravNetConv": lambda: (gnn.GravNetConv(F, 4, 2, 5, k=3), (x(),)),
    "HANConv": lambda: (gnn.HANConv(F, 4, METADATA, heads=2), heterogeneous()),
    "HEATConv": lambda: (
        gnn.HEATConv(F, 4, 2, 3, 5, 3, 4, heads=2),
        (x(), edges(), torch.randint(2, (N,)), torch.randint(3, (E,)), torch.randn(E, 3)),
    ),
    "HGTConv": lambda: (gnn.HGTConv(F, 4, METADATA, heads=2), heterogeneous()),
    "HypergraphConv": lambda: (gnn.HypergraphConv(F, 4), (x(), edges(N, 7))),
    "LGConv": lambda: (gnn.LGConv(), plain()),
    "MeshCNNConv": lambda: (gnn.MeshCNNConv(F, 4), mesh()),
    "NNConv": lambda: (gnn.NNConv(F, 4, mlp(3, F * 4), aggr="mean"), attributed()),
    "PDNConv": lambda: (gnn.PDNConv(F, 4, 3, 5), attributed()),
    "PNAConv": lambda: (pna(edge_dim=3, towers=2), attributed()),
    "PPFConv": lambda: (gnn.PPFConv(mlp(F + 4, 4)), (x(), x(3), x(3), edges())),
    "PointGNNConv": lambda: (gnn.PointGNNConv(mlp(F, 3), mlp(F + 3, 4), mlp(4, F)), (x(), x(3), edges())),
    "PointNetConv": lambda: (gnn.PointNetConv(mlp(F + 3, 4)), (x(), x(3), edges())),
    "PointTransformerConv": lambda: (gnn.PointTransformerConv(F, 4, attn_nn=mlp(4, 4)), (x(), x(3), edges())),
    "RGATConv": lambda: (gnn.RGATConv(F, 4, 3, heads=2), typed()),
    "RGCNConv": lambda: (gnn.RGCNConv(F, 4, 3), typed()),
    "ResGatedGraphConv": lambda: (gnn.ResGatedGraphConv(F, 4, edge_dim=3), attributed()),
    "SSGConv": lambda: (gnn.SSGConv(F, 4, 0.1, K=2), plain()),
    "SignedConv": lambda: (gnn.SignedConv(F, 4, first_aggr=True), (x(), edges(), edges())),
    "SimpleConv": lambda: (gnn.SimpleConv("max", "self_loop"), weighted()),
    "SuperGATConv": lambda: (gnn.SuperGATConv(F, 4, heads=2), (x(), edges(), edges())),
    "TransformerConv": lambda: (gnn.TransformerConv(F, 4, heads=2, edge_dim=3, beta=True), attributed()),
    "WLConvContinuous": lambda: (gnn.WLConvContinuous(), plain()),
}


def results_of(model, args, kwargs):
    """Outputs, then the gradients of the floating inputs and of the parameters."""
    args = tree_map_only(torch.Tensor, lambda x: x.detach().requires_grad_(x.is_floating_point()), args)
    torch.manual_seed(1)
    outputs = tree_leaves(model(*args, **kwargs))
    leaves = [x for x in [*tree_leaves(args), *model.parameters()] if torch.is_tensor(x) and x.requires_grad]
    loss = sum(y.sin().sum() for y in outputs if y.requires_grad and not y.is_sparse_csr and not y.is_sparse)
    return outputs, torch.autograd.grad(loss, leaves, allow_unused=True, materialize_grads=True)


def check(model, args, strict=True, **kwargs):
    fast = vc.pyg.accelerate(copy.deepcopy(model), strict=strict)
    expected = results_of(model, args, kwargs)
    for _ in range(2):  # the second call reuses what the first derived
        torch.testing.assert_close(results_of(fast, args, kwargs), expected, rtol=1e-7, atol=1e-8)
    report = vc.pyg.report(fast)
    assert report and (not strict or all(record.compiled for record in report.values())), report
    return fast


def nearest(sources, queries, _source_starts, _query_starts, k, *_):
    """In place of pyg-lib's."""
    found = torch.cdist(queries, sources).topk(k, largest=False).indices
    return torch.stack([torch.arange(len(queries)).repeat_interleave(k), found.flatten()])


@pytest.mark.parametrize("name", sorted(ALL.keys() - NEED_OTHER_PACKAGES))
def test_layer(name, reach, monkeypatch):
    monkeypatch.setattr("torch_geometric.typing.WITH_KNN", True)
    monkeypatch.setattr(torch.ops.pyg, "knn", nearest, raising=False)
    layer, args = CASES[name]() if name in CASES else (ALL[name](F, 4), plain())
    if name in STAY_IN_PYG:
        with pytest.warns(UserWarning, match=STAY_IN_PYG[name]):
            check(layer, args, strict=False)
    else:
        check(layer, args)


def test_the_table_in_the_docs_has_every_layer():
    lines = (Path(__file__).parents[1] / "docs/pyg.md").read_text().splitlines()
    rows = {
        start: set(
            next(line for line in lines if line.startswith(f"| {start}"))
            .split("|")[2]
            .replace(",", "")
            .split()
        )
        for start in ("Compiled", "Runs in PyG", "Not tested")
    }
    assert rows["Runs in PyG"] == STAY_IN_PYG.keys() and rows["Not tested"] == NEED_OTHER_PACKAGES
    assert rows["Compiled"] == ALL.keys() - STAY_IN_PYG.keys() - NEED_OTHER_PACKAGES
    assert len(rows["Compiled"]) >= 48


OPTIONS = {
    "softmax": lambda: (gnn.SAGEConv(F, 4, aggr=gnn.aggr.SoftmaxAggregation(semi_grad=True)), plain()),
    "power mean": lambda: (gnn.GENConv(F, F, aggr="powermean", p=2.0, learn_p=True), plain()),
    "several": lambda: (
        gnn.SAGEConv(
            F,
            4,
            aggr=["mean", "max", "std"],
            aggr_kwargs={"mode": "proj", "mode_kwargs": {"in_channels": F, "out_channels": F}},
        ),
        plain(),
    ),
    "attentional": lambda: (gnn.GraphConv(F, 4, aggr=gnn.aggr.AttentionalAggregation(mlp(F, 1))), plain()),
    "batch norm in eval": lambda: (gnn.EdgeConv(gnn.MLP([2 * F, 8, 4], act="tanh")).eval(), plain()),
    "separate gaussians": lambda: (gnn.GMMConv(F, 4, 3, 2, separate_gaussians=True), attributed()),
    "blocks": lambda: (gnn.RGATConv(F, 4, 3, num_blocks=2, mod="f-scaled"), typed()),
    "cached": lambda: (gnn.GCNConv(F, 4, cached=True), plain()),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_options(name):
    check(*OPTIONS[name]())


@pytest.mark.parametrize("make", [gnn.GCNConv, gnn.SAGEConv, gnn.GATConv, gnn.TransformerConv])
@pytest.mark.parametrize("form", ["reversed", "EdgeIndex", "csr", "coo", "no edges", "one edge"])
def test_forms_of_edges(make, form):
    layer = make(F, 4, flow="target_to_source") if form == "reversed" else make(F, 4)
    features, edge_index = plain()
    if form in ("csr", "coo"):
        matrix = torch.sparse_coo_tensor(
            edge_index.flip(0), torch.rand(E) + 0.5, (N, N), check_invariants=True
        ).coalesce()
        given = matrix.to_sparse_csr() if form == "csr" else matrix
    elif form == "EdgeIndex":
        given = gnn.conv.message_passing.EdgeIndex(edge_index, sparse_size=(N, N)).sort_by("col")[0]
    else:
        given = {"no edges": edge_index[:, :0], "one edge": edge_index[:, :1]}.get(form, edge_index)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Converting sparse tensor")
        check(layer, (features,), strict="edge" not in form, edge_index=given)


@pytest.mark.parametrize("make", [gnn.GCNConv, gnn.SAGEConv, gnn.TransformerConv])
def test_int32_edges_give_what_int64_ones_do(make):
    """PyG is no reference here: PyTorch 2.13 gathers wrongly by an expanded int32 index."""
    layer, (features, edge_index) = make(F, 4), plain()
    expected = results_of(layer, (features, edge_index), {})
    vc.pyg.accelerate(layer, strict=True)
    torch.testing.assert_close(results_of(layer, (features, edge_index.int()), {}), expected)


@pytest.mark.parametrize("make", [gnn.GCNConv, gnn.SAGEConv, gnn.ResGatedGraphConv, gnn.GraphConv])
def test_a_batch_axis_over_one_graph(make):
    check(make(F, 4), (torch.randn(N, N, F), edges()))


@pytest.mark.parametrize("make", [gnn.SAGEConv, gnn.GATConv, gnn.GraphConv])
@pytest.mark.parametrize("has_destinations", [False, True])
def test_bipartite_pairs(make, has_destinations, reach):
    pair = x(), torch.randn(9, 5) if has_destinations else None
    check(make((F, 5), 4), (pair, edges(N, 8)), size=(N, 9))


@pytest.mark.parametrize("make", [gnn.GATConv, gnn.GATv2Conv, gnn.TransformerConv])
def test_returned_attention_lines_up_with_the_returned_edges(make, reach):
    check(make(F, 4, heads=2), plain(), return_attention_weights=True)


@pytest.mark.parametrize("make", [gnn.GAT, gnn.GraphSAGE, gnn.GCN, gnn.GIN])
def test_models(make):
    check(make(F, 8, 3, 4), plain())


class AllPairs(nn.Module):
    def forward(self, pos, batch):
        edge_index = (batch[:, None] == batch).fill_diagonal_(False).nonzero().T
        return edge_index, (pos[edge_index[0]] - pos[edge_index[1]]).norm(dim=-1)


def test_schnet_trained_on_forces(reach):
    class Forces(nn.Module):
        def __init__(self):
            super().__init__()
            self.energy = gnn.SchNet(8, 8, 2, 5, interaction_graph=AllPairs())

        def forward(self, z, pos, batch):
            energy = self.energy(z, pos, batch)
            return energy, torch.autograd.grad(energy.sum(), pos, create_graph=True)[0]

    check(Forces(), (torch.randint(1, 9, (N,)), x(3), torch.arange(N) // 8))


@pytest.mark.parametrize("is_converted_first", [False, True])
def test_to_hetero_with_lazy_widths(is_converted_first):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = gnn.SAGEConv((-1, -1), 8)
            self.second = gnn.GATConv((-1, -1), 4, add_self_loops=False)

        def forward(self, x, edge_index):
            return self.second(self.first(x, edge_index).relu(), edge_index)

    data = HeteroData(a={"x": x()}, b={"x": torch.randn(9, 5)})
    for kind in METADATA[1]:
        data[kind].edge_index = edges(data[kind[0]].num_nodes, data[kind[2]].num_nodes, 40)
    args = data.x_dict, data.edge_index_dict
    if is_converted_first:
        fast = vc.pyg.accelerate(gnn.to_hetero(Model(), METADATA), strict=True)
    else:
        fast = gnn.to_hetero(vc.pyg.accelerate(Model(), strict=True), METADATA)
    found = results_of(fast, args, {})
    model = gnn.to_hetero(Model(), METADATA)
    model(*args)
    model.load_state_dict(fast.state_dict())
    torch.testing.assert_close(found, results_of(model, args, {}))
    assert [record.compiled for record in vc.pyg.report(fast).values()] == [True] * 6
