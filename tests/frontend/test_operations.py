"""Each operation has PyTorch's values, dtypes and gradients. A case is a few expressions in one kernel."""

import math  # noqa: F401
import operator  # noqa: F401

import pytest
import torch
import torch.nn.functional as F  # noqa: F401

import vicinal as vc
from tests.frontend.reference import N, check, rand

CASES = {
    "arithmetic": "a + b, 2 - a, a * b, 1 / a, -a, +a, abs(a), a.sub(b), torch.div(a, 3), operator.mul(a, s)",
    "scaled": "torch.add(a, b, alpha=2), a.sub(1, alpha=0.5), a.sum(axis=0, keepdims=True), k.to(float)",
    "integer division": (
        "k // 2, k // -3, k % 3, k % -2, 7 // (k * 2 + 1), -7 % (k * 2 + 1), k.fmod(-2), k.int() // 2, "
        "m % 2, torch.floor_divide(k, 2), torch.remainder(k, 2), k.div(-2, rounding_mode='trunc'), v.id // 2"
    ),
    "float division": (
        "a % b, a % -0.3, a.fmod(b), k % 1.5, a.detach() // b.detach(), k // 0.1, k // 0.0, k % 0.0, "
        "a.div(b, rounding_mode='floor'), a.div(b, rounding_mode='trunc'), a.div(b, rounding_mode=None)"
    ),
    "powers": (
        "a**2, a**3, a**0, a**-1, a**-2, p**0.5, p**-0.5, p**1.7, 2**a, p**a, a.square(), k**3, p.rsqrt()"
    ),
    "exponentials": "a.exp(), a.expm1(), p.log(), p.log1p(), p.log2(), p.log10(), p.sqrt(), a.reciprocal()",
    "trigonometry": "a.sin(), a.cos(), a.tan(), a.tanh().acos(), a.atan(), torch.atan2(a, b), a.erf()",
    "more trigonometry": "a.tanh().asin(), a.sinh(), a.cosh(), a.deg2rad(), a.rad2deg()",
    "rounding": (
        "a.sign(), a.floor(), a.ceil(), a.trunc(), a.round(), (k / 2).round(), k.sign(), k.floor(), "
        "a.long(), a.bool()"
    ),
    "comparison": "a < b, a <= 0, a > s, 0 >= k, k == 1, k != a, a.isnan(), (a / 0).isinf(), a.isfinite()",
    "logic": (
        "m & (a > 0), m | False, m ^ m, ~m, ~k, k & 6, m + m, m * m, m.logical_not(), torch.logical_and(a, k)"
    ),
    "choice": (
        "torch.where(m, a, b), torch.where(m, a, 0), torch.where(m, 1.0, 2), a.where(m, s), "
        "a.masked_fill(m, -1e9), torch.maximum(a, b), a.minimum(s), torch.lerp(a, b, 0.3), a.lerp(b, 0.8)"
    ),
    "clamp": (
        "a.clamp(-0.5, 0.5), a.clamp(min=b), a.clamp(max=0), k.clamp(min=1), k.clamp_max(0.5), a.clip(1, -1)"
    ),
    "activations": (
        "F.relu(a), a.relu(), F.leaky_relu(a), F.elu(a, 0.5), F.gelu(a), F.gelu(a, approximate='tanh'), "
        "F.silu(a), a.sigmoid(), F.softplus(a), F.softplus(a, 2, 1), F.logsigmoid(a)"
    ),
    "more activations": "F.selu(a), F.celu(a, 2.0), F.mish(a), F.softsign(a), F.relu6(9 * a), F.hardtanh(a)",
    "gates": (
        "F.glu(a), F.prelu(a, b), F.prelu(b, b[:1]), F.hardswish(4 * a), F.hardsigmoid(4 * a), "
        "F.tanhshrink(a)"
    ),
    "shrinking": (
        "F.hardshrink(a), F.softshrink(a, 0.3), F.threshold(a, 0.1, 2.0), F.softmin(a, 0), torch.selu(a)"
    ),
    "keywords": (
        "a.view(size=(12,)), a.reshape(shape=torch.Size([2, 6])), a.permute(dims=(1, 0)), "
        "torch.zeros(size=(2,)), torch.arange(end=3), b.dot(tensor=b), a.to('cpu', non_blocking=True), "
        "a.nelement()"
    ),
    "saturation": "F.elu(1e3 * a), F.softplus(1e3 * a), F.logsigmoid(1e3 * a), (1e3 * a).softmax(-1)",
    "promotion": (
        "k / 2, k * 0.5, k + m, k.int() + k.sum(), a.float() * s, k.int() * s, m * 2, k.exp(), m.sum()"
    ),
    "sums": "a.sum(), a.sum(0), a.sum((0, -1), keepdim=True), a.mean(), a.mean(dim=-1), k.sum(), s.sum(0)",
    "spread": "a.var(), a.var(-1, unbiased=False), a.var(dim=0, correction=0, keepdim=True), a.std(1)",
    "extremes": (
        "a.amax(), a.amin(0), a.max(), *a.max(1), a.min(dim=0).values, torch.max(a, b), a.argmax(), "
        "a.argmin(1, keepdim=True), m.any(), m.all(-1)"
    ),
    "ties": "z.max(1)[0], z.amax(1), z.max(), torch.maximum(a, a * 1), z.abs(), F.relu(z), z.clamp(0, 1)",
    "at a bound": "z.clamp(-1, 0), z.clamp_min(0), z.clamp_max(0), z.clamp(2 * z), z.clamp(z - 1, 3 * z)",
    "norms": (
        "a.norm(), a.norm(dim=-1), a.norm(1), a.norm(3, 0), a.norm(math.inf), torch.linalg.norm(b), "
        "torch.linalg.vector_norm(a, dim=0, keepdim=True), z.norm()"
    ),
    "normalising": (
        "a.softmax(-1), F.log_softmax(a, dim=0), a.logsumexp(1), F.normalize(a), "
        "F.normalize(b, p=1, dim=0), F.cosine_similarity(a, b, dim=-1), F.layer_norm(a, (4,), b, b), "
        "F.layer_norm(a, a.shape), F.rms_norm(a, [4], b)"
    ),
    "products": "b @ b, b.dot(a[0]), torch.outer(b, a[:, 0]), torch.linalg.cross(a[:, 0], a[:, 1])",
    "indexing": (
        "a[0], a[-1, 2], a[:, 1:3], a[..., None], a[None, 1:], a[:, ::2], a[:, 1::2], a[:, ::3], "
        "a[[2, 0]], x[v, 1], x[v, :, -2:], a[:, 9:]"
    ),
    "run-time indexing": (
        "a[v.id % 3], a[:, k[0, 0] % 8 - 4], a[v.id % 3, v.id % 4], a[..., k % 4], a[k[0] % 3, 1], "
        "m[v.id % 3], x[v, v.id % 3], b[b.argmax()], F.one_hot(v.id, 7), F.one_hot(k % 2, num_classes=2)"
    ),
    "views": (
        "a.view(-1), a.reshape(2, 6), a.flatten(), a.unflatten(1, (2, 2)), a[:1].squeeze(), "
        "a.unsqueeze(-1), a.T, a.transpose(0, 1).contiguous(), a.view(3, 2, 2).permute(2, 0, 1), "
        "a.flatten().view_as(a)"
    ),
    "repeating": (
        "b.expand(2, -1), b.expand_as(a), a.repeat(2, 1, 2), b.repeat_interleave(2), "
        "a.repeat_interleave(2, dim=0)"
    ),
    "joining": (
        "torch.cat([a, b[None]]), torch.cat((a, k), dim=-1), torch.stack([b, a[0]], 1), "
        "torch.stack([s, s]), *a.chunk(3, -1), *a.split([1, 2]), *b.split(3), *a.unbind(1)"
    ),
    "creation": (
        "torch.zeros(2, 3), torch.ones(2, dtype=torch.int32), torch.full((2,), 1.5), torch.full([2], 7), "
        "torch.zeros_like(a), torch.full_like(k, 2), a.new_ones(2), torch.tensor([[1, 2.5], [3, 4]]), "
        "torch.tensor(3), torch.eye(2, 3), torch.linspace(-1, 2, 7), torch.arange(4), "
        "torch.arange(1, 2, 0.25, dtype=a.dtype, device=a.device)"
    ),
    "casts": (
        "a.float(), k.double(), k.to(a), k.to(torch.int32), m.type_as(a), a.to(dtype=torch.float32), "
        "a.detach() * a"
    ),
    "shapes": (
        "a.shape[0] * a.size(-1), a.dim() + x.ndim, a.numel(), len(a), x.shape[0], 1 / len(x), "
        "a * x.shape[-1] ** -0.5"
    ),
    "numbers": (
        "a * math.sqrt(2), a * (7 // 2 % 2), a * math.exp(s.item()), float(v.in_degree) ** -1, "
        "math.floor(s.item()), max(s, 0.25), min(1, 2), a * torch.finfo(a.dtype).eps"
    ),
    "math": (
        "math.log(p[0, 0].item()), math.log(len(v.in_edges), 3), math.sqrt(v.in_degree), "
        "math.asin(s.tanh().item()), math.fmod(s.item(), 0.3), math.prod(a.shape), math.comb(5, 2), "
        "math.hypot(s.item() * 1e300, 1e300, 2), math.copysign(2, 0 * s.item()), len(v.in_edges) // -2, "
        "s.item() % 0.4, s.item() // 0.4"
    ),
}


@pytest.mark.parametrize("expressions", CASES.values(), ids=CASES)
def test_matches_pytorch(expressions):
    kernel = vc.vertex(f"""
        def kernel(v, x, y, scalars, integers):
            a, b, s, k = x[v], y[v], scalars[v], integers[v]
            p, z, m = a * a + 0.5, a - a.detach(), k > 0
            return {expressions}
    """)
    check(kernel, rand(N, 3, 4), rand(N, 4), rand(N), (rand(N, 3, 4, seed=1) * 3).long())


def test_floats_from_degrees_are_as_wide_as_the_arguments():
    graph = vc.Graph([[0, 1, 2], [1, 1, 1]], 3)
    kernel = vc.vertex(lambda v, x: (v.in_degree + 1) ** -0.5)
    for dtype in (torch.float32, torch.float64):
        expected = torch.tensor([1, 0.5, 1], dtype=dtype)
        torch.testing.assert_close(kernel(graph, torch.ones(3, dtype=dtype)), expected)
