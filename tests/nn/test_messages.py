"""The layers whose messages are gated, mixed or made by a network, against PyG's."""

import copy
import itertools
import math

import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn.models import schnet

import vicinal as vc
from benchmarks.references import EGNNConv
from tests.nn.parity import build, compare, edges, rows
from vicinal.nn._networks import divide

BIPARTITE = vc.Graph(edges(11, 7), (11, 7))
DEGREES = torch.tensor([1, 2, 4, 0, 3])
ALL_SCALERS = ["identity", "amplification", "attenuation", "linear", "inverse_linear"]


def mlp(*widths):
    layers = [module for pair in itertools.pairwise(widths) for module in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def test_gated_graph():
    compare(build("GatedGraphConv", 5, 2), rows(11, 3), edges(), rows(40))
    compare(build("GatedGraphConv", 5, 1, aggr="max", bias=False), rows(11, 5), edges())


def test_res_gated_graph():
    compare(build("ResGatedGraphConv", 4, 5), rows(11, 4), edges())
    layers = build("ResGatedGraphConv", (4, 3), 5, torch.tanh, 2, root_weight=False, bias=False, aggr="mean")
    compare(layers, (rows(11, 4), rows(7, 3)), BIPARTITE, rows(40, 2))


def test_edge_conv():
    compare(build("EdgeConv", nn.Sequential(nn.Linear(40, 5), nn.ReLU(inplace=True))), rows(11, 20), edges())
    compare(build("EdgeConv", mlp(6, 4, 5), aggr="mean"), (rows(11, 3), rows(7, 3)), BIPARTITE)


@pytest.mark.parametrize("options", [{}, {"separate_gaussians": True, "aggr": "add", "bias": False}], ids=str)
def test_gmm(options):
    compare(build("GMMConv", 4, 5, 2, 3, **options), rows(11, 4), edges(), rows(40, 2) / 4)


def test_gmm_without_the_destinations_features():
    layers = build("GMMConv", (6, 3), 2, 2, 3, aggr="max")
    compare(layers, (rows(11, 6), None), edges(11, 7), rows(40, 2) / 4, size=(11, 7))


def test_nn_conv():
    compare(build("NNConv", 4, 8, mlp(2, 3, 32)), rows(11, 4), edges(), rows(40, 2))
    layers = build("NNConv", (4, 3), 5, nn.Linear(2, 20, bias=False), aggr="max", bias=False)
    compare(layers, (rows(11, 4), rows(7, 3)), BIPARTITE, rows(40, 2))


def test_nn_conv_with_a_matrix_for_each_kind_of_edge():
    layers = build("NNConv", 4, 5, nn.Embedding(3, 20), aggr="mean", root_weight=False)
    compare(layers, rows(11, 4), edges(), torch.arange(40) % 3)


def test_cf_conv():
    network = nn.Sequential(nn.Linear(3, 6), schnet.ShiftedSoftplus(), nn.Linear(6, 6))
    theirs = schnet.CFConv(4, 5, 6, network, 5.0).double()
    ours = vc.nn.CFConv(4, 5, 6, copy.deepcopy(network), 5.0).double()
    ours.load_state_dict(theirs.state_dict())
    compare((ours, theirs), rows(11, 4), edges(), rows(40).abs(), rows(40, 3))


@pytest.mark.parametrize(
    "options",
    [
        {"t": 0.5, "learn_t": True, "msg_norm": True, "learn_msg_scale": True},
        {"aggr": "softmax_sg", "t": 2.0, "norm": "layer", "num_layers": 3, "bias": True},
        {"aggr": "power", "p": 2.0, "learn_p": True, "norm": None, "eps": 0.1},
        {"aggr": "powermean", "num_layers": 1, "msg_norm": True},
        {"aggr": ["mean", "std"], "norm": "instance"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:input's size at dim")  # PyG's instance norm has no batch axis
def test_gen(options):
    compare(build("GENConv", 4, 4, **options), rows(11, 4), edges(), rows(40, 4))


def test_gen_maps_other_widths():
    compare(build("GENConv", (4, 3), 5, edge_dim=2), (rows(11, 4), rows(7, 3)), BIPARTITE, rows(40, 2))


def test_pna():
    layers = build("PNAConv", 4, 6, ["mean", "min", "max", "std"], ALL_SCALERS, DEGREES, train_norm=True)
    compare(layers, rows(11, 4), edges())


@pytest.mark.parametrize("divide_input", [False, True])
def test_pna_with_towers(divide_input):
    depth = {"pre_layers": 2, "post_layers": 2, "act": "leaky_relu", "act_kwargs": {"negative_slope": 0.3}}
    layers = build(
        "PNAConv", 4, 6, ["sum", "var"], ["linear"], DEGREES, 2, 2, divide_input=divide_input, **depth
    )
    compare(layers, rows(11, 4), edges(), rows(40, 2))


def test_pna_finds_degrees_and_their_averages_as_pyg_does():
    data = [Data(edge_index=edges(), num_nodes=11), Data(edge_index=edges(5), num_nodes=6)]
    histogram = vc.nn.PNAConv.get_degree_histogram([data[0], vc.Graph.from_pyg(data[1])])
    assert torch.equal(histogram, gnn.PNAConv.get_degree_histogram(data))
    ours, theirs = (library.PNAConv(4, 4, ["sum"], ["linear"], histogram) for library in (vc.nn, gnn))
    torch.testing.assert_close(ours.aggr_module.state_dict(), theirs.aggr_module.state_dict())


def test_egnn():
    for arguments, edge_attr in [((4, 4), None), ((4, 3, 5, 2), rows(40, 2))]:
        ours, plain = vc.nn.EGNNConv(*arguments).double(), EGNNConv(*arguments).double()
        ours.load_state_dict(plain.state_dict())
        compare((ours, plain), rows(11, 4), edges(), rows(11, 3), edge_attr)


def test_egnn_is_equivariant():
    layer, x, pos = vc.nn.EGNNConv(4, 4).double(), rows(11, 4).requires_grad_(), rows(11, 3).requires_grad_()
    nn.init.normal_(layer.pos_mlp[-1].weight)
    turn, shift = torch.linalg.qr(rows(3, 3)).Q, rows(3)
    new_x, new_pos = layer(x, edges(), pos)
    assert not torch.allclose(new_pos, pos, atol=0.01)
    torch.testing.assert_close(layer(x, edges(), pos @ turn + shift), (new_x, new_pos @ turn + shift))


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


class Sorted(nn.Module):
    def forward(self, x):
        return x.sort(1).values


def test_edge_conv_with_batch_statistics():
    network = nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5), nn.LeakyReLU(0.2))
    ours, theirs = layers = build("EdgeConv", network)
    compare(layers, rows(11, 3), edges())
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    compare((ours.eval(), theirs.eval()), rows(11, 3), edges())


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Linear(6, 20), Centred(), nn.Softmax(1)),
        lambda: gnn.MLP([6, 4, 20], norm="layer_norm"),  # which PyG takes over all rows
        lambda: gnn.MLP([6, 4, 20]),
        lambda: nn.utils.spectral_norm(nn.Linear(6, 20)).eval(),
    ],
)
def test_networks_that_need_all_rows(make):
    network = make()
    compare(build("EdgeConv", network, aggr="add"), rows(11, 3), edges())
    compare(build("NNConv", 4, 5, network), rows(11, 4), edges(), rows(40, 6))


class Scaled(nn.Module):
    def forward(self, x):
        return x / x.abs().max().clamp(min=5)  # which does nothing to rows of small numbers


def test_mixing_that_depends_on_the_values_is_found():
    compare(build("EdgeConv", Scaled(), aggr="add"), 10 * rows(11, 10), edges())


def test_reading_sizes_and_types_is_not_mixing():
    class Sized(nn.Module):
        def forward(self, x):
            return x.view(x.size(0), x.shape[1] // 2, x.dim()).sum(-1) + x.new_ones(3)

    assert not divide(Sized(), "x", 6).body


@pytest.mark.parametrize(
    "act", [nn.Softmax(0), nn.Softmax(1), lambda x: x - x.mean(0)], ids=["0", "1", "function"]
)
def test_res_gated_graph_with_any_act(act):
    compare(build("ResGatedGraphConv", 4, 5, act), rows(11, 4), edges())


def test_pna_takes_only_an_act_that_keeps_rows_apart():
    arguments = 4, 4, ["sum"], ["linear"], DEGREES
    compare(build("PNAConv", *arguments, pre_layers=2, act=nn.Softmax(1)), rows(11, 4), edges())
    with pytest.raises(ValueError, match=r"Softmax\(dim=0\) mixes rows"):
        vc.nn.PNAConv(*arguments, post_layers=2, act=nn.Softmax(0))(X, edges())


def test_a_gate_that_starts_closed_hides_nothing():
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = nn.Parameter(torch.zeros(1))

        def forward(self, x):
            return x + self.gate * x.mean(0)

    assert divide(Gated(), "x", 6).body


def test_a_lazy_network_is_compiled_once_it_has_run():
    layer, x = vc.nn.EdgeConv(nn.LazyLinear(5)), torch.randn(11, 3)
    torch.testing.assert_close(layer(x, edges()), layer(x, edges()))
    assert not divide(layer.nn, "x", 6).body


def test_a_function_as_the_network():
    compare(build("EdgeConv", lambda x: x.softmax(0), aggr="add"), rows(11, 10), edges())


def test_a_step_that_cannot_be_compiled_runs_in_pytorch_with_a_warning():
    layers = build("EdgeConv", nn.Sequential(nn.Linear(6, 20), Sorted()), aggr="add")
    with pytest.warns(UserWarning, match="Sorted runs in PyTorch"):
        compare(layers, rows(11, 3), edges())


@pytest.mark.parametrize(
    "make",
    [
        lambda: gnn.MLP([6, 4, 5], norm=None, dropout=0.5),
        lambda: gnn.MLP([6, 4, 5]).eval(),
        lambda: mlp(6, 5),
    ],
)
def test_networks_that_keep_rows_apart_are_compiled_whole_and_left_untouched(make):
    network = make()
    state, random_state = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    assert not divide(network, "x", 6).body
    torch.testing.assert_close((network.state_dict(), torch.get_rng_state()), (state, random_state))


X, ATTR = torch.ones(11, 4), torch.ones(40, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vc.nn.GatedGraphConv(3, 1)(X, edges()), "width of 4, but the layer takes at most 3"),
        (lambda: vc.nn.GatedGraphConv(4, 1, aggr="mul"), "aggr='mul'"),
        (lambda: vc.nn.ResGatedGraphConv(3, 3)(X, edges()), "x has a feature width of 4"),
        (lambda: vc.nn.ResGatedGraphConv(4, 3)(X, edges(), ATTR), "without edge_dim"),
        (lambda: vc.nn.ResGatedGraphConv(4, 3, edge_dim=2)(X, edges()), "edge_attr is missing"),
        (lambda: vc.nn.ResGatedGraphConv(4, 3, flow="target_to_source"), "flow="),
        (lambda: vc.nn.EdgeConv(mlp(4, 3))(X, edges()), "width of 8, but nn takes 4"),
        (lambda: vc.nn.EGNNConv(4, 4)(X, edges(), torch.ones(10, 3)), "pos must have shape"),
        (lambda: vc.nn.GMMConv(4, 4, 3, 2)(X, edges(), ATTR), "edge_attr has a feature width of 2"),
        (lambda: vc.nn.GMMConv(-1, 4, 3, 2), "in_channels=-1"),
        (lambda: vc.nn.NNConv(4, 5, mlp(2, 10))(X, edges(), ATTR), "nn's result has a feature width of 10"),
        (lambda: vc.nn.NNConv(4, 5, torch.tanh)(X, edges(), ATTR), "nn's result has a feature width of 2"),
        (lambda: vc.nn.NNConv(4, 5, mlp(3, 20))(X, edges(), ATTR), "edge_attr has a feature width of 2"),
        (
            lambda: vc.nn.CFConv(4, 4, 4, mlp(2, 4), 1.0)(X, edges(), ATTR, ATTR),
            "edge_weight must have shape",
        ),
        (lambda: vc.nn.GENConv(4, 4, aggr="max", learn_t=True), "learn_t needs aggr='softmax'"),
        (lambda: vc.nn.GENConv(4, 4, norm="group"), "norm='group'"),
        (lambda: vc.nn.GENConv(4, 4)(X, edges(), ATTR), "edge_attr has a feature width of 2"),
        (lambda: vc.nn.PNAConv(4, 4, ["median"], ["linear"], DEGREES), "median"),
        (lambda: vc.nn.PNAConv(4, 4, ["sum"], ["square"], DEGREES), "square"),
        (lambda: vc.nn.PNAConv(4, 4, ["sum"], ["linear"], DEGREES, towers=3), "towers=3"),
        (lambda: vc.nn.PNAConv(4, 4, ["sum"], ["linear"], DEGREES, pre_layers=2, act="relux"), "relux"),
        (lambda: vc.nn.PNAConv(4, 4, ["sum"], ["linear"], DEGREES, act="relux"), "relux"),
        (lambda: vc.nn.PNAConv(4, 4, ["sum"], ["linear"], DEGREES, pre_layers=0), "pre_layers must"),
        (lambda: vc.nn.PNAConv(4, 4, ["sum"], ["linear"], DEGREES, towers=0), "towers must"),
        (lambda: vc.nn.GENConv(4, 4, num_layers=0), "num_layers must"),
        (lambda: vc.nn.GMMConv(4, 4, 2, 0), "kernel_size must"),
        (lambda: vc.nn.CFConv(4, 4, 4, mlp(2, 4), 0), "cutoff must"),
        (lambda: vc.nn.RGCNConv(4, 4, 3, num_bases=0), "num_bases must"),
        (lambda: vc.nn.RGCNConv(4, 4, 3, num_blocks=0), "num_blocks must"),
        (lambda: vc.nn.HGTConv(4, 4, (["a"], []), heads=0), "heads must"),
        (lambda: vc.nn.STConv(11, 2, 4, 3, 0, 2), "kernel_size must"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_wrong_dtype_is_named():
    with pytest.raises(TypeError, match=r"pos has dtype torch\.float64"):
        vc.nn.EGNNConv(4, 4)(X, edges(), rows(11, 3))
    with pytest.raises(TypeError, match=r"x has dtype torch\.float64, but the layer takes torch\.float32"):
        vc.nn.ResGatedGraphConv(4, 4)(X.double(), edges())


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda: vc.nn.GCNConv(4, 6, cached=True), rows(40).abs()),
        (lambda: vc.nn.SGConv(4, 6, cached=True), rows(40).abs()),
        (lambda: vc.nn.GMMConv(4, 5, 2, 3), rows(40, 2)),
        (lambda: vc.nn.RGCNConv(4, 6, 4), torch.arange(40) % 3),
        (lambda: vc.nn.SAGPooling(4), rows(40, 2)),
    ],
)
def test_values_of_edges_may_be_numpy_arrays(make, values):
    layer, x, g = make().double(), rows(11, 4), edges()
    for given in values, values.flip(0):
        torch.testing.assert_close(layer(x, g, given.numpy()), layer(x, g, given))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("GatedGraphConv", (64, 2)),
        ("ResGatedGraphConv", (64, 96)),
        ("GMMConv", (64, 96, 24, 32)),
        ("NNConv", (64, 96, mlp(32, 64))),
        ("GENConv", (64, 96, "softmax", 0.5, True)),
        ("PNAConv", (64, 96, ["sum"], ["linear"], DEGREES)),
        ("RGCNConv", (64, 96, 32, 24)),
        ("HGTConv", (64, 96, (["a"], [("a", "to", "a")]), 2)),
    ],
)
def test_parameters_start_in_the_same_ranges_as_in_pyg(name, arguments):
    torch.manual_seed(0)
    ours, theirs = (getattr(library, name)(*copy.deepcopy(arguments)) for library in (vc.nn, gnn))
    for _ in range(2):
        for key, expected in theirs.state_dict().items():
            found = ours.state_dict()[key].abs().max().item()
            assert found == pytest.approx(expected.abs().max().item(), rel=0.15), key
        for parameter in ours.parameters():
            nn.init.constant_(parameter, math.nan)
        ours.reset_parameters()
