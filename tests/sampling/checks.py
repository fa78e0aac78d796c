"""What the samplers' tests share."""

from collections import Counter

import torch
from scipy.stats import chisquare

import vicinal as vc


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def skewed_graph(vertices=300, edges=6000):
    """Has hubs, loops and parallel edges, in no order. The last vertex has no edges."""
    ends = torch.rand(2, edges, generator=seeded()) ** torch.tensor([[1], [3]])
    return vc.Graph((ends * (vertices - 1)).long(), vertices)


def assert_distributed(outcomes, weights):
    """A chi-square test that each outcome is as frequent as its weight says."""
    counts = Counter(outcomes)
    assert counts.keys() <= weights.keys()
    scale = counts.total() / sum(weights.values())
    expected = [weight * scale for weight in weights.values()]
    assert chisquare([counts[outcome] for outcome in weights], expected).pvalue > 1e-3
