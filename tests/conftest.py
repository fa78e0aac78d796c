import os
from pathlib import Path

import pytest
import torch

from vicinal import _core, _program


@pytest.fixture(scope="session", autouse=True)
def _private_kernel_cache(tmp_path_factory):
    """Tests neither read the user's compiled kernels nor leave any behind."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VICINAL_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("VICINAL_DATA"):
        pytest.skip("needs the public data sets: set VICINAL_DATA to their folder")
    return Path(os.environ["VICINAL_DATA"])


@pytest.fixture
def use_vectors(monkeypatch):
    """Shapes the code compiled from then on as for NEON (16 bytes), AVX2 (32) or AVX-512 (64).

    LLVM spells a vector that the host lacks with several smaller ones, so each shape runs anywhere.
    """

    def use(size):
        target = _core.Target()
        target.vector_bytes = size
        target.vector_registers = 16 if size == 32 else 32
        target.masks_loads = size >= 32
        target.masks_stores = size == 64
        monkeypatch.setattr(_program, "host_target", lambda: target)

    return use


@pytest.fixture
def threads(request):
    """Parametrise this indirectly, with PyTorch's thread count for the test."""
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)
