"""`vc.pyg.accelerate` on users' own layers: what is fused and reused, and what happens where it cannot be."""

import copy
import gc
import io
import pickle
import subprocess
import sys
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as nnf
import torch_geometric.nn as gnn
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.utils import add_self_loops, degree, softmax

import vicinal as vc
from tests.test_pyg_layers import E, F, N, _doubles, check, edges, plain, reach, results_of, x  # noqa: F401
from vicinal import _contents, _core
from vicinal.pyg import _layers, _rules


class Custom(gnn.MessagePassing):
    def __init__(self, message, aggr="sum"):
        super().__init__(aggr, node_dim=0)
        self.function = message
        self.weight = nn.Parameter(torch.randn(F, F))

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j, index, edge_index_j):
        return self.function(self.weight, x_i, x_j, index, edge_index_j)


def in_place(w, a, b, i, j):
    rows = nnf.relu(b @ w, inplace=True) + 0
    rows += a
    return rows.mul_(2).clamp_(max=1)


def without_gradient(w, a, b, i, j):
    with torch.no_grad():
        gate = (a @ w).sigmoid()
    return gate * b


MESSAGES = {
    "operators": lambda w, a, b, i, j: (1 - a) ** 2 / (2 + b.abs()) - 2**b + 1 / (1 + a * a) + (a > b) * -a,
    "slices": lambda w, a, b, i, j: (
        torch.stack([a[:, 1::2], b[..., :3]], -1)[:, None, -1] * b[:, 0, None, None]
    ),
    "pieces": lambda w, a, b, i, j: a.chunk(2, 1)[1] * b.split([3, 3], -1)[0] + b.max(1, keepdim=True).values,
    "moved axis": lambda w, a, b, i, j: (
        (w @ w).t()[0] * (a.t() * b.view(-1, 2, 3).permute(2, 0, 1).sum((0, 2))).t()
    ),
    "products": lambda w, a, b, i, j: (
        torch.einsum("ei,ij,ej->e", a, w, b).unsqueeze(1) * (a[:, :, None] @ b[:, None]).mean(1)
    ),
    "norms": lambda w, a, b, i, j: nnf.layer_norm(a - b + w[0], (F,)) * nnf.cosine_similarity(a, b)[:, None],
    "ids": lambda w, a, b, i, j: (
        torch.where((i == j)[:, None], a, b) * w[j % F] * degree(i, N)[i].view(-1, 1)
    ),
    "softmax": lambda w, a, b, i, j: softmax((a * b).sum(-1), i, num_nodes=N)[:, None] * b,
    "own sum": lambda w, a, b, i, j: b - torch.ones(N, F).index_add_(0, j, b * a)[i],
    "own maximum": lambda w, a, b, i, j: torch.full((N, F), -0.5).scatter_reduce_(
        0, i[:, None].expand_as(b), b, "amax"
    )[i],
    "dtypes": lambda w, a, b, i, j: (a.sum(1)[:, None] * (b > 0).float()) + a[:, 0, None].sign().int() * b,
    "in place": in_place,
    "without gradient": without_gradient,
}


@pytest.mark.parametrize("name", MESSAGES)
def test_a_users_message(name):
    check(Custom(MESSAGES[name]), plain())


@pytest.mark.parametrize(("vertices", "count"), [(F, F), (1, 3), (2, 2)])
def test_as_many_edges_as_vertices_or_features(vertices, count):
    args = torch.randn(vertices, F), torch.randint(vertices, (2, count))
    check(Custom(MESSAGES["products"], "mean"), args)
    check(gnn.GATv2Conv(F, F, heads=F, add_self_loops=False), args)


class Reversal(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x)
    backward = staticmethod(lambda _, gradient: -gradient)


def through_a_view(w, a, b, i, j):
    rows = a + b
    rows[:, :2].mul_(2)
    return rows


def clipped_straight_through(w, a, b, i, j):
    rows = (a + b) @ w
    with torch.no_grad():
        rows.clamp_(-1, 1)
    return rows


REFUSED = {
    "clipping": (clipped_straight_through, "in place and without its gradient"),
    "keyword": (lambda w, a, b, i, j: nnf.linear(input=b, weight=w), "with keywords alone"),
    "tensor by keyword": (
        lambda w, a, b, i, j: b * nnf.cosine_similarity(a, x2=torch.eye(E, F))[:, None],
        "by keyword",
    ),
    "cumsum": (lambda w, a, b, i, j: b.cumsum(0), "`cumsum` on rows of edges"),
    "mean": (lambda w, a, b, i, j: b - b.mean(0), "`mean` on rows of edges across the edges"),
    "order": (lambda w, a, b, i, j: b[torch.arange(E).flip(0)], "`__getitem__`"),
    "contraction": (lambda w, a, b, i, j: b @ (a.t() @ b), "across the edges"),
    "both ends": (lambda w, a, b, i, j: softmax(b, j, num_nodes=N), "other end"),
    "function": (lambda w, a, b, i, j: Reversal.apply(b), "custom autograd function"),
    "view": (through_a_view, "while a view of them exists"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_compiled_runs_in_pyg_and_warns_once(name):
    message, reason = REFUSED[name]
    with pytest.warns(UserWarning, match=reason) as caught:
        fast = check(Custom(message), plain(), strict=False)
    assert [each.category for each in caught].count(UserWarning) == 1
    record = vc.pyg.report(fast)[""]
    assert not record.compiled and reason in record.reason
    with pytest.raises(vc.CompileError, match=reason):
        vc.pyg.accelerate(fast, strict=True)(*plain())


def normalised():
    return gnn.EdgeConv(nn.Sequential(nn.Linear(2 * F, 4), nn.Dropout(), nn.BatchNorm1d(4)), "mean")


def test_a_failed_attempt_leaves_no_trace_and_eval_mode_is_tried_anew():
    layer, args = normalised(), plain()
    with pytest.warns(UserWarning, match="statistics of them all"):
        fast = check(layer, args, strict=False)
    assert fast.nn[2].num_batches_tracked == 2
    fast.eval()(*args)
    assert vc.pyg.report(fast)[""].compiled


@pytest.mark.filterwarnings("ignore:.*cannot be compiled")
@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("make", [normalised, lambda: gnn.GATConv(F, 4, dropout=0.5)])
def test_checkpoints_with_dropout(make, use_reentrant):
    features, edge_index = plain()
    layer, gradients = make(), []
    for call in lambda *args: checkpoint(*args, use_reentrant=use_reentrant), lambda f, *args: f(*args):
        leaf = features.clone().requires_grad_()
        torch.manual_seed(0)
        call(vc.pyg.accelerate(copy.deepcopy(layer)), leaf, edge_index).square().sum().backward()
        gradients.append(leaf.grad)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("has_gradients", [False, True])
def test_returned_attention_has_the_mask_that_was_used(has_gradients):
    layer, (features, edge_index) = vc.pyg.accelerate(gnn.GATConv(F, 4, dropout=0.5, bias=False)), plain()
    with torch.set_grad_enabled(has_gradients):
        out, ((sources, destinations), alpha) = layer(features, edge_index, return_attention_weights=True)
    assert type(alpha) is torch.Tensor and 0.2 < (alpha == 0).double().mean() < 0.8
    torch.testing.assert_close(
        out, torch.zeros(N, 4).index_add(0, destinations, alpha * layer.lin(features)[sources])
    )


@pytest.mark.parametrize("make", [gnn.GATConv, gnn.TransformerConv])
def test_returned_attention_has_a_gradient(make, reach):  # noqa: F811
    layer, args = make(F, 4, heads=2), plain()
    found = []
    for each in layer, vc.pyg.accelerate(copy.deepcopy(layer), strict=True):
        out, (_, alpha) = each(*args, return_attention_weights=True)
        found.append(torch.autograd.grad(out.square().sum(), alpha))
    torch.testing.assert_close(*found)


class Steps(gnn.MessagePassing):
    def __init__(self, steps):
        super().__init__()
        self.steps, self.lin = steps, nn.Linear(F, F)

    def forward(self, x, edge_index):
        return self.steps(self, x, lambda x: self.propagate(edge_index, x=x))


def hooked(layer, x, propagate):
    hidden = layer.lin(x)
    out = propagate(hidden)
    hidden.register_hook(torch.neg)
    return out


def averaging(layer, x, propagate):
    out = propagate(layer.lin(x))
    layer.lin.weight.data.mul_(0.5)
    return out.detach() * layer.lin.bias


def narrowed(layer, x, propagate):
    hidden = layer.lin(x)
    view = hidden.view(N, 2, 3)
    hidden.narrow(1, 0, 2).zero_()
    return propagate(view.flatten(1))


def checkpointed(layer, x, propagate):
    return checkpoint(lambda x: propagate(layer.lin(x).sin()).sin(), x, use_reentrant=False)


def forces(layer, x, propagate):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(propagate(x.detach() * x).sin().sum(), x)[0]


@pytest.mark.filterwarnings("ignore:.*cannot be compiled")
@pytest.mark.parametrize("steps", [hooked, averaging, narrowed, checkpointed])
def test_autograd_and_writes_around_propagate(steps, reach):  # noqa: F811
    layer, args = Steps(steps), plain()
    fast = vc.pyg.accelerate(copy.deepcopy(layer))
    for _ in range(2):
        torch.testing.assert_close(results_of(fast, args, {}), results_of(layer, args, {}))


def test_forces_without_gradients_and_torch_func():
    layer, (features, edge_index) = Steps(forces), plain()
    with torch.no_grad(), pytest.warns(UserWarning, match="turns gradients on"):
        torch.testing.assert_close(
            vc.pyg.accelerate(Steps(forces))(features, edge_index), layer(features, edge_index)
        )
    layer = gnn.GCNConv(F, 4)
    gradient = torch.func.grad(lambda x: layer(x, edge_index).sin().sum())
    expected = gradient(features)
    vc.pyg.accelerate(layer)
    with pytest.warns(UserWarning, match=r"under torch\.func"):
        torch.testing.assert_close(gradient(features), expected)


@pytest.mark.parametrize("make", [lambda: gnn.CGConv(F), lambda: gnn.GINConv(nn.Linear(F, F))])
def test_a_residual_in_place(make, reach):  # noqa: F811
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = make()

        def forward(self, x, edge_index):
            x = x * 2
            x += self.conv(x, edge_index)
            return x

    check(Residual(), plain())


def test_a_later_failure_updates_buffers_once_and_an_early_one_arguments():
    class Switching(Custom):
        def forward(self, x, edge_index):
            return super().forward(self.norm(x), edge_index)

    layer, args = Switching(MESSAGES["operators"]), plain()
    layer.norm = nn.BatchNorm1d(F)
    fast = vc.pyg.accelerate(copy.deepcopy(layer))
    with pytest.warns(UserWarning, match="cumsum"):
        for each in layer, fast:
            each(*args)
            each.function = REFUSED["cumsum"][0]
            each(*args)
    torch.testing.assert_close(fast.state_dict(), layer.state_dict())

    layer = Steps(lambda _, x, propagate: propagate(x.mul_(2)))
    layer.aggr_module, expected = gnn.aggr.MedianAggregation(), 2 * args[0]
    with pytest.warns(UserWarning, match="cannot be compiled"):
        vc.pyg.accelerate(layer)(*args)
    assert torch.equal(args[0], expected)


def test_the_class_of_a_layer_makes_another():
    layer = type(vc.pyg.accelerate(gnn.GCNConv(F, 4)))(F, 5)
    assert layer(*plain()).shape == (N, 5) and vc.pyg.report(layer)[""].compiled


def test_rows_that_a_layer_keeps_become_ordinary_tensors():
    kept = []

    def message(w, a, b, i, j):
        kept.append(b @ w)
        return kept[-1]

    layer, (features, edge_index) = vc.pyg.accelerate(Custom(message), strict=True), plain()
    layer(features, edge_index)
    assert all(type(rows) is torch.Tensor for rows in kept)
    torch.testing.assert_close(kept[-1], features[edge_index[0]] @ layer.weight)
    assert torch.autograd.grad(kept[-1].sum(), layer.weight)[0].abs().sum() > 0


def test_rows_are_those_at_the_time_of_gathering(reach):  # noqa: F811
    class Late(gnn.MessagePassing):
        def forward(self, x, edge_index):
            x = x.roll(1, 0)
            gaps = self.edge_updater(edge_index, x=x)
            return self.propagate(edge_index, x=x.mul_(2), gaps=gaps)

        def edge_update(self, x_i, x_j):
            return x_i - x_j

        def message(self, x_j, gaps):
            return x_j * gaps

    with pytest.warns(UserWarning, match="changes a tensor in place"):
        check(Late(), plain(), strict=False)
    args = plain()
    with torch.inference_mode():
        torch.testing.assert_close(vc.pyg.accelerate(Late(), strict=True)(*args), Late()(*args))


class Sizes(TorchDispatchMode):
    """Notes the largest tensor that PyTorch makes, and the operations that ran."""

    def __init__(self):
        super().__init__()
        self.largest, self.names = 0, set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.names.add(func.overloadpacket.__name__)
        if type(result) is torch.Tensor and result.is_floating_point() and not result.is_meta:
            self.largest = max(self.largest, result.numel())
        return result


@pytest.mark.cpu_only
@pytest.mark.parametrize("make", [gnn.GATConv, gnn.GATv2Conv, gnn.TransformerConv])
def test_attention_is_fused_and_stores_nothing_for_each_edge(make):
    layer = vc.pyg.accelerate(make(F, 2, heads=2), strict=True)
    with Sizes() as sizes:
        layer(x().requires_grad_(), edges(count=400)).sum().backward()
    assert sizes.largest < 400


class Subclass(gnn.GCNConv):
    def forward(self, x, edge_index):
        return super().forward(x, add_self_loops(edge_index, num_nodes=len(x))[0]).relu()


@pytest.mark.parametrize("make", [gnn.GCNConv, gnn.GATConv, Subclass])
def test_edges_are_reused_by_their_contents(make, monkeypatch):
    built = []
    monkeypatch.setattr(_contents, "Graph", lambda *args: built.append(vc.Graph(*args)) or built[-1])
    layers, (features, edge_index) = [make(F, F), make(F, F)], plain()
    fast = [vc.pyg.accelerate(copy.deepcopy(layer), strict=True) for layer in layers]
    fast[0](features, edge_index)
    with Sizes() as sizes:
        fast[1](features, edge_index.t().contiguous().t())
    assert len(built) == 1 and "cat" not in sizes.names

    for position in 0, 1:  # one that is sampled, and one that is not
        edge_index.numpy()[1, position] = N - 1
        torch.testing.assert_close(fast[0](features, edge_index), layers[0](features, edge_index))
    assert len(built) == 3


def test_changing_returned_edges_changes_no_later_call():
    layer, args = vc.pyg.accelerate(gnn.GATConv(F, 4)), plain()
    out, (edge_index, _) = layer(*args, return_attention_weights=True)
    edge_index.numpy()[:] = 0
    again, (edge_index, _) = layer(*args, return_attention_weights=True)
    assert torch.equal(out, again) and edge_index.any()


def test_old_batches_are_freed_and_new_ones_compile_nothing():
    layer = vc.pyg.accelerate(gnn.GATConv(F, 4, negative_slope=0.123), strict=True)
    gc.collect()
    before, written = len(_contents.by_identity), set()
    for step in range(40):
        layer.negative_slope += 0.01
        layer(torch.randn(N + step, F), edges(count=E + step)).sum().backward()
        written.add(vc.pyg._kernels._kernel.cache_info().misses)
    assert len(written) == 1 and len(_contents.by_identity) - before <= 12
    contents = weakref.ref(layer._vicinal.reused[-1][0])
    del layer
    gc.collect()
    assert contents() is None


def test_each_rule_is_for_an_operation_of_the_language():
    known = {spelling.rpartition(".")[2] for spelling in _core.operation_names()}
    assert {name for names, _ in _rules._NAMED for name in names.split()} <= known


def test_hooks_and_explanations_run_in_pyg_while_they_last():
    layer, args, seen = vc.pyg.accelerate(gnn.SAGEConv(F, 4)), plain(), []
    assert not vc.pyg.report(layer)[""].compiled
    expected = layer(*args)
    hook = layer.register_message_forward_hook(lambda _, __, rows: seen.append(rows))
    with pytest.warns(UserWarning, match="it has hooks"):
        torch.testing.assert_close(layer(*args), expected)
    assert seen[0].shape == (E, F)
    hook.remove()

    set_masks(layer, torch.zeros(E), args[1], apply_sigmoid=False)
    torch.testing.assert_close(layer(*args), layer.lin_l.bias + layer.lin_r(args[0]))
    assert vc.pyg.report(layer)[""].reason == "it is being explained"
    clear_masks(layer)
    layer(*args)
    assert vc.pyg.report(layer)[""].compiled


def test_a_bad_call_raises_pygs_own_error_and_blames_no_layer():
    layer, (features, edge_index) = vc.pyg.accelerate(gnn.SAGEConv(F, 4)), plain()
    with warnings.catch_warnings(action="error"), pytest.raises(IndexError, match="larger than 4"):
        layer(features[:5], edge_index)
    layer(features, edge_index)
    assert vc.pyg.report(layer)[""].compiled
    with pytest.raises(TypeError, match=r"must be a torch\.nn\.Module, not list"):
        vc.pyg.accelerate([layer])


def test_a_layer_that_changes_its_argument_does_so_once(reach):  # noqa: F811
    class Doubling(gnn.SAGEConv):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index) + x.mul_(2)

    layer, (features, edge_index) = Doubling(F, F), plain()
    twin, copied = vc.pyg.accelerate(copy.deepcopy(layer), strict=True), features.clone()
    with torch.no_grad():
        torch.testing.assert_close(
            (twin(copied, edge_index), copied), (layer(features, edge_index), features)
        )


def test_a_lazy_linear_in_a_message():
    layer, args = vc.pyg.accelerate(gnn.EdgeConv(gnn.Linear(-1, 4)), strict=True), plain()
    out = layer(*args)
    plain_layer = gnn.EdgeConv(gnn.Linear(2 * F, 4))
    plain_layer.load_state_dict(layer.state_dict())
    torch.testing.assert_close(out, plain_layer(*args))


def test_autocast_and_training_after_inference():
    model = nn.ModuleList([gnn.GATConv(F, 4), gnn.GCNConv(F, 4), gnn.CGConv(F)]).float()
    fast, features, edge_index = vc.pyg.accelerate(copy.deepcopy(model), strict=True), x().float(), edges()
    for layer, twin in zip(model, fast):
        with torch.inference_mode():
            twin(features, edge_index)
        with torch.autocast("cpu", torch.bfloat16):
            out = twin(features, edge_index)
            torch.testing.assert_close(out, layer(features, edge_index), rtol=0.05, atol=0.05)
        out.sum().backward()
        assert all(parameter.grad.dtype == torch.float32 for parameter in twin.parameters())


def test_an_accelerated_model_under_torch_compile():
    model, args = gnn.GCN(F, 8, 2), plain()
    fast = vc.pyg.accelerate(copy.deepcopy(model), strict=True)
    torch.testing.assert_close(torch.compile(fast, backend="aot_eager")(*args), model(*args))
    assert all(record.compiled for record in vc.pyg.report(fast).values())


def test_the_model_looks_the_same_and_copies_use_their_own_weights():
    model, args = gnn.GAT(F, 8, 2), plain()
    text, keys, parameters = repr(model), list(model.state_dict()), list(model.parameters())
    assert vc.pyg.accelerate(model) is model and isinstance(model.convs[0], gnn.GATConv)
    assert (repr(model), list(model.state_dict())) == (text, keys)
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    expected = model(*args)
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        torch.testing.assert_close(twin(*args), expected)
        assert vc.pyg.report(twin) == dict.fromkeys(["convs.0", "convs.1"], (True, None))
        twin.reset_parameters()
        assert not torch.allclose(twin(*args), expected) and torch.equal(model(*args), expected)


def test_a_saved_model_loads_in_a_process_that_has_not_imported_pyg():
    model, args, stored = vc.pyg.accelerate(gnn.GAT(F, 8, 2)), plain(), io.BytesIO()
    torch.save((model, args, model(*args)), stored)
    script = """
import io, sys, torch, vicinal as vc
assert "torch_geometric" not in sys.modules
model, args, expected = torch.load(io.BytesIO(sys.stdin.buffer.read()), weights_only=False)
torch.testing.assert_close(model(*args), expected)
assert all(record.compiled for record in vc.pyg.report(model).values())
"""
    subprocess.run([sys.executable, "-c", script], input=stored.getvalue(), check=True)


def test_format_one_loads_and_a_later_one_says_what_to_do():
    layer, args = gnn.SAGEConv(F, 4), plain()
    loaded = _layers._blank(1, gnn.SAGEConv, "conv", True)
    loaded.__setstate__(dict(vars(layer)))
    torch.testing.assert_close(loaded(*args), layer(*args))
    with pytest.raises(ValueError, match="upgrade Vicinal"):
        _layers._blank(2, gnn.SAGEConv, "conv", True)
