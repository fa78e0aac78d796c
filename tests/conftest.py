import contextlib
import os
from pathlib import Path

import pytest
import torch

from tests.cuda import routing
from vicinal import _core, _program

_ROUTES = {
    "cpu": contextlib.nullcontext,
    "emulated": routing.through_the_emulator_and_nvrtc,
    "cuda": routing.through_a_gpu,
}
_LEFT_OUT = {"cpu": [], "emulated": ["cpu_only"], "cuda": ["cpu_only", "host_memory"]}


def pytest_addoption(parser):
    parser.addoption("--device", choices=_ROUTES, default="cpu", help="where every test's kernels run")


def pytest_generate_tests(metafunc):
    is_marked = metafunc.definition.get_closest_marker
    if (
        metafunc.config.option.device == "cpu"
        and is_marked("emulated_too")
        and not is_marked("slow_to_emulate")
    ):
        metafunc.parametrize(
            "back_end", [_ROUTES["cpu"], routing.through_the_emulator], ids=["cpu", "emulated"], indirect=True
        )


def pytest_collection_modifyitems(config, items):
    left_out = {item for item in items if any(map(item.get_closest_marker, _LEFT_OUT[config.option.device]))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def back_end(request):
    device, is_marked = request.config.option.device, request.node.get_closest_marker
    if is_marked("unrouted"):
        device = "cpu"
    elif is_marked("cuda_only") and device == "cpu":
        device = "emulated"
    with getattr(request, "param", _ROUTES[device])():
        yield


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
