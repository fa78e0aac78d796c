"""Every pass and the code generator, against PyTorch, on programs that nobody wrote."""

import os

import pytest

from tests.backend.random_programs import RandomProgram
from tests.derivatives import assert_same_derivatives
from vicinal import _core
from vicinal._program import Program

SEEDS = range(int(os.environ.get("VICINAL_RANDOM_PROGRAMS", "60")))


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_derivatives_match_pytorch(seed, use_vectors):
    use_vectors([16, 32, 64][seed % 3])
    check_against_pytorch(seed)


def check_against_pytorch(seed):
    made = RandomProgram(seed)
    outputs = Program(_core.Function(made.text), "random")(made.graph, made.inputs)
    references = [value.tensor for value in made.outputs]
    assert_same_derivatives(outputs, references, made.inputs, second_order=seed % 4 == 0)
