"""The layers in docs/examples against plain PyTorch on edge tensors, in values and every gradient."""

import math
import re
import runpy

import pytest
import torch
import torch.nn.functional as F

import vicinal as vc
from benchmarks.workloads import WORKLOADS, attend_edges, reduce_edges
from docs.examples import (
    deepergcn,
    edgeconv,
    egnn,
    gatedgcn,
    graph_transformer,
    meshgraphnet,
    nbfnet,
    rgcn,
    schnet,
)
from tests.test_workloads import TOLERANCE, multigraph

pytestmark = pytest.mark.emulated_too

N, E, WIDTH, RELATIONS = 20, 90, 12, 5
GRAPH = multigraph(N, E)
SRC, DST = GRAPH.edge_index


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def perturbed(layer):
    """In float64, with no parameter left at a value such as 0 or 1 that would hide a mistake."""
    with torch.no_grad():
        for parameter in layer.double().parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return layer


def total(messages, dst=DST):
    return reduce_edges(messages, dst, N)


def assert_same(results, expected, leaves):
    results, expected = ([x] if torch.is_tensor(x) else list(x) for x in (results, expected))
    upstream = [torch.randn_like(x) for x in expected]
    results += torch.autograd.grad(results, leaves, upstream)
    expected += torch.autograd.grad(expected, leaves, upstream)
    for result, reference in zip(results, expected, strict=True):
        scale = max(1.0, reference.abs().max().item())
        torch.testing.assert_close(result, reference, rtol=0, atol=TOLERANCE[torch.float64] * scale)


def test_edgeconv():
    x, w = leaf(N, WIDTH), leaf(2 * WIDTH, 7)
    expected = WORKLOADS["edgeconv"].reference(GRAPH.edge_index, N, x, w)
    assert_same(edgeconv.edge_conv(GRAPH, x, w), expected, [x, w])


def test_deepergcn():
    layer, x = perturbed(deepergcn.DeeperGCN(WIDTH)), leaf(N, WIDTH)
    messages = x[SRC].relu() + 1e-7
    gathered = attend_edges(layer.beta * messages, messages.unsqueeze(-1), DST, N).squeeze(-1)
    assert_same(layer(GRAPH, x), layer.update(x + gathered), [x, *layer.parameters()])


def test_graph_transformer():
    layer = perturbed(graph_transformer.GraphTransformer(WIDTH, heads=3))
    x, edge_attr = leaf(N, WIDTH), leaf(E, WIDTH)
    query = layer.query(x)[DST].view(E, 3, 4)
    key, value = ((f(x)[SRC] + layer.edge(edge_attr)).view(E, 3, 4) for f in (layer.key, layer.value))
    expected = layer.skip(x) + attend_edges((query * key).sum(-1) / 2, value, DST, N).flatten(1)
    assert_same(layer(GRAPH, x, edge_attr), expected, [x, edge_attr, *layer.parameters()])


def test_nbfnet():
    h, boundary, relation = leaves = leaf(N, 3, WIDTH), leaf(N, 3, WIDTH), leaf(RELATIONS, 3, WIDTH)
    edge_type = torch.randint(RELATIONS, [E])
    expected = boundary + total(h[SRC] * relation[edge_type])
    assert_same(nbfnet.bellman_ford_step(GRAPH, *leaves, edge_type), expected, leaves)


def test_rgcn():
    layer, x = perturbed(rgcn.RGCN(WIDTH, RELATIONS)), leaf(N, WIDTH)
    edge_type = torch.randint(RELATIONS - 1, [E])  # the last relation has no edges
    expected = layer.root(x)
    for relation, weight in enumerate(layer.weight):
        chosen = edge_type == relation
        expected = expected + reduce_edges(x[SRC[chosen]], DST[chosen], N, "mean") @ weight
    result = layer(GRAPH, x, edge_type, rgcn.count_alike(GRAPH, edge_type))
    assert_same(result, expected, [x, *layer.parameters()])


def test_gatedgcn():
    layer, h, state = perturbed(gatedgcn.GatedGCN(WIDTH)), leaf(N, WIDTH), leaf(E, WIDTH)
    scores = layer.A(h)[DST] + layer.B(h)[SRC] + layer.C(state)
    gathered = total(scores.sigmoid() * layer.V(h)[SRC]) / (total(scores.sigmoid()) + 1e-6)
    expected = h + layer.finish_vertex(layer.U(h) + gathered), state + layer.finish_edge(scores)
    assert_same(layer(GRAPH, h, state), expected, [h, state, *layer.parameters()])


def test_meshgraphnet():
    layer, h, state = perturbed(meshgraphnet.MeshGraphNetBlock(WIDTH)), leaf(N, WIDTH), leaf(E, WIDTH)
    messages = layer.edge_mlp(torch.cat([state, h[SRC], h[DST]], dim=1))
    expected = h + layer.vertex_mlp(torch.cat([h, total(messages)], dim=1)), state + messages
    assert_same(layer(GRAPH, h, state), expected, [h, state, *layer.parameters()])


def test_egnn():
    layer, h, pos = perturbed(egnn.EGNN(WIDTH)), leaf(N, WIDTH), leaf(N, 3)
    offsets = pos[DST] - pos[SRC]
    messages = layer.phi_e(torch.cat([h[DST], h[SRC], offsets.square().sum(1, keepdim=True)], dim=1))
    expected = (
        h + layer.phi_h(torch.cat([h, total(messages)], dim=1)),
        pos + reduce_edges(offsets * layer.phi_x(messages), DST, N, "mean"),
    )
    assert_same(layer(GRAPH, h, pos), expected, [h, pos, *layer.parameters()])


def test_schnet_through_the_force_loss():
    model, species, pos = perturbed(schnet.SchNet(4, WIDTH, depth=2)), torch.randint(4, [N]), leaf(N, 3)
    graph = GRAPH.remove_self_loops()  # a distance has no second derivative at zero
    src, dst = graph.edge_index
    distance = (pos[src] - pos[dst]).norm(dim=1, keepdim=True)
    envelope = (torch.cos(distance * math.pi / schnet.CUTOFF) + 1) / 2
    gamma = 0.5 * ((schnet.GAUSSIANS - 1) / schnet.CUTOFF) ** 2
    h = model.embedding(species)
    for block in model.interactions:
        filters = block.filter_mlp(torch.exp(-gamma * (distance - block.centres) ** 2)) * envelope
        h = h + block.after(total(block.before(h)[src] * filters, dst))
    [gradient] = torch.autograd.grad(model.readout(h).sum(), pos, create_graph=True)

    forces, labels = model(graph, species, pos), torch.randn_like(pos)
    results, expected = ((each, F.mse_loss(each, labels)) for each in (forces, -gradient))
    assert_same(results, expected, list(model.parameters()))


def test_schnet_labels_are_the_forces_of_the_stated_potential():
    pos = leaf(N, 3)
    graph = vc.radius_graph(pos, schnet.CUTOFF, torch.arange(N) // 10)
    distances = torch.cat([torch.pdist(molecule) for molecule in pos.split(10)])
    energy = ((1 - torch.exp(1.5 - distances[distances < schnet.CUTOFF])) ** 2).sum()
    torch.testing.assert_close(schnet.morse_force(graph, pos), -torch.autograd.grad(energy, pos)[0])


@pytest.mark.parametrize(
    "example",
    [deepergcn, edgeconv, egnn, gatedgcn, graph_transformer, meshgraphnet, nbfnet],
    ids=lambda example: example.__name__.rpartition(".")[2],
)
@pytest.mark.slow_to_emulate
def test_runs_as_a_script(example, capsys):
    runpy.run_path(example.__file__, run_name="__main__")
    assert capsys.readouterr().out.startswith("torch.Size([100, ")


@pytest.mark.parametrize(
    ("example", "data", "options"),
    [(rgcn, "fb15k237.npz", []), (schnet, "cox2.npz", ["--molecules", "8"])],
    ids=["rgcn", "schnet"],
)
@pytest.mark.slow_to_emulate
def test_training_lowers_the_loss(example, data, options, data_dir, capsys):
    example.main([str(data_dir / data), "--steps", "8", *options])
    first, *_, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < 0.9 * first
