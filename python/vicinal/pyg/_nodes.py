"""Deferred values, each an expression of the kernel language for the row of one edge or one vertex."""

import functools
import itertools
import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vicinal._contents import Contents
from vicinal._host import seeded_dropout
from vicinal.reducers import mean

type Row = tuple[tuple[int, ...], torch.dtype]

#: All that an expression may name.
NAMES = {
    "torch": torch,
    "operator": operator,
    "inf": math.inf,
    "nan": math.nan,
    "dropout": seeded_dropout,
    "mean": mean,
}

_MOST_COPIED = 1 << 18
_serials = itertools.count()


class Unsupported(Exception):
    """An operation that cannot be deferred, with a remark on why."""


class Points:
    """The edges of an `edge_index`, or the `count` vertices that its row `end` names.

    Without edges they are *loose*: rows on the CPU that may turn out to be those of either.
    """

    __slots__ = ("count", "edges", "end")

    def __init__(self, edges: Contents | None, count: int, end: int | None = None) -> None:
        self.edges = edges
        self.count = count
        self.end = end

    @property
    def are_edges(self) -> bool:
        return self.edges is not None and self.end is None

    @property
    def handle(self) -> str:
        """What a kernel reads their rows by."""
        return "e" if self.are_edges else "v"

    @property
    def device(self) -> torch.device:
        return self.edges.tensor.device if self.edges else torch.device("cpu")

    def matches(self, other: "Points") -> bool:
        return self.edges is other.edges and self.end == other.end and self.count == other.count


class Node:
    """`code` has a numbered field for each operand, and the fields `end0` and `end1` for an edge's vertices.

    An operand is another node, or a tensor, number or string that the kernel takes as an argument.
    """

    __slots__ = (
        "code", "dtype", "id_of", "is_costly", "is_used", "length", "needs_grad", "operands", "points",
        "reduced_end", "serial", "shape", "stored", "versions",
    )  # fmt: skip

    def __init__(self, points: Points, code: str, operands: Sequence[Any], row: Row) -> None:
        self.points = points
        self.code = code
        self.operands = operands
        self.shape, self.dtype = row
        self.serial = next(_serials)
        #: The end whose id each element is, if that is all that the node holds.
        self.id_of: int | None = None
        #: For a node that gathers rows of vertices, which end they are at and how many there are.
        self.length: tuple[int, int] | None = None
        #: Whether it needs the graph or a table, so that storing it for each edge would forfeit the gain.
        self.is_costly = False
        #: The end at which this node and those before it reduce.
        self.reduced_end = points.end
        #: Its rows and their version, once they have been computed.
        self.stored: tuple[Tensor, int] | None = None
        self.is_used = False
        self.needs_grad = False
        self.versions: list[tuple[Tensor, int | None]] = []
        for operand in operands:
            if isinstance(operand, Node):
                operand.is_used = True
                self.is_costly |= operand.is_costly
                self.needs_grad |= operand.needs_grad
                if self.reduced_end is None:
                    self.reduced_end = operand.reduced_end
                elif operand.reduced_end not in (None, self.reduced_end):
                    raise Unsupported("after reducing at the other end of the edges")
            elif isinstance(operand, Tensor):
                self.needs_grad |= operand.requires_grad
                self.versions.append((operand, None if operand.is_inference() else operand._version))


def derive(source: Node, code: str, shape: Sequence[int]) -> Node:
    """`source`'s elements in another arrangement."""
    node = Node(source.points, code, (source,), (tuple(shape), source.dtype))
    node.id_of = source.id_of
    return node


def bound(loose: Node, points: Points, handle: str, made: dict[int, Node]) -> Node:
    """The same computation on the rows that `handle` reads. The compiler moves it back to the vertices."""
    if loose.serial not in made:
        operands = [bound(x, points, handle, made) if isinstance(x, Node) else x for x in loose.operands]
        code = loose.code.replace("[v]", f"[{handle}]")
        if (rows := stored_rows(loose)) is not None:
            code, operands = f"{{0}}[{handle}]", [rows]
        node = made[loose.serial] = Node(points, code, operands, (loose.shape, loose.dtype))
        node.needs_grad, loose.is_used = loose.needs_grad, True
        node.versions += loose.versions
    return made[loose.serial]


def as_it_is_now(shared: Tensor) -> Tensor:
    """No version shows a later write through `.data`, as layers with running averages make."""
    return shared.clone() if shared.numel() <= _MOST_COPIED else shared


def stored_rows(node: Node) -> Tensor | None:
    return node.stored[0] if node.stored and node.stored[0]._version == node.stored[1] else None


class Expression:
    """Spells one call. Only Vicinal's own names and numbers enter the text."""

    def __init__(self, has_literals: bool) -> None:
        """Without literals, numbers are arguments, so another one compiles nothing."""
        self._has_literals = has_literals
        self._operands: list[Any] = []

    def call(self, points: Points, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A node, or a tuple of them where the operation returns several tensors."""
        if not all(map(str.isidentifier, kwargs)) or "out" in kwargs:
            raise Unsupported("with such keywords")
        texts = [*map(self._spell, args), *(f"{key}={self._spell(value)}" for key, value in kwargs.items())]
        code = f"{name}({', '.join(texts)})"
        kind, rows = _infer(code, tuple(map(_describe, self._operands)))
        if kind is Tensor:
            return Node(points, code, self._operands, rows[0])
        return kind([Node(points, f"{code}[{index}]", self._operands, row) for index, row in enumerate(rows)])

    def _spell(self, x: Any) -> str:
        if x is None or isinstance(x, bool | torch.dtype):
            return str(x)
        if isinstance(x, list | tuple):
            return f"({''.join(self._spell(item) + ', ' for item in x)})"
        if not isinstance(x, Node | Tensor | str):
            if not isinstance(x, numbers.Real):
                raise Unsupported(f"with a {type(x).__name__}")
            x = int(x) if isinstance(x, numbers.Integral) else float(x)
            if self._has_literals:
                return repr(x)
        self._operands.append(as_it_is_now(x) if isinstance(x, Tensor) else x)
        return f"{{{len(self._operands) - 1}}}"


def _describe(operand: Any) -> object:
    if isinstance(operand, Node | Tensor):
        return operand.shape, operand.dtype
    return operand if isinstance(operand, str) else type(operand)(1), type(operand)


@functools.lru_cache(maxsize=4096)
def _infer(code: str, operands: tuple[Any, ...]) -> tuple[Any, list[Row]]:
    """PyTorch says what the result is, for rows of ones."""
    samples = {
        f"x{index}": torch.ones(value, dtype=kind, device="cpu") if isinstance(kind, torch.dtype) else value
        for index, (value, kind) in enumerate(operands)
    }
    try:
        with torch.autocast("cpu", enabled=False):
            result = eval(code.format(*samples), NAMES | samples)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise Unsupported(f"with such arguments ({error})") from None
    return type(result), [
        (tuple(x.shape), x.dtype) for x in ([result] if isinstance(result, Tensor) else result)
    ]
