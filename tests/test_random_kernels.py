"""The whole compiler against `vc.interpret()`, on kernels and graphs that nobody wrote."""

import dataclasses
import os

import torch
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

import vicinal as vc
from tests.derivatives import assert_same_derivatives
from tests.random_kernels import Case, cases
from vicinal._program import ScheduleError

COUNT = os.environ.get("VICINAL_RANDOM_KERNELS")
# The quick run is the same each time. A longer one explores, and spends minutes shrinking what it finds.
RUN = (
    settings(max_examples=int(COUNT), print_blob=True, report_multiple_bugs=False)
    if COUNT
    else settings(max_examples=80, derandomize=True, phases=[Phase.generate])
)

PLAIN = vc.Schedule()

PRODUCT_OF_SHARED_TENSORS = """
def kernel(v, x, p, q):
    a = vc.logsumexp(x[e.dst] for e in v.out_edges)
    for _ in range(2):
        a = a.tanh() + torch.einsum("hi,hio->ho", p, q)
    return torch.cat([a, vc.logsumexp(a for u in v.in_neighbors if u != v).clamp(min=-9)], -1)
"""
SHARED_SCORES_BESIDE_A_LOOK_UP = """
def kernel(v, x, table, y, score, p, c):
    a = table[v.id] if x[v] < 0.5 else y[v]
    return sum(w * p for w in vc.softmax([score for e in v.in_edges])) if c > 0 else a
"""


def schedules():
    return st.builds(
        vc.Schedule,
        feature_tile=st.sampled_from([None, 2, 4]),
        pack_tiles=st.booleans(),
        source_partitions=st.sampled_from([None, 3]),
        layout=st.sampled_from(["soa", "aos"]),
        order=st.sampled_from(["ids", "degrees", "communities"]),
        streaming_stores=st.booleans(),
        scatter_to_winners=st.booleans(),
    )


def pinned(source, graph, **shapes):
    """A case that every run checks, since few random ones are like it."""
    generator = torch.Generator().manual_seed(0)
    arguments = {
        name: torch.randn(shape, dtype=torch.float64, generator=generator, requires_grad=True)
        for name, shape in shapes.items()
    }
    return example(case=Case(source, graph, arguments, per_edge=False), vector_bytes=32, schedule=PLAIN)


@pinned(PRODUCT_OF_SHARED_TENSORS, vc.Graph([[0], [0]], 1), x=[1, 2, 16], p=[2, 37], q=[2, 37, 16])
@pinned(SHARED_SCORES_BESIDE_A_LOOK_UP, vc.Graph([], 0), x=[0], table=[3, 8], y=[0, 8], score=[], p=[8], c=[])
@settings(RUN, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(case=cases(), vector_bytes=st.sampled_from([32, 16, 64]), schedule=schedules())
def test_values_and_two_derivatives_match_the_interpreter(use_vectors, request, case, vector_bytes, schedule):
    use_vectors(vector_bytes)
    check_against_the_interpreter(case, schedule if request.config.option.device == "cpu" else PLAIN)


def check_against_the_interpreter(case, schedule=PLAIN):
    kernel = case.kernel()
    try:
        compiled = kernel.with_schedule(schedule)(case.graph, **case.arguments)
    except ScheduleError:
        lenient = dataclasses.replace(schedule, feature_tile=None, source_partitions=None)
        compiled = kernel.with_schedule(lenient)(case.graph, **case.arguments)
    with vc.interpret():
        interpreted = kernel(case.graph, **case.arguments)
    assert type(compiled) is type(interpreted)
    outputs, references = (each if isinstance(each, tuple) else [each] for each in (compiled, interpreted))
    assert_same_derivatives(outputs, references, case.arguments.values(), second_order=True)
