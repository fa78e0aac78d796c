"""Gives a layer's methods Vicinal's forms of some of PyG's utilities, and changes nothing for other code."""

import dis
import functools
from types import FunctionType
from typing import Any

from torch_geometric import utils
from torch_geometric.nn.conv import gcn_conv, rgcn_conv

from vicinal.pyg._passing import spmm
from vicinal.pyg._reuse import reusing

_PURE = [
    gcn_conv.gcn_norm,
    rgcn_conv.masked_edge_index,
    utils.add_remaining_self_loops,
    utils.add_self_loops,
    utils.get_laplacian,
    utils.remove_self_loops,
    utils.to_undirected,
]
_STAND_INS = {id(function): reusing(function) for function in _PURE} | {id(utils.spmm): spmm}


class _Globals(dict[str, Any]):
    """Reads through to a module's globals, so that later changes to those show."""

    def __init__(self, original: dict[str, Any]) -> None:
        # Python reads such names as `__builtins__` without asking `__missing__`.
        super().__init__({name: value for name, value in original.items() if name.startswith("__")})
        self._original = original

    def __missing__(self, name: str) -> Any:
        value = self._original[name]
        return _STAND_INS.get(id(value), value)


def rebound_methods(cls: type) -> dict[str, FunctionType]:
    """Copies of the class's own methods that name such a utility."""
    return {
        name: _rebound(method)
        for name, method in vars(cls).items()
        if isinstance(method, FunctionType) and _names_utility(method)
    }


def _names_utility(method: FunctionType) -> bool:
    code = method.__code__
    if not any(id(method.__globals__.get(name)) in _STAND_INS for name in code.co_names):
        return False
    return not any(step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL") for step in dis.get_instructions(code))


def _rebound(method: FunctionType) -> FunctionType:
    copy = FunctionType(
        method.__code__, _Globals(method.__globals__), None, method.__defaults__, method.__closure__
    )
    copy.__kwdefaults__ = method.__kwdefaults__
    functools.update_wrapper(copy, method)
    return copy
