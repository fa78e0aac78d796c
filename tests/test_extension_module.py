import subprocess

import pytest

from vicinal import _core

pytestmark = pytest.mark.cpu_only


def test_only_the_init_symbol_is_exported():
    # Anything more could clash with another library's LLVM in the same process.
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", _core.__file__]
    assert subprocess.check_output(command, text=True).split() == ["PyInit__core"]
