"""Finds which steps of a user's network can run inside a kernel.

PyG calls such a network on the rows of all edges at once, and a kernel calls it on one. The two agree unless
a step mixes rows, as batch normalisation does in training. Such a step runs in PyTorch, on stored rows.
"""

import copy
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import vicinal as vc
from vicinal._host import has_hooks
from vicinal._untraced import untraced
from vicinal.nn._inputs import check_width

type Network = Callable[[Tensor], Tensor]
type Steps = Sequence[Network]

_SAMPLE_ROWS = 5
# How the names of functions start that take only a tensor's size, type or device from it.
_READS_NO_VALUES = (
    *("__get__", "__len__", "size", "dim", "ndimension", "numel", "nelement", "stride", "element_size"),
    *("is_", "new_", "type_as"),
)


class Division(NamedTuple):
    """A network's steps, in order. If none needs all rows, they are all in `head`."""

    head: Steps
    body: Steps  # from the first step that needs all rows to the last
    tail: Steps
    out_width: int | None  # if it is known


class _Finding(NamedTuple):
    body_start: int
    body_end: int
    out_width: int | None


class _Call(NamedTuple):
    name: str
    given: list[tuple[int, ...]]  # the shapes of the tensors
    made: list[tuple[int, ...]]  # likewise, with () for a Python number


_findings: WeakKeyDictionary[nn.Module, dict[tuple[Any, ...], _Finding]] = WeakKeyDictionary()


def on_rows(steps: Steps, rows: Tensor) -> Tensor:
    for step in steps:
        rows = step(rows)
    return rows


def on_row(steps: Steps, row: Tensor) -> Tensor:
    """In a kernel. The row is a batch of one, so that the steps find their axes where they expect them."""
    return on_rows(steps, row.unsqueeze(0).clone()).flatten()  # a step may work in place


def divide(network: Network, name: str, width: int, is_floating: bool = True) -> Division:
    """For rows of this width, which errors call `name`."""
    steps = _steps_of(network)
    if isinstance(first := steps[0], nn.Linear) and first.in_features not in (0, width):  # 0 while lazy
        raise ValueError(f"{name} has a feature width of {width}, but nn takes {first.in_features}")
    start, end, out_width = _find_body(network, width, is_floating)
    return Division(steps[:start], steps[start:end], steps[end:], out_width)


def prepare(network: Network, name: str, rows: Tensor, out_width: int) -> tuple[Tensor, Steps]:
    """Takes stored `rows` past the steps that need all of them. The rest are for `on_row`."""
    head, body, tail, found_width = divide(network, name, rows.shape[1], rows.is_floating_point())
    if found_width not in (None, out_width):
        raise ValueError(f"nn's result has a feature width of {found_width}, but the layer takes {out_width}")
    if not body:
        return rows, head
    rows = on_rows([*head, *body], rows)
    if not tail:
        check_width("nn's result", rows.flatten(1), out_width)
    return rows, tail


def _steps_of(network: Network) -> list[Network]:
    is_plain = isinstance(network, nn.Sequential) and type(network).forward is nn.Sequential.forward
    if is_plain and len(network) and not has_hooks(network):  # type: ignore[arg-type]
        return [step for child in network for step in _steps_of(child)]  # type: ignore[attr-defined]
    return [network]


@untraced
def _find_body(network: Network, width: int, is_floating: bool) -> _Finding:
    # A trial would run the hooks, and could not leave alone the modules that a function captures.
    if not isinstance(network, nn.Module) or any(map(has_hooks, modules := list(network.modules()))):
        return _Finding(0, len(_steps_of(network)), None)
    known = _findings.setdefault(network, {})
    key = width, is_floating, *((id(module), type(module), module.training) for module in modules)
    if key not in known:
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.no_grad():
            known[key] = _try_on_a_copy(network, width, is_floating)
    return known[key]


def _try_on_a_copy(network: nn.Module, width: int, is_floating: bool) -> _Finding:
    generator = torch.Generator().manual_seed(0)
    sample = torch.rand(_SAMPLE_ROWS, width, dtype=torch.float64, device="cpu", generator=generator)
    rows = [sample if is_floating else sample.round().long()]
    try:
        twin = copy.deepcopy(network).to("cpu", torch.float64)
        for parameter in twin.parameters():  # one that starts at zero could hide what training will reveal
            parameter.add_(torch.empty_like(parameter).normal_(std=0.1, generator=generator))
        steps = _steps_of(twin)
        with _WithoutDropout():
            for step in steps:
                rows.append(step(rows[-1].clone()))
    except Exception:  # if the trial is not to blame, the real rows raise it again
        return _Finding(0, len(_steps_of(network)), None)
    in_body = [
        index
        for index, (step, given, result) in enumerate(zip(steps, rows, rows[1:]))
        if not (_keeps_rows_apart(step, given, result) and _compiles(step, given))
    ]
    start, end = (in_body[0], in_body[-1] + 1) if in_body else (len(steps), len(steps))
    return _Finding(start, end, rows[-1][0].numel())


def _keeps_rows_apart(step: Network, rows: Tensor, result: Tensor) -> bool:
    try:
        singles = torch.split(rows.clone(), 1)
        with _WithoutDropout():
            one_by_one = torch.cat([step(row) for row in singles])
        agrees = result.shape == one_by_one.shape and torch.allclose(result, one_by_one, 1e-9, 1e-12)
        return agrees and not _collapses_rows(step, rows)
    except Exception:  # as batch normalisation does, given one row
        return False


def _collapses_rows(step: Network, rows: Tensor) -> bool:
    """Whether some call reduces over the rows, which the sample's values may hide, as behind a `clamp`."""
    many, one = _calls_of(step, rows.clone()), _calls_of(step, rows[:1].clone())
    return [call.name for call in many] != [call.name for call in one] or any(
        a.given != b.given and any(map(operator.eq, a.made, b.made)) for a, b in zip(many, one)
    )


def _calls_of(step: Network, rows: Tensor) -> list[_Call]:
    with _WithoutDropout(), _Recording() as recording:
        step(rows)
    return recording.calls  # type: ignore[no-any-return]


def _compiles(step: Network, rows: Tensor) -> bool:
    graph = vc.Graph(torch.zeros(2, len(rows), dtype=torch.long, device="cpu"), 1)
    try:
        _one_step._prepare((graph, rows, step), {})
    except vc.CompileError as error:
        warnings.warn(
            f"{type(step).__name__} runs in PyTorch, on a stored row for each edge: {error}", stacklevel=1
        )
        return False
    return True


@vc.edge
def _one_step(e: Any, rows: Tensor, step: Network) -> Tensor:
    return on_row([step], rows[e])


class _Recording(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if name != "to" and not name.startswith(_READS_NO_VALUES):
            given = [tuple(x.shape) for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
            made = [
                getattr(x, "shape", ()) for x in tree_leaves(result) if isinstance(x, Tensor | int | float)
            ]
            self.calls.append(_Call(name, given, made))
        return result


class _WithoutDropout(TorchFunctionMode):
    """Dropout keeps rows apart, but its masks would hide that."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is F.dropout else func(*args, **(kwargs or {}))
