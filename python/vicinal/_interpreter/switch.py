"""The switch between compiling kernels and interpreting them."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

interpreting = ContextVar("vicinal.interpreting", default=False)


@contextlib.contextmanager
def interpret(enabled: bool = True) -> Iterator[None]:
    """Runs kernels as plain Python, vertex by vertex, so that `print` and `breakpoint` work in them.

    It applies to this thread or task only. Within it, `interpret(False)` compiles again.
    """
    token = interpreting.set(enabled)
    try:
        yield
    finally:
        interpreting.reset(token)
