"""Branches, loops and inlined calls."""

import functools
import math
from typing import NamedTuple

import pytest
import torch
from torch import exp as e_to_the
from torch import nn

import vicinal as vc
from tests.frontend.reference import GRAPH, E, N, check, rand, refusal


def branches(v, x, w):
    a, b = x[v], 1
    if a[0] > 0:
        a = a[0].sqrt() * a
    elif a[1] > 0 and not a[2] > 0:
        a, b = a[1].log() * a, 2
    else:
        a = -a
    return a * b


def early_returns(v, x, w):
    if v.in_degree == 3:
        return torch.zeros_like(x[v])
    for k in range(3):
        if x[v][k] > 0.5:
            return x[v] * (x[v][k] - 0.5).sqrt()
    return sum(x[u] / (3 - v.in_degree) for u in v.in_neighbors)


def conditional_terms(v, x, w):
    return sum(w[e].sqrt() * x[e.src] if 0 < w[e] < 1 or w[e] > 1.2 else x[v] for e in v.in_edges)


def sequences_from_branches(v, x, w):
    scores = [w[e] for e in v.in_edges]
    if x[v][0] > 0:
        scores = vc.softmax(scores)
    return scores


def accumulation(v, x, w):
    total, count, best = torch.zeros_like(x[v]), 0, torch.full((3,), -math.inf, dtype=x.dtype)
    for e in v.in_edges:
        best = torch.maximum(best, x[e.src] * w[e])
        if w[e] < 0:
            total -= x[v]
            continue
        term = w[e].sqrt() * x[e.src]
        total += term
        count = 1 + count
    return total * total / (count + 1), best


def accumulation_that_is_kept_or_not(v, x, w):
    total = 0.0
    for e in v.in_edges:
        for k in range(2):
            more = total + x[e.src][k]
            if w[e] > k:
                total = more
    return total + 0 * x[v][0]


def unrolled_loops(v, x, w):
    parts = []
    for k, (scale, f) in enumerate(zip([1, 2.5, 3], (torch.sin, e_to_the, lambda a, by=2: a * by))):
        if k == 1:
            continue
        parts.append(f(x[v]) * scale)
    first, *others = parts + [row * x[v] for row in x[v] if True]
    return torch.stack([first, *reversed(others)])


def updates_in_place(v, x, w):
    a = x[v].clone()
    count = v.in_degree.double()
    count += 1
    if a[0] > 0:
        a += 1
    else:
        a -= x[v] * x[v]
    a /= count
    return a


def generators_bind_late(v, x, w):
    scale = 1
    terms = (x[u] * scale for u in v.in_neighbors)
    scale = 2
    return sum(terms)


def power(a, n):
    return a if n == 1 else a * power(a, n - 1)


def affine(a, /, *terms, scale=2.0, **named):
    return scale * a + sum(terms) + named.get("shift", 0)


def helpers(v, x, w):
    def neighbors(f):
        return sum(f(x[u]) for u in v.in_neighbors)

    options = {"shift": x[v], "scale": 3}
    return neighbors(lambda a: power(a, 3)) + affine(x[v], 1, 2, **options) + affine(x[v])


def questions_about_constants(v, x, w):
    assert x.dim() in {1, 2} and e_to_the is torch.exp and x[v].shape == (3,), "rows"
    if not isinstance(x, torch.Tensor) or isinstance(2, (float, str)) or hasattr(x, "nothing"):
        raise TypeError(f"unexpected {x}")
    return x[v] if w is not None and x.dtype in (torch.float32, torch.float64) else None


@pytest.mark.parametrize(
    "function",
    [
        branches,
        early_returns,
        conditional_terms,
        sequences_from_branches,
        accumulation,
        accumulation_that_is_kept_or_not,
        unrolled_loops,
        updates_in_place,
        generators_bind_late,
        helpers,
        questions_about_constants,
    ],
)
def test_matches_python(function):
    check(function, rand(N, 3), rand(E))


def test_callees_are_known_by_identity():
    def sum(terms):
        return vc.mean(terms)

    check(lambda v, x: sum(x[u] for u in v.in_neighbors), rand(N, 3))


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(rand(3).detach())
        self.stages = nn.ModuleList([nn.Tanh(), nn.RMSNorm(3), nn.Softmax(-1)])

    def forward(self, a):
        for stage in self.stages[1:]:
            a = a + stage(a)
        return self.stages[0](a) * self.weight


def test_modules_are_inlined():
    activations = nn.ReLU(inplace=True), nn.LeakyReLU(0.1), nn.ELU(), nn.GELU(), nn.SiLU(), nn.Softplus()
    model = nn.Sequential(nn.LayerNorm(3), Gate(), nn.Dropout(), nn.Identity(), *activations, nn.Sigmoid())
    model.double().eval()
    check(lambda v, x, f: sum(f(x[u]) for u in v.in_neighbors), rand(N, 3), model, leaves=model.parameters())


def test_batch_norm_in_eval_mode():
    norm = nn.BatchNorm1d(3).double()
    norm(rand(8, 3))
    x, plain = rand(N, 3), vc.vertex(lambda v, x, f: f(x[v]))
    assert "call `.eval()`" in refusal(plain, x, norm)
    check(lambda v, x, f: f(x[v][None])[0], x, norm.eval(), leaves=norm.parameters())
    torch.testing.assert_close(plain(GRAPH, x, norm), norm(x))


class Scaled(nn.Linear):
    def forward(self, a):
        return 2 * super().forward(a)


class Mixture(Scaled):
    def __init__(self):
        super().__init__(3, 3)
        self.parts = nn.ModuleDict({"left": nn.Linear(3, 3), "right": nn.PReLU()})
        self.scales = nn.ParameterList([rand(3), rand(3, seed=1)])
        self.shifts = nn.ParameterDict({"left": rand(3, seed=2)})

    def forward(self, a):
        a = super(Scaled, self).forward(super().forward(self.parts["left"](a))) * self.scales[-1]
        for (name, part), scale in zip(self.parts.items(), self.scales):
            a = part(a) * scale + (self.shifts[name] if name in self.shifts else len(self.scales))
        return a + sum(part(a) for part in self.parts.values()) + sum(self.shifts.values())


def test_containers_and_super():
    model = Mixture().double()
    check(lambda v, x, f: f(x[v]), rand(N, 3), model, leaves=model.parameters())


class Options(NamedTuple):
    scale: float
    mode: str


def test_structured_arguments():
    def kernel(v, rows, options, f, *, extra=None):
        scale, mode = options
        first = f(rows["pair"][0][v]) * options.scale
        return first + sum(t[v] for t in rows["pair"]) * scale if mode == "add" and extra else first

    x, y = rand(N, 3), rand(N, 3, seed=1)
    f = functools.partial(affine, scale=0.5)
    check(kernel, {"pair": [x, y]}, Options(0.3, "add"), f, extra=True, leaves=(x, y))
