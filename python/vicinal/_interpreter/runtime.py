"""What a rewritten function asks of the interpreter."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CellType, FunctionType, MethodType
from typing import Any

from torch import Tensor

from vicinal import _host, reducers
from vicinal._core import CompileError
from vicinal._interpreter.builtins import OVER_EDGES
from vicinal._interpreter.rehearsal import Rehearsal
from vicinal._interpreter.rewrite import rewritten
from vicinal._interpreter.tensors import TensorRules
from vicinal._interpreter.values import Deferred, PerEdge, evaluated, widened

type Comprehension = Callable[[Iterable[Any]], Any]


class Runtime:
    def __init__(self, rules: TensorRules, rehearsal: Rehearsal) -> None:
        self.read = rules.read
        self.rehearsal = rehearsal
        self._rules = rules

    def callee(self, function: Any) -> Any:
        """What to call in place of `function`."""
        if self.rehearsal.active and (function is print or function is breakpoint):
            return lambda *args, **kwargs: None
        if self.rehearsal.active and function is len:
            return lambda items: len(items) or int(isinstance(items, PerEdge))  # it may be a divisor
        if function is reducers.argmax or function is reducers.argmin:
            return lambda sequence: self._rules.counted(function(sequence))
        if function is map:
            return lambda f, *items: self.generator_over(
                self.callee(zip)(*items), lambda rows: (self.callee(f)(*row) for row in rows)
            )
        if id(function) in OVER_EDGES:
            return OVER_EDGES[id(function)]
        if isinstance(function, MethodType):
            return MethodType(self.callee(function.__func__), function.__self__)
        if isinstance(function, functools.partial):
            return functools.partial(self.callee(function.func), *function.args, **function.keywords)
        if isinstance(function, FunctionType):
            if _may_hold_kernel_code(function):
                with contextlib.suppress(CompileError):  # without source it still runs, as plain Python
                    return rewritten(function, self)
            return function
        method = _host.method_behind(function)
        return function if isinstance(method, str) else self.callee(method)

    def indexable(self, value: Any) -> Any:
        """In a rehearsal, the position from `enumerate` finds an item even in an empty sequence."""
        return [value.sample] if self.rehearsal.active and isinstance(value, PerEdge) else value

    def keeps(self, condition: Any) -> Any:
        return self.rehearsal.active or condition

    def list_over(self, iterable: Any, comprehension: Comprehension) -> Any:
        source = evaluated(iterable)
        if not isinstance(source, PerEdge):
            return comprehension(source)
        kept = [(item, edge) for each, edge in zip(source, source.edges) for item in comprehension([each])]
        return PerEdge(
            [item for item, _ in kept],
            [edge for _, edge in kept],
            lambda: self.rehearsal.sample(lambda: next(iter(comprehension([source.sample])))),
        )

    def generator_over(self, iterable: Any, comprehension: Comprehension) -> Any:
        if not isinstance(iterable, PerEdge | Deferred):
            return comprehension(iterable)
        return Deferred(lambda: self.list_over(iterable, comprehension))

    def loop_over(self, iterable: Any, variables: FunctionType) -> Iterator[Any]:
        """Yields the items of a `for` that assigns to the cells of `variables`."""
        source = evaluated(iterable)
        if not isinstance(source, PerEdge):
            yield from source
            return
        carried = [cell for cell in variables.__closure__ or () if _holds_a_row(cell)]
        outer, self._rules.accumulators = self._rules.accumulators, {}
        for cell in carried:
            if isinstance(cell.cell_contents, Tensor):
                # A view tells the accumulator from other names for its first value.
                view = cell.cell_contents = cell.cell_contents[...]
                self._rules.accumulators[id(view)] = view
        initial = [_state_of(cell) for cell in carried]
        yield from source
        if any(_state_of(cell) == state for cell, state in zip(carried, initial)):
            yield from self._widen_to_terms(carried, source.sample)
        self._rules.accumulators = outer

    def _widen_to_terms(self, carried: list[CellType], sample: Any) -> Iterator[Any]:
        """Rehearses a loop's body, so that a total which no edge added to has the shape of the terms."""
        totals = widest = [cell.cell_contents for cell in carried]
        for _ in self.rehearsal.paths():
            for cell, total in zip(carried, totals):
                cell.cell_contents = total.clone() if isinstance(total, Tensor) else total
            yield sample
            widest = [
                _widened_if_it_can_be(total, cell.cell_contents) for total, cell in zip(widest, carried)
            ]
        for cell, total in zip(carried, widest):
            cell.cell_contents = total


def _may_hold_kernel_code(function: FunctionType) -> bool:
    package = str(function.__globals__.get("__name__")).split(".")[0]
    is_ours = function.__globals__ is vars(reducers)
    return _host.is_inlined(function) and package not in sys.stdlib_module_names and not is_ours


def _holds_a_row(cell: CellType) -> bool:
    return cell != CellType() and isinstance(cell.cell_contents, Tensor | float | int)


def _state_of(cell: CellType) -> tuple[int, int]:
    value = cell.cell_contents
    return id(value), value._version if isinstance(value, Tensor) and not value.is_inference() else 0


def _widened_if_it_can_be(total: Any, rehearsed: Any) -> Any:
    try:
        return widened(total, rehearsed)
    except RuntimeError:  # no total, but a name that the loop reuses for another shape
        return total
