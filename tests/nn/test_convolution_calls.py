"""How the core convolutions take their inputs, what they keep between calls, and what they refuse."""

import copy
import gc
import io
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torch.nn.utils.prune
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import vicinal as vc
from examples import node_classification
from tests.nn.parity import build, compare, edges, rows
from vicinal.nn import _activation, _dense
from vicinal.nn._inputs import as_graph

N, E = 11, 40
EDGES = edges(N)
GRAPH = vc.Graph(EDGES, N)

LAYERS = {
    "GCNConv": (4, 6),
    "SAGEConv": (4, 6),
    "GraphConv": (4, 1),
    "GINConv": (nn.Linear(4, 3),),
    "GATConv": (4, 3, 2),
    "GATv2Conv": (4, 3, 2),
    "TransformerConv": (4, 3, 2),
    "AGNNConv": (),
    "APPNP": (3, 0.1),
    "SGConv": (4, 1, 2),
    "TAGConv": (4, 1),
    "ChebConv": (4, 1, 4),
}
WITH_WIDTH = [name for name in LAYERS if name not in ("AGNNConv", "APPNP")]


def make(name, **options):
    torch.manual_seed(0)
    return getattr(vc.nn, name)(*copy.deepcopy(LAYERS[name]), **options).double()


def test_the_layers_need_no_pyg():
    code = "import sys; sys.modules['torch_geometric'] = None; import vicinal as vc; vc.nn.GATConv(4, 4)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", LAYERS)
def test_edges_may_come_in_any_form(name):
    layer, x = make(name), rows(N, 4)
    forms = EDGES, EDGES.int(), EDGES.T.contiguous().T, EDGES.numpy(), EDGES.tolist(), EDGES.flip(1)
    assert_close([layer(x, form) for form in forms], [layer(x, GRAPH)] * len(forms))


@pytest.mark.parametrize("name", LAYERS)
def test_graphs_without_edges_or_vertices(name):
    layers, none = build(name, *LAYERS[name]), EDGES[:, :0]
    compare(layers, rows(3, 4), none)
    assert layers[0](rows(0, 4), none).shape == (0, layers[1](rows(3, 4), none).shape[1])


def test_a_bipartite_graph_between_one_set_serves_gcn():
    layer, x = make("GCNConv"), rows(N, 4)
    assert_close(layer(x, vc.Graph(EDGES, (N, N))), layer(x, GRAPH))


@pytest.mark.parametrize("name", ["SAGEConv", "GINConv", "GATConv", "TransformerConv"])
def test_the_destinations_of_a_block_are_its_first_sources(name):
    class Block(vc.Graph):
        dst_is_prefix = True

    layer, x, block = make(name), rows(N, 4), Block(edges(N, 7), (N, 7))
    assert_close(layer(x, block), layer((x, x[:7]), block.edge_index))


def test_an_edge_index_gives_one_graph_until_it_is_written_to_or_freed():
    edge_index = edges(N, seed=5)
    graph = as_graph(edge_index, N, N)
    assert as_graph(edge_index.clone(), N, N) is graph
    edge_index.numpy()[0, 7] = N - 1  # which PyTorch does not notice
    graph = as_graph(edge_index, N, N)
    assert torch.equal(graph.edge_index, edge_index)
    for name in ("GCNConv", "GATConv", "ChebConv"):
        make(name)(rows(N, 4), edge_index)
    graph = weakref.ref(graph)
    del edge_index
    gc.collect()
    assert graph() is None


@pytest.mark.parametrize("name", ["GCNConv", "APPNP", "SGConv"])
def test_a_cache_is_used_and_never_stale(name):
    cached, plain, x, w = make(name, cached=True), make(name), rows(N, 4), rows(E).abs()
    with torch.inference_mode():
        cached(x, GRAPH, w)
    with torch.profiler.profile() as profile:
        out = cached(x, GRAPH, w)
    assert not any("scale" in event.name for event in profile.events())
    assert_close(out, plain(x, GRAPH, w))
    for change in (w[:9].zero_, x.neg_):
        change()
        assert_close(cached(x, GRAPH, w), plain(x, GRAPH, w))
    assert_close(cached(x, EDGES.flip(0), w), plain(x, EDGES.flip(0), w))
    w = w.add(1).requires_grad_()
    for _ in range(2):
        assert_close(*(torch.autograd.grad(layer(x, GRAPH, w).sum(), w) for layer in (cached, plain)))


def test_a_cache_notices_writes_in_inference_mode():
    cached, plain = make("SGConv", cached=True), make("SGConv")
    with torch.inference_mode():
        x = rows(N, 4)
        cached(x, GRAPH)
        assert_close(cached(x.neg_(), GRAPH), plain(x, GRAPH))


@pytest.mark.parametrize("name", ["GCNConv", "GATConv", "ChebConv"])
def test_a_graph_first_used_for_inference_trains(name):
    layers, graph = build(name, *LAYERS[name]), vc.Graph(EDGES, N)
    with torch.inference_mode():
        layers[0](rows(N, 4), graph)
    compare(layers, rows(N, 4), graph)


def test_a_saved_layer_leaves_its_cache_behind():
    layer, x, file = make("SGConv", cached=True), rows(N, 4), io.BytesIO()
    out = layer(x, GRAPH)
    torch.save(layer, file)
    assert b"Graph" not in file.getvalue()
    assert_close(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x, GRAPH), out)


@pytest.mark.parametrize("name", [name for name in WITH_WIDTH if name != "GINConv"])
def test_the_input_width_may_be_left_to_the_first_call_or_a_state_dict(name):
    lazy, loaded = (getattr(vc.nn, name)(-1, *LAYERS[name][1:]).double() for _ in range(2))
    layer, x = make(name), rows(N, 4)
    out = lazy(x, GRAPH)
    layer.load_state_dict(lazy.state_dict())
    loaded.load_state_dict(lazy.state_dict())
    assert_close([layer(x, GRAPH), loaded(x, GRAPH)], [out, out])


@pytest.mark.parametrize(
    ("name", "fused"),
    [
        ("GCNConv", False),
        ("GCNConv", True),
        ("GraphConv", False),
        ("GATConv", False),
        ("TransformerConv", False),
    ],
)
def test_activation_comes_last(name, fused, monkeypatch):
    if fused:
        monkeypatch.setattr(_dense, "_LEAST_BYTES_TO_FUSE", 0)
    x = rows(N, 4)
    out = make(name)(x, GRAPH)
    for activation in (F.elu, lambda h: h / h.norm(), nn.BatchNorm1d(out.shape[1])):
        assert_close(make(name, activation=activation)(x, GRAPH), activation(out))


def test_a_kernel_takes_every_activation_that_is_left_to_it():
    modules = nn.Sequential(*(kind() for kind in _activation._MODULES), nn.LayerNorm(4), nn.RMSNorm(4))
    steps, x = [*_activation._FUNCTIONS, *modules.double().eval()], rows(N, 4)
    assert all(_activation.place_activation(step) == (step, None) for step in [*steps, modules])

    @vc.vertex
    def apply_each(v):
        return torch.stack([step(x[v]) for step in steps])

    assert_close(apply_each(GRAPH), torch.stack([step(x) for step in steps], 1))


@pytest.mark.parametrize("large", [False, True])
def test_a_checkpoint_draws_the_dropout_of_an_activation_again(large, monkeypatch):
    if large:
        monkeypatch.setattr(_dense, "_LEAST_BYTES_TO_FUSE", 0)
    layer, x = vc.nn.GCNConv(4, 3, activation=nn.Dropout()).double(), rows(N, 4)
    with torch.no_grad():
        assert _dense.multiplies_first(layer.lin, x, GRAPH)
    assert not _dense.multiplies_first(layer.lin, x, GRAPH)
    out = checkpoint(lambda _: layer(x, GRAPH), rows(1).requires_grad_(), use_reentrant=True)
    out.sum().backward()
    assert_close(layer.bias.grad, 2 * out.count_nonzero(0).double())


def test_a_mixture_of_dtypes_is_refused_at_every_size(monkeypatch):
    monkeypatch.setattr(_dense, "_LEAST_BYTES_TO_FUSE", 0)
    with pytest.raises((RuntimeError, TypeError), match="dtype"):
        make("GATConv").float()(rows(N, 4).half(), GRAPH)


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GraphConv", "GATConv", "TransformerConv"])
def test_sparse_features(name):
    layer, x = make(name), rows(N, 4).relu()
    assert_close(layer(x.to_sparse(), GRAPH), layer(x, GRAPH))


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("GCNConv", (4, 6), {}),
        ("GraphConv", (4, 1), {}),
        ("GINEConv", (nn.Linear(4, 3),), {"edge_dim": 2}),
        ("GATConv", (4, 3, 2), {"edge_dim": 2}),
        ("GATv2Conv", (4, 3, 2), {"edge_dim": 2}),
        ("TransformerConv", (4, 3, 2), {"edge_dim": 2, "beta": True}),
    ],
)
def test_pruning_and_hooks_act_as_in_pyg(name, args, options, monkeypatch):
    monkeypatch.setattr(_dense, "_LEAST_BYTES_TO_FUSE", 0)
    layers = build(name, *args, **options)
    for linear in (module for layer in layers for module in layer.children() if hasattr(module, "weight")):
        torch.nn.utils.prune.l1_unstructured(linear, "weight", 2)
        linear.weight_orig.data.mul_(3)
        linear.register_forward_hook(lambda _, __, out: out.tanh())
    compare(layers, rows(N, 4), EDGES, *([rows(E, 2)] if options else []))


def test_a_hook_on_all_modules_sees_the_products_of_large_inputs(monkeypatch):
    monkeypatch.setattr(_dense, "_LEAST_BYTES_TO_FUSE", 0)
    layer, seen = make("GCNConv", activation=nn.ReLU()), []
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        layer(rows(N, 4), GRAPH)
    assert seen == [layer.lin, layer.activation, layer]


def test_a_parametrization_runs_once_for_each_call():
    layers = build("GraphConv", 4, 3)
    for layer in layers:
        torch.manual_seed(0)
        nn.utils.parametrizations.spectral_norm(layer.lin_rel)  # each use is a step of its power iteration
        layer.lin_rel.parametrizations.weight[0]._v.fill_(0.5)
    compare(layers, rows(N, 4), EDGES)


def test_dropout_on_attention_scales_what_it_keeps_and_only_in_training():
    layer, x = make("GATConv", dropout=0.5), rows(N, 4)
    _, (_, whole) = layer.eval()(x, GRAPH, return_attention_weights=True)
    out, ((src, dst), weights) = layer.train()(x, GRAPH, return_attention_weights=True)
    kept = weights != 0
    assert whole.all() and 0.3 < kept.double().mean() < 0.7
    assert_close(weights[kept], 2 * whole[kept])
    messages = (weights.unsqueeze(-1) * layer.lin(x).view(N, 2, 3)[src]).flatten(1)
    assert_close(out, torch.zeros_like(out).index_add(0, dst, messages))


def test_appnp_drops_entries_of_the_normalised_matrix():
    graph = vc.Graph(EDGES.unique(dim=1), N)
    layer, identity = vc.nn.APPNP(1, 0.0, dropout=0.5), torch.eye(N, dtype=torch.float64)
    torch.manual_seed(0)
    whole, thinned = layer.eval()(identity, graph), layer.train()(identity, graph)
    kept = thinned != 0
    assert 0.25 < kept.sum() / whole.count_nonzero() < 0.75 and not kept.diagonal().all()
    assert_close(thinned[kept], 2 * whole[kept])


def test_improved_without_weights_is_pygs_and_says_that_it_does_nothing():
    with pytest.warns(UserWarning, match="improved=True needs an edge_weight"):
        compare(build("GCNConv", 4, 6, improved=True), rows(N, 4), EDGES)


@pytest.mark.unrouted
@pytest.mark.parametrize("name", ["GCNConv", "GATConv"])
def test_torch_compile_takes_new_graphs_without_compiling_again(name):
    torch.compiler.reset()
    activation = nn.Sequential(nn.ELU()) if name == "GCNConv" else F.elu
    layer, x = make(name, activation=activation), rows(N, 4)
    compiled = torch.compile(layer, backend="aot_eager", dynamic=True, fullgraph=name == "GCNConv")
    for seed in range(3):
        graph = vc.Graph(edges(N, count=E + seed, seed=seed), N)
        with torch.compiler.set_stance("fail_on_recompile" if seed else "default"):
            assert_close(compiled(x, graph), layer(x, graph))


@pytest.mark.parametrize("name", WITH_WIDTH)
def test_a_wrong_width_is_named(name):
    with pytest.raises(ValueError, match="x has a feature width of 5, but the layer takes 4"):
        make(name)(rows(N, 5), GRAPH)


@pytest.mark.parametrize("name", LAYERS)
def test_options_of_message_passing_are_refused_by_name(name):
    make(name, flow="source_to_target")
    for option, value in [("flow", "target_to_source"), ("aggr", "lstm"), ("node_dim", 1)]:
        with pytest.raises(ValueError, match=f"{name} does not support {option}={value!r}"):
            make(name, **{option: value})
    with pytest.raises(TypeError, match=f"{name} has no option 'head'"):
        make(name, head=2)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: make("GCNConv", normalize=False, add_self_loops=True), "add_self_loops needs normalize"),
        (lambda: make("GCNConv", add_self_loops=False, improved=True), "improved=True"),
        (lambda: make("GCNConv", activation="relu"), "activation must be a function"),
        (lambda: make("GATConv", dropout=1.5), "dropout must be between 0 and 1"),
        (lambda: make("GATConv", fill_value="mul"), "fill_value='mul'"),
        (lambda: make("GATConv", fill_value=0.0), "fill_value .* needs edge_dim"),
        (lambda: make("GATConv", edge_dim=2, fill_value=None), "fill_value=None"),
        (
            lambda: make("GATConv", edge_dim=2, fill_value=rows(3))(rows(N, 4), GRAPH, rows(E, 2)),
            "fill_value has a feature width of 3",
        ),
        (lambda: vc.nn.GATv2Conv((4, 2), 3, share_weights=True), "share_weights=True needs one width"),
        (lambda: make("APPNP", normalize=False, add_self_loops=True), "add_self_loops needs normalize"),
        (lambda: vc.nn.GCNConv((4, 4), 3), "in_channels must be one width"),
        (lambda: vc.nn.GCNConv(4, -1), "out_channels must be at least 1"),
        (lambda: make("TransformerConv", beta=True, root_weight=False), "beta=True"),
        (lambda: make("ChebConv", normalization="left"), "normalization must be"),
        (lambda: vc.nn.ChebConv(4, 4, 0), "K must be at least 1"),
        (lambda: vc.nn.GCN2Conv(4, 0.1, theta=0.5), "theta and layer"),
        (lambda: vc.nn.GINEConv(torch.tanh, edge_dim=2), "with edge_dim"),
        (lambda: make("GCNConv")(rows(N + 1, 4), GRAPH), "12 vertices, but the graph has 11"),
        (lambda: make("GCNConv")(rows(5, 4), EDGES), "edge"),
        (lambda: make("GCNConv")(rows(N, 4), EDGES.T), r"\[2, E\]"),
        (lambda: make("GCNConv")(rows(N, 4), EDGES.double()), "integers"),
        (lambda: make("GCNConv")(rows(N, 4), torch.eye(N).to_sparse()), "Graph.from_pyg"),
        (lambda: make("GCNConv")(rows(N), GRAPH), "x must have shape"),
        (lambda: make("GCNConv")(rows(N, 4), GRAPH, rows(E - 1)), "edge_weight must have shape"),
        (lambda: make("GCNConv")(rows(N, 4), vc.Graph(edges(N, 7), (N, 7))), "one set of vertices"),
        (lambda: make("SAGEConv")(rows(N, 4), GRAPH, (N, 7)), "size is"),
        (lambda: make("GATConv")(rows(2, N, 4), GRAPH), "x must have shape"),
        (lambda: make("GATConv")(rows(N, 4), GRAPH, rows(E, 2)), "without edge_dim"),
        (lambda: make("GATConv", edge_dim=3)(rows(N, 4), GRAPH, rows(E, 2)), "edge_attr has a feature width"),
        (lambda: make("GATv2Conv")((rows(N, 4), None), GRAPH), "destinations' features"),
        (lambda: make("TransformerConv", edge_dim=3)(rows(N, 4), GRAPH), "edge_attr is missing"),
        (lambda: make("ChebConv")(rows(N, 4), GRAPH, lambda_max=rows(2)), "batch must name"),
        (lambda: vc.nn.GINEConv(torch.tanh)(rows(N, 4), GRAPH, rows(E, 2)), "without edge_dim"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        attempt()


def test_the_example_learns_cora(data_dir):
    accuracy = node_classification.main(["--data", str(data_dir / "cora.npz"), "--epochs", "40"])
    assert accuracy > 0.6  # the commonest class has 32%


def test_the_manuals_example_runs():
    page, scope = (Path(__file__).parents[2] / "docs" / "layers.md").read_text(), {}
    exec(page.split("```python")[1].split("```")[0], scope)
    assert scope["logits"].shape == (1000, 7)
