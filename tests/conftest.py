import os
from pathlib import Path

import pytest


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
