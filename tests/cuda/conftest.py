import pytest

from tests.cuda.pretend import pretending


@pytest.fixture
def runtime():
    """Pretends that there are two GPUs, and gives what `torch.cuda` answers meanwhile."""
    with pretending() as answers:
        yield answers


@pytest.fixture
def gpu(request):
    """The name of a device, which is real under --device=cuda and otherwise pretended."""
    if request.config.option.device != "cuda":
        request.getfixturevalue("runtime")
    return "cuda:0"
