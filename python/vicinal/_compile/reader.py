"""Performs the frontend's reads of Python inside Dynamo's trace.

Dynamo thus guards and lifts whatever a kernel reads, as if it had traced the kernel itself, and the frontend
sees attributes as the traced code has left them. For each result the frontend gets a stand-in, which has only
what it may look at without a further read.
"""

import builtins
import functools
import operator
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
from torch._dynamo.comptime import ComptimeContext, ComptimeVar
from torch._dynamo.variables.base import VariableTracker
from torch._dynamo.variables.functions import NestedUserFunctionVariable, UserFunctionVariable
from torch._dynamo.variables.misc import SuperVariable
from torch._dynamo.variables.tensor import SymNodeVariable, TensorVariable

from vicinal._core import Step
from vicinal._host import DICT_TYPES

# One of Dynamo's variables. They have no common interface that holds from one release to the next.
type Variable = Any


class Reader:
    def __init__(self, context: ComptimeContext) -> None:
        self._context = context
        self._translator: Any = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
        # The result of each read, as the frontend numbers them. The first are the function and its arguments.
        self.found: list[Variable] = []

    def local(self, name: str) -> Variable:
        """Of the function that is being traced."""
        return self._context.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker().realize()

    def call(self, function: Callable[..., Any], *arguments: object) -> Variable:
        """Traces a call, whose arguments are variables or constants."""
        callee, *variables = map(self._wrap, (function, *arguments))
        return callee.call_function(self._translator, variables, {}).realize()

    def pin(self, read: int) -> None:
        """Makes the compiled graph depend on that integer's value."""
        ComptimeVar(self.found[read]).force_static()

    def read(self, step: Step, key: Any, parents: list[int]) -> list[object]:
        """As `Found::reader` in cpp/bindings/reads.h describes."""
        results = [each.realize() for each in self._follow(step, key, *(self.found[i] for i in parents))]
        self.found.append(results[0] if results else None)
        return [self.stand_in(each) for each in results]

    def stand_in(self, variable: Variable) -> Any:
        kind = variable.python_type()
        if issubclass(kind, np.ndarray | np.generic):
            raise TypeError(
                "under torch.compile a kernel reads tensors and Python's numbers, but not NumPy's"
            )
        if isinstance(variable, TensorVariable):
            return ComptimeVar(variable).as_fake()  # whose lengths are guarded when they are looked at
        if isinstance(variable, SymNodeVariable):
            symbol = variable.sym_num
            return bool(symbol) if kind is bool else kind(symbol.node.hint or 0)
        if issubclass(kind, list | tuple):
            items = [None] * self.call(len, variable).as_python_constant()
            return (
                kind._make(items)
                if hasattr(kind, "_make")
                else items
                if issubclass(kind, list)
                else (*items,)
            )
        if issubclass(kind, DICT_TYPES):
            return {}
        if kind is MethodType:
            return MethodType(print, self)
        if kind is functools.partial:
            return functools.partial(print)
        if isinstance(variable, NestedUserFunctionVariable):
            code = variable.get_code()
            return FunctionType(
                code, variable.get_globals(), closure=tuple(CellType() for _ in code.co_freevars)
            )
        if variable.is_python_constant():
            return variable.as_python_constant()
        return type(kind.__name__, (), {"__getitem__": None} if hasattr(kind, "__getitem__") else {})()

    def _wrap(self, value: object) -> Variable:
        return VariableTracker.build(self._translator, value)

    def _follow(self, step: Step, key: Any, *parents: Variable) -> list[Variable]:
        match step:
            case Step.CONSTANT:
                return [self._wrap(key)]
            case Step.APPLY:
                return [self.call(key, *parents)]
            case Step.GLOBAL:
                return self._global(parents[0], key)
            case Step.CELL:
                return self._cell(parents[0], key)
            case Step.ITEM:
                return list(self.call(_try, LookupError, operator.getitem, parents[0], key).items)
        if isinstance(parents[0], NestedUserFunctionVariable) and key in ("__defaults__", "__kwdefaults__"):
            return [self._wrap(getattr(parents[0], key.strip("_")))]
        if isinstance(parents[0], SuperVariable):
            return [self._inherited(parents[0], key)]
        return list(self.call(_try, AttributeError, getattr, parents[0], key).items)

    def _inherited(self, parent: Variable, name: str) -> Variable:
        """Dynamo itself looks such an attribute up only when it is called."""
        member, source = parent._resolved_getattr_and_source(self._translator, name)
        variable = VariableTracker.build(self._translator, member, source)
        return self.call(_bind, variable, parent.objvar) if hasattr(member, "__get__") else variable

    def _global(self, function: Variable, name: str) -> list[Variable]:
        code = _load_global.__code__.replace(co_names=(name,))
        load = FunctionType(code, self.stand_in(function).__globals__)
        if name not in load.__globals__ and name not in vars(builtins):
            return []
        return [UserFunctionVariable(load).call_function(self._translator, [], {})]

    def _cell(self, function: Variable, index: int) -> list[Variable]:
        # Dynamo finds a function's cells when it binds arguments to it, and any arguments will do.
        code, none = function.get_code(), self._wrap(None)
        keywords = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        scope = function.bind_args(self._translator, [none] * code.co_argcount, dict.fromkeys(keywords, none))
        return [self._translator.output.side_effects.load_cell(scope[code.co_freevars[index]])]


def _bind(member: Any, instance: object) -> object:
    return member.__get__(instance)


def _load_global() -> object:
    """A pattern, in whose code another name is put."""
    return Reader


def _try(
    absence: type[Exception], get: Callable[[Any, Any], object], owner: object, key: object
) -> list[object]:
    try:
        return [get(owner, key)]
    except absence:
        return []
