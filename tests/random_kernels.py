"""Hypothesis strategies for directed multigraphs, and for kernels as source text.

Values stay near one, and no condition sits where two orders of rounding could disagree about it. In each
list of choices the simplest comes first, since Hypothesis shrinks towards it.
"""

import math
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F  # noqa: F401 - kernels made from text see these globals
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import vicinal as vc

WIDTHS = [2, 1, 3, 5, 8, 15, 16, 17, 32, 37]
KINDS = 3
THRESHOLD = 0.137

UNARY = [
    *["(-{})", "(0.5 * {})", "(c * {})", "({} + 1)", "{}.tanh()", "{}.sigmoid()", "{}.sin()", "{}.relu()"],
    *["F.leaky_relu({}, 0.2)", "F.silu({})", "F.gelu({})", "F.elu({})", "F.softplus({})", "{}.abs()"],
    *["{}.cos().exp()", "({}.square() + 1).rsqrt()", "({}.square() + 1).log()", "{}.clamp(-0.7, 0.9)"],
]
BINARY = [
    *["({} + {})", "({} * {})", "({} - {})", "({} / ({}.square() + 1))", "({}.detach() * {})"],
    *[f"torch.maximum({{}}, {{}} + {THRESHOLD})", f"torch.where({{}} > {THRESHOLD}, {{}}, 0.5)"],
]
ALONG_ROW = [
    *["{}.softmax(-1)", "F.log_softmax({}, 0)", "F.layer_norm({}, [{width}], eps=0.5)"],
    "F.normalize({}.square() + 1, dim=-1)",
]
ROW_REDUCTIONS = [
    *[
        "{}.sum({axis})",
        "{}.mean({axis})",
        "{}.amax({axis})",
        "{}.min({axis}).values",
        "{}.logsumexp({axis})",
    ],
    *["{}.var({axis}, correction=0)", "({}.square() + 1).norm(dim={axis})"],
]
REDUCERS = [
    *["sum({})", "sum([{}])", "vc.mean({})", "max(({}), default=0.25)", "min(({}), default={default})"],
    *["vc.var({})", "vc.std([{}], 0.5)", "vc.logsumexp({}).clamp(min=-9)"],
]
UPDATES = [
    *["{0} = {0} + {1}", "{0} += {1}", "{0} -= {1}"],
    *["{0} = torch.maximum({0}, {1})", "{0} = torch.minimum({1}, {0})"],
]


@st.composite
def graphs(draw):
    counts = st.sampled_from([4, 2, 6, 9, 1, 0])
    sources = draw(counts)
    is_bipartite = draw(st.sampled_from([False, False, True]))
    destinations = draw(counts) if is_bipartite else sources
    # The largest count gives a vertex more edges than a block of a matrix product holds.
    count = draw(st.sampled_from([5, 1, 9, 14, 20, 45, 0])) if sources and destinations else 0
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    # Squaring crowds the edges onto the first vertices, which leaves others isolated.
    places = torch.rand(2, count, generator=generator) ** torch.tensor([[1], [2]])
    edges = (places * torch.tensor([[sources], [destinations]])).long()
    return vc.Graph(edges, (sources, destinations) if is_bipartite else sources)


@dataclass
class Case:
    source: str
    graph: vc.Graph
    arguments: dict
    per_edge: bool

    def kernel(self):
        return (vc.edge if self.per_edge else vc.vertex)(self.source)

    def __repr__(self):
        arguments = [
            f"{name}: {x.shape if x.is_floating_point() else x}{', with gradient' * x.requires_grad}"
            for name, x in self.arguments.items()
        ]
        graph = f"vc.Graph({self.graph.edge_index.tolist()}, {self.graph.num_vertices})"
        return "\n".join(["", self.source, graph, *arguments])


@st.composite
def cases(draw):
    graph = draw(graphs())
    per_edge = draw(st.sampled_from([False] * 5 + [True]))
    writer = _Writer(draw, graph)
    source = writer.kernel(per_edge)
    return Case(source, graph, writer.arguments, per_edge)


@dataclass(frozen=True)
class _Scope:
    """The handles, each with the role of the rows it takes, and the variables, each with its shape."""

    handles: dict
    variables: dict = field(default_factory=dict)

    @property
    def is_per_edge(self):
        return set(self.handles) != {"v"}

    def with_variable(self, name, shape):
        return replace(self, variables=self.variables | {name: shape})


class _Writer:
    def __init__(self, draw, graph):
        self.draw = draw
        self.graph = graph
        self.generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
        self.widths = [self.pick(WIDTHS), self.pick(WIDTHS)]
        self.source_role = "s" if graph.is_bipartite else "x"
        self.rows = {"x": graph.num_dst, "s": graph.num_src, "w": graph.num_edges, "t": KINDS}
        self.arguments = {}
        self.names = 0

    def pick(self, options):
        return self.draw(st.sampled_from(list(options)))

    def sometimes(self):
        return self.pick([False, False, True])

    def new_name(self):
        self.names += 1
        return f"a{self.names}"

    def shape(self):
        first, second = self.widths
        return self.pick([(first,), (second,), (first,), (), (2, first)])

    # Arguments. A name tells the role and the shape, so one tensor is often read in several ways.

    def floats(self, role, shape, scale=1.0):
        name = "_".join([role + self.pick("aab"), *map(str, shape)])
        if name not in self.arguments:
            rows = [self.rows[role]] if role in self.rows else []
            values = torch.randn([*rows, *shape], dtype=torch.float64, generator=self.generator) * scale
            self.arguments[name] = values.requires_grad_(self.pick([True, True, True, False]))
        return name

    def integers(self, role, table):
        name = f"{role}_to_{table}"
        if name not in self.arguments:
            values = torch.randint(max(self.rows[table], 1), [self.rows[role]], generator=self.generator)
            self.arguments[name] = values.to(self.pick([torch.int64, torch.int32]))
        return name

    def index(self, scope, table):
        handle, role = self.pick(scope.handles.items())
        if table == "t" and self.sometimes():
            return f"({handle}.id - 2) // 2 % {KINDS}"
        if self.rows["x"] and self.sometimes():
            return f"{self.integers('x', table)}[{self.integers(role, 'x')}[{handle}]]"
        return f"{self.integers(role, table)}[{handle}]"

    def row(self, scope, shape):
        handle, role = self.pick(scope.handles.items())
        return f"{self.floats(role, shape)}[{handle}]"

    def matrix(self, scope, shape):
        scale = 1 / math.sqrt(max(shape))
        if self.sometimes():
            return f"{self.floats('t', shape, scale)}[{self.index(scope, 't')}]"
        return self.floats("p", shape, scale)

    # Expressions. Each gives a float64 tensor of exactly the shape asked for.

    def value(self, scope, shape, depth):
        if depth <= 0:
            return self.leaf(scope, shape)
        forms = [self.unary, self.binary, self.broadcast, self.scaled, self.conditional, self.view]
        if len(shape) < 2:
            forms += [self.row_reduction]
        if shape:
            forms += [self.product, self.product, self.product, self.along_row, self.joined]
        if not scope.is_per_edge:
            forms += [self.reduction] * 6 + [self.attention] * 2
        return self.pick(forms)(scope, shape, depth - self.pick([2, 1, 1]))

    def leaf(self, scope, shape):
        variables = [name for name, each in scope.variables.items() if each == shape]
        kind = self.pick(["row"] * 5 + ["shared", "look-up"] + ["variable"] * 7 * bool(variables))
        if kind == "look-up":
            table = self.pick("tx" if self.rows["x"] else "t")
            return f"{self.floats(table, shape)}[{self.index(scope, table)}]"
        if kind == "shared":
            return self.floats("p", shape)
        return self.pick(variables) if kind == "variable" else self.row(scope, shape)

    def unary(self, scope, shape, depth):
        return self.pick(UNARY).format(self.value(scope, shape, depth))

    def binary(self, scope, shape, depth):
        return self.pick(BINARY).format(self.value(scope, shape, depth), self.value(scope, shape, depth))

    def broadcast(self, scope, shape, depth):
        narrow, suffix = self.pick([((), ""), (shape[1:], ""), (shape[:-1], "[..., None]" * bool(shape))])
        other = self.value(scope, narrow, depth) + suffix
        return f"({self.value(scope, shape, depth)} {self.pick('*+-')} {other})"

    def scaled(self, scope, shape, depth):
        return f"({self.value(scope, shape, depth)} * ({self.degree(scope)} + 1).rsqrt())"

    def degree(self, scope):
        handle, role = self.pick(each for each in scope.handles.items() if each[1] != "w")
        sides = [{"x": "in", "s": "out"}[role]] if self.graph.is_bipartite else ["in", "out"]
        return f"{handle}.{self.pick(sides)}_degree"

    def conditional(self, scope, shape, depth):
        yes, no = self.value(scope, shape, depth), self.value(scope, shape, depth - 1)
        if self.sometimes():
            guarded = self.leaf(scope, ())
            return f"({yes} * {guarded}.sqrt() if {guarded} > {THRESHOLD} else {no})"
        return f"({yes} if {self.condition(scope, depth - 1)} else {no})"

    def condition(self, scope, depth):
        forms = [
            lambda: f"{self.value(scope, (), depth)} > {THRESHOLD}",
            lambda: f"{self.degree(scope)} > 1",
            lambda: f"{self.index(scope, 't')} != 1",
            lambda: (
                f"(not {self.condition(scope, 0)} {self.pick(['and', 'or'])} {self.row(scope, ())} < 0.5)"
            ),
        ]
        ends = [handle for handle, role in scope.handles.items() if role == "x"]
        if len(ends) > 1:
            forms.append(lambda: f"{ends[0]} != {ends[1]}")
        if not scope.is_per_edge:
            forms.append(lambda: self.quantifier(scope))
        return self.pick(forms)()

    def quantifier(self, scope):
        inner, clause = self.edges(scope)
        return f"{self.pick(['any', 'all'])}({self.condition(inner, 0)} {clause}{self.filter(inner)})"

    def view(self, scope, shape, depth):
        size = math.prod(shape)
        forms = [((size,), f".reshape({list(shape)})"), ((size + 3,), f"[2:-1].view({list(shape)})")]
        if len(shape) == 2:
            forms += [(shape[::-1], ".T"), (shape[1:], f".expand({shape[0]}, -1)")]
        else:
            forms += [((2, *shape), "[1]"), ((*shape, 2), ".unbind(-1)[0]")]
        if len(shape) == 1:
            forms += [((2 * size,), "[::2]"), ((2 * size,), ".chunk(2)[1]")]
        wider, suffix = self.pick(forms)
        return self.value(scope, wider, depth) + suffix

    def row_reduction(self, scope, shape, depth):
        axis, length = self.pick([-1, 0]), 2 if shape else self.pick(self.widths)
        wider = (length, *shape) if axis == 0 else (*shape, length)
        return self.pick(ROW_REDUCTIONS).format(self.value(scope, wider, depth), axis=axis)

    def along_row(self, scope, shape, depth):
        return self.pick(ALONG_ROW).format(self.value(scope, shape, depth), width=shape[-1])

    def joined(self, scope, shape, depth):
        if shape[-1] == 1:
            return f"torch.stack([{self.value(scope, shape[:-1], depth)}], -1)"
        first = self.pick([shape[-1] // 2, 1])
        return self.concatenation(scope, shape[:-1], [first, shape[-1] - first], depth)

    def concatenation(self, scope, outer, widths, depth):
        return f"torch.cat([{', '.join(self.value(scope, (*outer, each), depth) for each in widths)}], -1)"

    def product(self, scope, shape, depth):
        *outer, width = shape
        inner = self.pick(self.widths)
        kind = self.pick(["value", "concatenation", "difference", "value"])
        if kind == "concatenation":
            widths = [inner, self.pick(self.widths)]
            operand, inner = self.concatenation(scope, outer, widths, depth - 1), sum(widths)
        elif kind == "difference":
            operand = f"({self.row(scope, (*outer, inner))} - {self.row(scope, (*outer, inner))})"
        else:
            operand = self.value(scope, (*outer, inner), depth)
        forms = [
            lambda: f"({operand} @ {self.matrix(scope, (inner, width))})",
            lambda: (
                f"F.linear({operand}, {self.matrix(scope, (width, inner))}, {self.floats('p', (width,))})"
            ),
            lambda: f"({operand} @ {self.matrix(scope, (width, inner))}.T)",
        ]
        if outer:
            weights = (*outer, inner, width)
            forms.append(lambda: f"torch.einsum('hi,hio->ho', {operand}, {self.matrix(scope, weights)})")
        else:
            forms.append(lambda: f"({self.matrix(scope, (width, inner))} @ {operand})")
            forms.append(lambda: f"({operand} @ {self.row(scope, (inner, width))} / {inner})")
        return self.pick(forms)()

    # Edges.

    def edges(self, scope):
        """The scope inside a loop over the vertex's edges or neighbours, and its `for` clause."""
        side = self.pick(["in"] if self.graph.is_bipartite else ["in", "in", "out"])
        if self.sometimes():
            return replace(scope, handles={"u": self.source_role, "v": "x"}), f"for u in v.{side}_neighbors"
        return replace(scope, handles=self.edge_handles() | {"v": "x"}), f"for e in v.{side}_edges"

    def edge_handles(self):
        return {"e.src": self.source_role, "e": "w", "e.dst": "x"}

    def filter(self, scope):
        return f" if {self.condition(scope, 0)}" if self.sometimes() else ""

    def reduction(self, scope, shape, depth):
        inner, clause = self.edges(scope)
        reducer = self.pick(REDUCERS)
        default = self.leaf(scope, shape) if "{default}" in reducer else None
        terms = f"{self.value(inner, shape, depth + 1)} {clause}{self.filter(inner)}"
        return reducer.format(terms, default=default)

    def attention(self, scope, shape, depth):
        inner, clause = self.edges(scope)
        clause += self.filter(inner)
        scores = self.pick([(), shape, shape[:-1]])
        weight = "a" if scores in ((), shape) else "a[..., None]"
        weights = f"vc.softmax([{self.value(inner, scores, depth)} {clause}])"
        return f"sum({weight} * m for a, m in zip({weights}, [{self.value(inner, shape, depth)} {clause}]))"

    # Statements. Each gives its lines, and the scope after them.

    def assignment(self, scope):
        name, shape = self.new_name(), self.shape()
        return [f"{name} = {self.value(scope, shape, 2)}"], scope.with_variable(name, shape)

    def branch(self, scope):
        name, shape = self.new_name(), self.shape()
        lines = [
            f"if {self.condition(scope, 1)}:",
            f"    {name} = {self.value(scope, shape, 1)}",
            "else:",
            f"    {name} = {self.value(scope, shape, 1)}",
        ]
        return lines, scope.with_variable(name, shape)

    def root_before_its_guard(self, scope):
        name, operand = self.new_name(), self.leaf(scope, ())
        lines = [f"{name} = {operand}.sqrt()", f"{name} = {name} if {operand} > {THRESHOLD} else {operand}"]
        return lines, scope.with_variable(name, ())

    def unrolled_loop(self, scope):
        lines, after = self.assignment(scope)
        name, shape = list(after.variables.items())[-1]
        return [
            *lines,
            "for k in range(2):",
            f"    {name} = {name}.tanh() + k * {self.value(after, shape, 1)}",
        ], after

    def loop(self, scope):
        name, shape, update = self.new_name(), self.shape(), self.pick(UPDATES)
        inner, clause = self.edges(scope)
        body = [f"if {self.condition(inner, 0)}:", "    continue"] if self.sometimes() else []
        if self.sometimes():
            lines, inner = self.pick([self.assignment, self.branch])(inner)
            body += lines
        body.append(update.format(name, self.value(inner, shape, 2)))
        if self.sometimes():
            body += [f"if {self.condition(inner, 0)}:", "    " + update.format(name, self.leaf(inner, shape))]
        start = "0" if "torch" not in update and self.sometimes() else f"{self.leaf(scope, shape)}.clone()"
        return [f"{name} = {start}", f"{clause}:", *_indented(body)], scope.with_variable(name, shape)

    def result(self, scope):
        kind = "row" if scope.is_per_edge else self.pick(["row"] * 5 + ["sequence", "softmax", "integer"])
        if kind == "row":
            return self.value(scope, self.shape(), 3)
        inner, clause = self.edges(scope)
        if kind == "integer":
            terms = f"[{self.row(inner, self.shape())} {clause}{self.filter(inner)}]"
            return f"{self.pick(['len', 'vc.argmax', 'vc.argmin'])}({terms})"
        terms = f"[{self.value(inner, self.shape(), 2)} {clause}]"
        return f"vc.softmax({terms})" if kind == "softmax" else terms

    def kernel(self, per_edge):
        scope = _Scope(self.edge_handles() if per_edge else {"v": "x"})
        statements = [self.assignment, self.branch, self.root_before_its_guard, self.unrolled_loop]
        statements += [] if per_edge else [self.loop] * 3
        body = []
        for _ in range(self.pick([0, 1, 1, 2])):
            lines, scope = self.pick(statements)(scope)
            body += lines
        if self.pick([False] * 5 + [True]):
            shape = self.shape()
            body += [f"if {self.condition(scope, 1)}:", f"    return {self.value(scope, shape, 1)}"]
            results = [self.value(scope, shape, 2)]
        else:
            results = [self.result(scope) for _ in range(self.pick([1, 1, 2]))]
            # A variable that nothing reads would test nothing.
            results += [name for name in scope.variables if name not in " ".join(results)]
        body.append(f"return {', '.join(results)}")
        parameters = ", ".join(["e" if per_edge else "v", *self.arguments, "c=0.75"])
        return "\n".join([f"def kernel({parameters}):", *_indented(body)])


def _indented(lines):
    return ["    " + line for line in lines]


def on_a_fixed_sample(test):
    """Gives `test` the same twelve cases in every run."""
    return settings(
        max_examples=12,
        derandomize=True,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )(given(case=cases())(test))
