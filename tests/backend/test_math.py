"""The inline elementary functions against PyTorch in higher precision."""

import math

import pytest
import torch

import vicinal as vc

SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1.0, -1.0, 1e-45, 1e-38, 5e-324, 1e-300, 3e38, 1e308]
NEAR_LIMITS = [88.72, 88.73, -87.4, -103.9, -104.1, 709.78, 709.79, -708.5, -745.1, -745.2]


@vc.vertex
def apply(v, function, x):
    return function(x[v])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sin", "cos", "acos"]
)
def test_within_four_ulp_with_the_same_special_values(name, dtype):
    magnitudes = torch.logspace(-12, 3, 6000, dtype=torch.float64)
    dense = torch.linspace(-10, 10, 8000, dtype=torch.float64)
    listed = torch.tensor(SPECIAL + NEAR_LIMITS, dtype=torch.float64)
    x = torch.cat([listed, -listed, magnitudes, -magnitudes, dense]).to(dtype)[:20_040].view(-1, 12)
    function = getattr(torch, name)

    result = apply(vc.Graph([[], []], len(x)), function, x)

    expected = function(x.double()).to(dtype)
    limits = torch.finfo(dtype)
    # Sigmoid's reciprocal flushes subnormal results to zero, in PyTorch too.
    floor = limits.tiny if name == "sigmoid" else limits.tiny * limits.eps
    torch.testing.assert_close(result, expected, rtol=4 * limits.eps, atol=floor, equal_nan=True)
    is_zero = x == 0
    assert torch.equal(result[is_zero].signbit(), expected[is_zero].signbit())
