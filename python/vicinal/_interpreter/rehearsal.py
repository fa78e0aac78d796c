"""Finds the shape of what code would compute, where there is no edge or vertex to compute it for."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from vicinal._interpreter.values import widened

# Conditions past this many take their real value, which bounds the paths and lets every `while` end.
_MAX_DECISIONS = 6


class Rehearsal:
    """Runs code on stand-ins, once along each path through its run-time conditions.

    Only shapes and dtypes come of it. As a context manager, it abandons a rehearsed path that raises.
    """

    def __init__(self) -> None:
        self.active = False
        self._untried: list[list[bool]] = []
        self._script: list[bool] = []
        self._taken: list[bool] = []
        self._error: Exception | None = None

    def paths(self) -> Iterator[None]:
        if self.active:  # the outer rehearsal tries this code's conditions with its own
            yield
            return
        self.active, self._untried = True, [[]]
        try:
            while self._untried:
                self._script, self._taken = self._untried.pop(), []
                yield
        finally:
            self.active = False

    def decide(self, actual: bool) -> bool:
        """The outcome of a run-time condition on the current path."""
        position = len(self._taken)
        if not self.active or position == _MAX_DECISIONS:
            return actual
        if position < len(self._script):
            self._taken.append(self._script[position])
        else:
            self._untried.append([*self._taken, not actual])
            self._taken.append(actual)
        return self._taken[-1]

    def sample(self, compute: Callable[[], Any]) -> Any:
        """A value as wide as what `compute` returns on any path. Raises only if every path does."""
        results = []
        for _ in self.paths():
            with self:
                results.append(compute())
        if not results and self._error:
            raise self._error
        return functools.reduce(widened, results)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not self.active or not isinstance(error, Exception):
            return False
        self._error = error
        return True
