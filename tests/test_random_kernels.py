"""The whole compiler against `vc.interpret()`, on kernels and graphs that nobody wrote."""

import os

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import vicinal as vc
from tests.derivatives import assert_same_derivatives
from tests.random_kernels import cases

COUNT = os.environ.get("VICINAL_RANDOM_KERNELS")
# The quick run is the same each time. A longer one explores, and spends minutes shrinking what it finds.
RUN = (
    settings(max_examples=int(COUNT), print_blob=True, report_multiple_bugs=False)
    if COUNT
    else settings(max_examples=100, derandomize=True, phases=[Phase.generate])
)


@settings(RUN, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(case=cases(), vector_bytes=st.sampled_from([32, 16, 64]))
def test_values_and_two_derivatives_match_the_interpreter(use_vectors, case, vector_bytes):
    use_vectors(vector_bytes)
    kernel = case.kernel()
    compiled = kernel(case.graph, **case.arguments)
    with vc.interpret():
        interpreted = kernel(case.graph, **case.arguments)
    assert type(compiled) is type(interpreted)
    outputs, references = (each if isinstance(each, tuple) else [each] for each in (compiled, interpreted))
    assert_same_derivatives(outputs, references, case.arguments.values(), second_order=True)
