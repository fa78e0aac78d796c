"""Numbers the distinct values in columns of ids or names."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

type Array = npt.NDArray[Any]
type Labels = Array | torch.Tensor

# The kinds of dtype that NumPy can join and sort without changing a value.
_JOINABLE = ("iu", "f", "b", "U", "S", "M", "m")
_INT64 = range(-(2**63), 2**63)


def number_endpoints(src: Any, dst: Any, apart: bool) -> tuple[torch.Tensor, list[Labels]]:
    """An edge index, and the labels of its ids: for both columns together, or for each `apart`."""
    devices = {column.device for column in (src, dst) if isinstance(column, torch.Tensor)}
    if len(devices) > 1:
        raise ValueError(f"src is on {src.device} and dst on {dst.device}; put both on one device")
    device = devices.pop() if devices else torch.device("cpu")
    columns = _as_column(src, "src"), _as_column(dst, "dst")
    if len(columns[0]) != len(columns[1]):
        raise ValueError(f"src has {len(columns[0])} rows and dst has {len(columns[1])}; an edge needs both")
    numbered = [_number(each) for each in (columns if apart else [_joined(*columns)])]
    ids = np.concatenate([ids for ids, _ in numbered]).reshape(2, -1)
    labels: list[Labels] = [labels for _, labels in numbered]
    if isinstance(src, torch.Tensor) and isinstance(dst, torch.Tensor):
        labels = [each if each.dtype == object else torch.as_tensor(each, device=device) for each in labels]
    return torch.as_tensor(ids, device=device), labels


def _as_column(values: Any, name: str) -> Array:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        column: Array = (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    elif hasattr(values, "__array__"):
        column = np.asarray(values)
    elif isinstance(values, Sequence) and not isinstance(values, str | bytes):
        # Left to itself, NumPy would make 1 and "1" the same string, and round large integers beside a float.
        column = np.fromiter(values, object, len(values))
    else:
        raise TypeError(f"{name} must be a list, an array, a Series or a tensor, not {type(values).__name__}")
    if column.ndim != 1:
        raise ValueError(f"{name} must be one column, but has shape {list(column.shape)}")
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        missing = np.ma.getmaskarray(values)
    elif any(column.dtype.kind in kinds for kinds in _JOINABLE):
        missing = column != column
    elif _is_plain(column):
        return column
    else:
        column = _as_objects(column)
        missing = _each(_is_missing, column, bool)
        if not (hashable := _each(_is_hashable, column, bool)).all():
            row = hashable.argmin()
            raise TypeError(f"row {row} of {name} is {column[row]!r}, which is not hashable")
    if missing.any():
        raise ValueError(f"row {missing.argmax()} of {name} is missing; drop such rows, or fill them in")
    return column


def _joined(first: Array, second: Array) -> Array:
    # int64 and uint64 would meet in float64.
    for kinds in _JOINABLE:
        if {first.dtype.kind, second.dtype.kind} <= set(kinds) and np.result_type(
            first, second
        ).kind in kinds:
            return np.concatenate([first, second])
    return np.concatenate([_as_objects(first), _as_objects(second)])


def _number(values: Array) -> tuple[Array, Array]:
    """Each value's id, and each id's value."""
    if values.dtype != object:
        labels, ids = np.unique(values, return_inverse=True)
        return ids, labels
    distinct = list(dict.fromkeys(values))
    with contextlib.suppress(TypeError):  # labels that cannot be compared stay in order of appearance
        distinct = sorted(distinct)
    id_of = {label: index for index, label in enumerate(distinct)}
    are_integers = all(type(label) is int and label in _INT64 for label in distinct)
    labels = np.fromiter(distinct, np.int64 if are_integers else object, len(distinct))
    return _each(id_of.__getitem__, values, np.int64), labels


def _each(function: Callable[[Any], Any], values: Array, dtype: type) -> Array:
    return np.fromiter(map(function, values), dtype, len(values))


def _as_objects(values: Array) -> Array:
    return values if _is_plain(values) else _each(_as_python, values, object)


def _is_plain(values: Array) -> bool:
    """Python's own strings and integers, the usual labels, need no look at each one."""
    return values.dtype == object and set(map(type, values)) <= {str, int}


def _as_python(value: Any) -> Any:
    """NumPy's numbers compare through casts, and tensors hash by identity. A fine time's item is an int."""
    if value is np.ma.masked:
        return None
    if type(value) is tuple:
        return tuple(map(_as_python, value))
    is_scalar = isinstance(value, np.generic | np.ndarray | torch.Tensor) and value.ndim == 0
    return value.item() if is_scalar and not isinstance(value, np.datetime64 | np.timedelta64) else value


def _is_missing(value: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas' NA answers any comparison with itself."""
    if isinstance(value, tuple):
        return any(map(_is_missing, value))
    same = value == value
    return value is None or same is False or same is np.False_ or (same is value and same is not True)


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return not isinstance(value, torch.Tensor)
