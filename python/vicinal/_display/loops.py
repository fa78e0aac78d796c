"""A stage's loop IR, as `build_loops` leaves it, written out in the notation of kernels."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from vicinal._display.records import Node, Plan, Shape, Span, Stage
from vicinal._display.terms import Term, plain, spell

# A value with one use on its own line of source is written in place, up to this many characters.
_LONGEST_OPERAND = 44
# These are written out at every use.
_FREE = {"const", "iota", "untouched", "reshape", "broadcast", "permute", "slice", "read", "load", "edges_of"}
_POINTS = {"for", "visited", "neighbor", "edge_id", "endpoint"}
_STORES = {"write", "store"}
_PRODUCTS = {"multiply", "add_outer"}
# For each reduction: the stem of its name, what it starts from, and the statement that takes in a term.
_REDUCTIONS = {
    "reduce_sum": ("sum", "0", "{0} += {1}"),
    "reduce_max": ("max", "-inf", "{0} = maximum({0}, {1})"),
    "reduce_min": ("min", "inf", "{0} = minimum({0}, {1})"),
    "argmax": ("winner", "-1", "{0} = argmax({0}, {1}, {edge}.id)"),
    "argmin": ("winner", "-1", "{0} = argmin({0}, {1}, {edge}.id)"),
    "shift": ("shift", "0", "{0} = running_max({0}, {1})"),
    "shifted_sum": ("sum", "0", "{0} = rescale({0}, {2}) + {1}"),
}
# What a loop over each domain calls one point, and all of them.
_DOMAINS = {"vertex": ("v", "vertices"), "source": ("u", "sources"), "edge": ("e", "edges")}


class Line(NamedTuple):
    """Indented code, and the source that it was made from."""

    code: str
    span: Span = Span()


def write_loops(
    plan: Plan, stage: Stage, nodes: list[Node], buffers: list[str], fresh: Callable[[str], str]
) -> list[Line]:
    """`buffers` names those of the plan, and `fresh` turns a name into one that none of them has."""
    writer = _Writer(plan, stage, nodes, buffers, fresh)
    return writer.scatter() if stage.scatters else writer.loops()


class _Writer:
    def __init__(
        self, plan: Plan, stage: Stage, nodes: list[Node], buffers: list[str], fresh: Callable[[str], str]
    ) -> None:
        self._plan, self._stage, self._nodes = plan, stage, list(nodes)
        self._buffers, self._fresh = buffers, fresh
        self._point, self._points = self._words_for(stage.domain, "k")
        self._edge, self._edges = self._words_for(stage.swept, "j")
        if stage.map == "src":
            self._point = fresh("u")
        self._chunk, self._part = fresh("chunk"), fresh("part")
        self._has_chunks = any(node.op == "block" for node in nodes)
        self._numbers = itertools.count(1)
        self._scratch: dict[int, str] = {}
        self._terms: dict[int, Term] = {}
        self._lines: list[Line] = []
        # For each open loop, the position of its first line, and the indentation there.
        self._open: list[tuple[int, str]] = []
        self._indent = ""

    def loops(self) -> list[Line]:
        self._simplify()
        uses = self._find_uses()
        stored = {node.args[2] for node in self._nodes if node.op in _STORES}
        if self._stage.accumulates:
            self._begin(f"for {self._part} in source_partitions:")
        if self._has_chunks:
            self._begin(f"for {self._chunk} in chunks({self._points}):")
        for value, node in enumerate(self._nodes):
            if node.op in ("for", "edges"):
                self._begin(self._header(node))
            elif node.op == "end":
                self._indent = self._open.pop()[1]
            elif node.op in _STORES:
                self._emit(self._store(node), node.span)
            elif node.op in _PRODUCTS:
                self._emit(self._product(node), node.span)
            elif node.op in _REDUCTIONS:
                self._terms[value] = self._reduce(node)
            if value in uses and value not in self._terms:
                self._terms[value] = self._compute(value, uses[value], value in stored)
        return self._lines

    def scatter(self) -> list[Line]:
        """The runtime does this itself, so there is no loop IR."""
        stage, column = self._stage, self._fresh("c")
        node = stage.body[stage.outputs[0]]
        rows = [f"{self._read_by(stage.body[arg])}[{self._point}][{column}]" for arg in node.args]
        self._begin(f"for {self._point} in {'vertices' if node.map == 'src' else 'sources'}:")
        self._begin(f"for {column} in columns:")
        for value, winner in zip(rows[::2], rows[1::2]):
            self._begin(f"if {winner} >= 0:")
            target = f"{self._buffers[stage.writes[0]]}[edges[{winner}].{node.map}][{column}]"
            self._emit(f"{target} += {value}", node.span)
            self._indent = self._open.pop()[1]
        return self._lines

    def _simplify(self) -> None:
        """Undoes what only serves the machine, and gives stores the spans of what they store."""
        nodes, stage = self._nodes, self._stage
        takes_scalars = False
        for value, node in enumerate(nodes):
            takes_scalars = self._takes_scalars(node) or (takes_scalars and node.op != "end")
            if takes_scalars:
                nodes[value] = node = node._replace(shape=())
            if node.op not in _STORES:
                continue
            array, stored = nodes[node.args[0]], node.args[2]
            is_result = array.op in ("output", "partial")
            span = (stage.body[stage.outputs[array.ints[0]]] if is_result else nodes[stored]).span
            if self._adds_to_earlier(node):
                stored = nodes[stored].args[1]
            if array.op == "partial":
                nodes[stored] = nodes[stored]._replace(span=span)
                if nodes[term := nodes[stored].args[0]].op == "cast" and nodes[term].dtype == "f64":
                    nodes[term] = nodes[term]._replace(span=span)
            nodes[value] = node._replace(span=span)

    def _find_uses(self) -> dict[int, bool]:
        """For each value that is shown, whether its one use is in its own loop and line of source."""
        places, loops = [], [-1]
        for value, node in enumerate(self._nodes):
            places.append((loops[-1], node.span.source, node.span.line))
            if node.op in ("for", "edges"):
                loops.append(value)
            elif node.op == "end":
                loops.pop()
        uses: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for value, node in reversed(list(enumerate(self._nodes))):
            if node.op in _STORES or node.op in _REDUCTIONS or value in uses:
                for operand in self._operands(node):
                    uses[operand] += uses[value][:2] if node.op in _FREE else [places[value]]
        return {value: found == [places[value]] for value, found in uses.items()}

    def _operands(self, node: Node) -> list[int]:
        """The rows that it takes, as opposed to arrays and positions."""
        if node.op in _STORES:
            return [self._nodes[node.args[2]].args[1] if self._adds_to_earlier(node) else node.args[2]]
        if node.op == "read" and self._nodes[node.args[1]].op == "max":
            return [self._key_in(node.args[1])]
        return [] if node.op in _POINTS or node.op in ("read", "load", "edges_of") else node.args

    def _key_in(self, row: int) -> int:
        """A looked-up row is max(min(address(key), last), 0)."""
        for _ in range(3):
            row = self._nodes[row].args[0]
        return row

    def _takes_scalars(self, node: Node) -> bool:
        """Such a loop computes one scalar for each row of a block, a vector of rows at a time."""
        return node.op == "for" and self._nodes[node.args[2]].ints != [1]

    def _adds_to_earlier(self, store: Node) -> bool:
        array, row = (self._nodes[arg] for arg in store.args[:2])
        return array.op == "partial" or (self._stage.accumulates and row.op == "visited")

    def _header(self, loop: Node) -> str:
        stage = self._stage
        if self._takes_scalars(loop):
            if stage.map:
                return f"for {self._edge} in {self._chunk}.{self._edges}:"
        elif loop.op == "for" and stage.domain == "shared":
            return ""
        if loop.op == "for":
            return f"for {self._point} in {self._chunk if self._has_chunks else self._points}:"
        if stage.map == "key":
            keys = self._read_by(stage.body[stage.key])
            return f"for {self._edge} in with_key({self._edges}, {keys}, {self._point}):"
        edges = f"{self._point}.{'in' if stage.map == 'dst' else 'out'}_edges"
        return f"for {self._edge} in {edges}{f'[{self._part}]' if stage.accumulates else ''}:"

    def _compute(self, value: int, is_local: bool, is_stored: bool) -> Term:
        node = self._nodes[value]
        if node.op in _POINTS:
            return plain(f"{self._row(value)}.id", ())
        if node.op == "edges_of":
            return plain(f"{self._row(node.args[0])}.{'in' if node.map == 'dst' else 'out'}_degree", ())
        if node.op in ("read", "load"):
            return plain(self._element(node), node.shape)
        term = spell(node, [self._terms[arg] for arg in node.args])
        if node.op in _FREE or (is_local and (is_stored or len(term.text) <= _LONGEST_OPERAND)):
            return term
        name = self._new_name("t")
        self._emit(f"{name}: {_type(node.dtype, term.own)} = {term.text}", node.span)
        return Term(name, term.own, term.viewed, term.shape)

    def _reduce(self, node: Node) -> Term:
        stem, start, update = _REDUCTIONS[node.op]
        name = self._new_name(stem)
        position, indent = self._open[-1]
        self._lines.insert(
            position, Line(f"{indent}{name}: {_type(node.dtype, node.shape)} = {start}", node.span)
        )
        self._open[-1] = position + 1, indent
        terms = (self._terms[arg].loose().text for arg in node.args)
        self._emit(update.format(name, *terms, edge=self._edge), node.span)
        return plain(name, node.shape)

    def _store(self, node: Node) -> str:
        target, [stored] = self._element(node), self._operands(node)
        term = self._terms[stored]
        if self._adds_to_earlier(node):
            return _REDUCTIONS[self._nodes[stored].op][2].format(target, term.text)
        return f"{target} = {term.text if term.is_constant else term.exact().text}"

    def _product(self, node: Node) -> str:
        result, left, right = map(self._array, node.args[:3])
        key = f"[{self._chunk}.key]" if node.map == "key" else ""
        if node.op == "multiply":
            return f"{result} = {left} @ {right}{key}"
        return f"{result}{key} += {left}.T @ {right}"

    def _element(self, access: Node) -> str:
        array, row = (self._nodes[arg] for arg in access.args[:2])
        name = self._array(access.args[0])
        if array.op not in ("stash", "block"):
            is_shared = row.op == "const" or (row.op == "for" and self._stage.domain == "shared")
            return name if is_shared else f"{name}[{self._row(access.args[1])}]"
        if row.op == "const":
            return f"{name}[{self._chunk}.key]"
        return f"{name}[{self._edge if array.op == 'stash' or array.map else self._point}]"

    def _array(self, value: int) -> str:
        node = self._nodes[value]
        if node.op == "input":
            return self._read_by(node)
        if node.op in ("output", "partial"):
            return self._buffers[self._stage.writes[node.ints[0]]]
        if value not in self._scratch:
            self._scratch[value] = self._new_name(node.op)
        return self._scratch[value]

    def _read_by(self, node: Node) -> str:
        return self._buffers[self._stage.reads[node.ints[0]]]

    def _row(self, value: int) -> str:
        node = self._nodes[value]
        match node.op:
            case "for" | "visited":
                return self._point
            case "edge_id":
                return self._edge
            case "neighbor":
                return f"{self._edge}.{'src' if node.map == 'dst' else 'dst'}"
            case "endpoint":
                return f"{self._row(node.args[0])}.{node.map}"
        return self._terms[self._key_in(value)].exact().text

    def _words_for(self, domain: str, table_row: str) -> tuple[str, str]:
        if domain == "shared":
            return "0", "[0]"
        if domain in _DOMAINS:
            return self._fresh(_DOMAINS[domain][0]), self._fresh(_DOMAINS[domain][1])
        table = next(name for name, each in zip(self._buffers, self._plan.buffers) if each.domain == domain)
        return self._fresh(table_row), f"rows({table})"

    def _new_name(self, stem: str) -> str:
        return self._fresh(f"{stem}{next(self._numbers)}")

    def _begin(self, header: str) -> None:
        self._open.append((len(self._lines), self._indent))
        if header:
            self._emit(header, Span())
            self._indent += "    "

    def _emit(self, code: str, span: Span) -> None:
        self._lines.append(Line(self._indent + code, span))


def _type(dtype: str, shape: Shape) -> str:
    return f"{dtype}{list(shape) or ''}"
