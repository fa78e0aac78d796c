"""The IR's operations on rows, as PyTorch expressions with no more views than their meaning needs."""

import math
from typing import NamedTuple

import numpy as np

from vicinal._display.records import Node, Shape

_COMPARISON, _OR, _XOR, _AND, _SUM, _PRODUCT, _UNARY, _ATOM = range(8)
_INFIX = {
    "lt": ("<", _COMPARISON),
    "le": ("<=", _COMPARISON),
    "eq": ("==", _COMPARISON),
    "ne": ("!=", _COMPARISON),
    "or": ("|", _OR),
    "xor": ("^", _XOR),
    "and": ("&", _AND),
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
}
_PREFIX = {"neg": "-", "not": "~"}
_FUNCTIONS = {"select": "where", "max": "maximum", "min": "minimum", "div": "trunc_divide"}
_ROW_REDUCTIONS = {"row_sum": "sum", "row_dot": "sum", "row_max": "amax", "row_min": "amin"}


class Term(NamedTuple):
    """`text` has the shape `own`. The value is that viewed as `viewed`, and then expanded to `shape`."""

    text: str
    own: Shape
    viewed: Shape
    shape: Shape
    precedence: int = _ATOM
    is_constant: bool = False

    def above(self, precedence: int) -> str:
        """The text, as an operand that must bind at least so tightly."""
        return self.text if self.precedence >= precedence else f"({self.text})"

    def method(self, call: str, shape: Shape) -> "Term":
        return plain(f"{self.above(_ATOM)}.{call}", shape)

    def loose(self) -> "Term":
        """Without the views that broadcasting implies."""
        if self.viewed == _padded(self.own, len(self.viewed)):
            return self._replace(viewed=self.own, shape=self.own)
        return self._reshaped()

    def exact(self) -> "Term":
        if self.is_constant and self.shape:
            return plain(f"full({list(self.shape)}, {self.text})", self.shape)
        if self.viewed != self.shape:
            return self.loose().method(f"expand({_listed(self.shape)})", self.shape)
        return self if self.own == self.shape else self._reshaped()

    def _reshaped(self) -> "Term":
        return self.method(f"reshape({_listed(self.viewed)})" if self.viewed else "squeeze()", self.viewed)


def plain(text: str, shape: Shape, precedence: int = _ATOM) -> Term:
    return Term(text, shape, shape, shape, precedence)


def constant(text: str, shape: Shape) -> Term:
    return Term(text, (), _padded((), len(shape)), shape, _UNARY if text[0] == "-" else _ATOM, True)


def spell(node: Node, args: list[Term]) -> Term:
    """Any operation that neither reaches memory nor spans a loop."""
    shape = node.shape
    match node.op:
        case "const":
            return constant(_number_in(node), shape)
        case "iota":
            return Term(f"arange({math.prod(shape)})", (math.prod(shape),), shape, shape)
        case "untouched":
            return plain(f"untouched({_listed(shape)})", shape)
        case "random":
            seed, point = (arg.text for arg in args)
            return plain(f"uniform({list(shape)}, {seed}, {point}, site={node.ints[0]})", shape)
        case "broadcast":
            return args[0]._replace(shape=shape)
        case "reshape":
            if not args[0].own:
                return args[0]._replace(viewed=_padded((), len(shape)), shape=shape)
            whole = args[0] if args[0].viewed == args[0].shape else args[0].exact()
            return whole._replace(viewed=shape, shape=shape)
        case "permute":
            return args[0].exact().method(f"permute({_listed(node.ints)})", shape)
        case "slice":
            axis, start = node.ints
            return plain(
                f"{args[0].exact().above(_ATOM)}[{':, ' * axis}{start}:{start + shape[axis]}]", shape
            )
        case "concat":
            return plain(f"cat([{', '.join(arg.exact().text for arg in args)}], {node.ints[0]})", shape)
        case op if op in _ROW_REDUCTIONS:
            axis = node.ints[0]
            row = _elementwise(node._replace(op="mul", shape=args[0].shape), args) if args[1:] else args[0]
            reduced = row.exact().method(f"{_ROW_REDUCTIONS[op]}({axis})", shape[:axis] + shape[axis + 1 :])
            return reduced._replace(viewed=shape, shape=shape)
    return _elementwise(node, args)


def _elementwise(node: Node, args: list[Term]) -> Term:
    views = {(arg.own, arg.viewed) for arg in args if arg.own}
    if len(views) == 1:  # a view that all operands share can wait for the result's users
        own, viewed = views.pop()
    else:
        args = [arg.loose() for arg in args]
        own = np.broadcast_shapes(*(arg.own for arg in args))
        viewed = _padded(own, len(node.shape))
    text, precedence = _applied(node, args)
    return Term(text, own, viewed, node.shape, precedence)


def _applied(node: Node, args: list[Term]) -> tuple[str, int]:
    if node.op == "cast":
        return f"{args[0].above(_ATOM)}.to({node.dtype})", _ATOM
    if node.op in _PREFIX:
        return _PREFIX[node.op] + args[0].above(_ATOM), _UNARY
    if node.op not in _INFIX or (node.op == "div" and node.dtype.startswith("i")):
        return f"{_FUNCTIONS.get(node.op, node.op)}({', '.join(arg.text for arg in args)})", _ATOM
    symbol, precedence = _INFIX[node.op]
    left, right = args
    if precedence == _COMPARISON and left.is_constant:
        left, symbol, right = right, symbol.replace("<", ">"), left
    # Python would chain two comparisons.
    return f"{left.above(max(precedence, _OR))} {symbol} {right.above(precedence + 1)}", precedence


def _number_in(node: Node) -> str:
    if node.ints:
        return str(bool(node.ints[0]) if node.dtype == "bool" else node.ints[0])
    return str(node.number if node.dtype == "f64" else np.float32(node.number))


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _listed(numbers: Shape | list[int]) -> str:
    return ", ".join(map(str, numbers))
