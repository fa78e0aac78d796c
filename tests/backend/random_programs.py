"""Random graph IR, each node built together with its value in PyTorch."""

import math
import random
from dataclasses import dataclass

import torch

import vicinal as vc

SHAPES = [
    (),
    (1,),
    (3,),
    (8,),
    (17,),
    (70,),
    (130,),
    (2, 3),
    (4, 1),
    (3, 8),
    (5, 20),
    (9, 2),
    (2, 3, 4),
    (2, 40),
]
UNARY = {
    "neg": torch.neg,
    "abs": torch.abs,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "sin": torch.sin,
    "cos": torch.cos,
    "softplus": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
}
BINARY = {"add": torch.add, "sub": torch.sub, "mul": torch.mul}


@dataclass(frozen=True)
class Value:
    name: str
    domain: str
    rows: torch.Tensor  # with a leading axis, even in the shared domain

    @property
    def shape(self):
        return tuple(self.rows.shape[1:])

    @property
    def tensor(self):
        return self.rows[0] if self.domain == "shared" else self.rows


class RandomProgram:
    def __init__(self, seed, steps=14):
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.lines = []
        self.inputs = []
        self.keys = {}
        self.make_graph()
        self.base_shape = self.random.choice(SHAPES)
        self.values = [self.new_input(self.ends["src"][0], self.base_shape)]
        moves = [self.unary, self.binary, self.binary, self.scale, self.choose, self.view, self.row_reduce]
        moves += [self.reduce, self.reduce, self.attend, self.concat, self.multiply, self.multiply, self.mask]
        for _ in range(steps):
            self.values.append(self.random.choice(moves)(self.pick()))
        self.outputs = [self.values[-1], self.reduce(self.pick()), *self.random.choices(self.values, k=2)]
        self.outputs = self.outputs[: self.random.randint(1, 4)]
        self.text = "\n".join([*self.lines, "return " + ", ".join(value.name for value in self.outputs)])

    def make_graph(self):
        bipartite = self.random.random() < 0.25
        num_src, num_dst = (7, 11) if bipartite else (9, 9)
        num_edges = self.random.choice([0, 1, 25, 25, 25, 40])
        src, dst = (torch.randint(n - 2, [num_edges], generator=self.generator) for n in (num_src, num_dst))
        self.graph = vc.Graph(torch.stack([src, dst]), (num_src, num_dst) if bipartite else num_dst)
        self.ends = {"src": ("source" if bipartite else "vertex", src), "dst": ("vertex", dst)}
        self.extent = {"shared": 1, "vertex": num_dst, "source": num_src, "edge": num_edges}

    def emit(self, op, args, domain, rows, numbers=()):
        value = Value(f"%{len(self.lines)}", domain, rows)
        dtype = {torch.bool: "bool", torch.int64: "i64", torch.float64: "f64"}[rows.dtype]
        operands = ", ".join(arg.name for arg in args)
        attributes = ", ".join(map(str, numbers))
        self.lines.append(
            f"{value.name} = {op} {operands} {{{attributes}}} : {dtype}{list(value.shape)}@{domain}"
        )
        return value

    def new_input(self, domain, shape):
        leading = [] if domain == "shared" else [self.extent[domain]]
        leaf = torch.randn([*leading, *shape], dtype=torch.float64, generator=self.generator).requires_grad_()
        self.inputs.append(leaf)
        return self.emit(
            "input", [], domain, leaf[None] if domain == "shared" else leaf, [len(self.inputs) - 1]
        )

    def look_up(self, domain, shape):
        table = f"table{sum(name.startswith('table') for name in self.extent)}"
        self.extent[table] = self.random.choice([4, 6])
        if domain not in self.keys:
            self.inputs.append(torch.randint(3, [self.extent[domain]], generator=self.generator))
            self.keys[domain] = self.emit("input", [], domain, self.inputs[-1], [len(self.inputs) - 1])
        rows, key = self.new_input(table, shape), self.keys[domain]
        if self.random.random() < 0.3:
            key = self.apply("add", torch.add, key, self.constant(key, 1))
        return self.emit("gather key", [rows, key], domain, rows.rows[key.rows])

    def multiply(self, x):
        if x.domain == "shared" or self.random.random() < 0.4:
            x = self.moved(x, "edge")
        batch, rows, depth = (1, 1, 1, *x.shape)[-3:]
        x = self.reshape(x, (batch, rows, depth))
        columns = self.random.choice([1, 2, 8, 19, 33])
        shape = (batch, depth, columns)
        kind = self.random.choice(["shared", "shared", "shared", "table", x.domain])
        matrix = (
            self.look_up(x.domain, shape)
            if kind == "table"
            else self.moved(self.new_input(kind, shape), x.domain)
        )
        y = self.apply("matmul", torch.matmul, x, matrix)
        y = self.apply("mul", torch.mul, y, self.constant(y, depth**-0.5))
        return self.reshape(y, [length for length in y.shape if length > 1])

    def mask(self, x):
        x, score = self.partner(x, ())
        keeps = self.apply("lt", torch.lt, score, self.constant(score, 0.123))
        keeps = self.broadcast(self.reshape(keeps, (1,) * len(x.shape)), x.shape)
        return self.apply("select", torch.where, keeps, x, self.constant(x, 0.0))

    def constant(self, like, number):
        return self.emit("const", [], like.domain, torch.full_like(like.rows, number), [number])

    def pick(self):
        return self.random.choice(self.values[-4:] if self.random.random() < 0.7 else self.values)

    def apply(self, op, function, *args):
        return self.emit(op, args, args[0].domain, function(*[arg.rows for arg in args]))

    def reshape(self, x, shape):
        return self.emit("reshape", [x], x.domain, x.rows.reshape(len(x.rows), *shape))

    def broadcast(self, x, shape):
        return self.emit("broadcast", [x], x.domain, x.rows.expand(-1, *shape))

    def gather(self, x, end):
        return self.emit(f"gather {end}", [x], "edge", x.rows[self.ends[end][1]])

    def moved(self, x, domain):
        if x.domain == domain:
            return x
        if x.domain == "shared":
            return self.emit("gather all", [x], domain, x.rows.expand(self.extent[domain], *x.shape))
        return self.gather(x, self.random.choice([end for end in self.ends if self.ends[end][0] == x.domain]))

    def partner(self, x, shape):
        """An old or new value with this shape, and `x`, both in one domain."""
        found = [value for value in self.values if value.shape == shape]
        if found and self.random.random() < 0.7:
            other = self.random.choice(found)
        elif x.domain != "shared" and self.random.random() < 0.2:
            other = self.look_up(x.domain, shape)
        else:
            other = self.new_input(
                self.random.choice(["shared", "edge", "vertex", self.ends["src"][0]]), shape
            )
        stays = other.domain in (x.domain, "shared") and self.random.random() < 0.6
        domain = x.domain if stays else "edge"
        return self.moved(x, domain), self.moved(other, domain)

    def unary(self, x):
        op = self.random.choice(list(UNARY))
        return self.apply(op, UNARY[op], x)

    def binary(self, x):
        op = self.random.choice(list(BINARY))
        return self.apply(op, BINARY[op], *self.partner(x, x.shape))

    def scale(self, x):
        x, factor = self.partner(x, tuple(self.random.choice([1, length]) for length in x.shape))
        if self.random.random() < 0.5:
            return self.apply("mul", torch.mul, x, self.broadcast(factor, x.shape))
        divisor = self.apply(
            "add", torch.add, self.apply("mul", torch.mul, factor, factor), self.constant(factor, 1.0)
        )
        return self.apply("div", torch.div, x, self.broadcast(divisor, x.shape))

    def choose(self, x):
        x, other = self.partner(x, x.shape)
        condition = self.apply("lt", torch.lt, x, self.constant(x, 0.123))
        return self.apply("select", torch.where, condition, other, x)

    def view(self, x):
        if not x.shape:
            return self.broadcast(self.reshape(x, (1,)), (self.random.choice([2, 8, 19]),))
        axis = self.random.randrange(len(x.shape))
        match self.random.randrange(3):
            case 0:
                size = math.prod(x.shape)
                first = self.random.choice([n for n in range(1, size + 1) if size % n == 0])
                return self.reshape(x, self.random.choice([(size,), (first, size // first)]))
            case 1:
                axes = self.random.sample(range(len(x.shape)), len(x.shape))
                return self.emit("permute", [x], x.domain, x.rows.permute(0, *[a + 1 for a in axes]), axes)
        start = self.random.randrange(x.shape[axis])
        length = self.random.randint(1, x.shape[axis] - start)
        return self.emit("slice", [x], x.domain, x.rows.narrow(axis + 1, start, length), [axis, start])

    def concat(self, x):
        if not x.shape:
            return x
        axis = self.random.randrange(len(x.shape))
        parts = self.partner(x, x.shape)
        return self.emit(
            "concat", parts, parts[0].domain, torch.cat([p.rows for p in parts], axis + 1), [axis]
        )

    def row_reduce(self, x):
        if not x.shape:
            return x
        axis = self.random.randrange(len(x.shape))
        if self.random.random() < 0.75:
            return self.emit("row_sum", [x], x.domain, x.rows.sum(axis + 1, keepdim=True), [axis])
        x = self.without_ties(x, x.domain)
        return self.emit("row_max", [x], x.domain, x.rows.amax(axis + 1, keepdim=True), [axis])

    def without_ties(self, x, domain):
        """Rounding could break a tie either way."""
        return self.apply("add", torch.add, self.moved(x, domain), self.new_input(domain, x.shape))

    def scatter(self, op, how, x, end):
        domain, index = self.ends[end]
        start = {"sum": 0.0, "amax": -math.inf, "amin": math.inf}[how]
        rows = torch.full([self.extent[domain], *x.shape], start, dtype=torch.float64)
        index = index.view(-1, *[1] * len(x.shape)).expand_as(x.rows)
        return self.emit(f"{op} {end}", [x], domain, rows.scatter_reduce(0, index, x.rows, how))

    def reduce(self, x):
        end = self.random.choice(["dst", "dst", "src"])
        if self.random.random() < 0.75:
            return self.scatter("reduce_sum", "sum", self.moved(x, "edge"), end)
        op, how = self.random.choice([("reduce_max", "amax"), ("reduce_min", "amin")])
        best = self.scatter(op, how, self.without_ties(x, "edge"), end)
        is_empty = self.apply(
            "eq", torch.eq, self.apply("abs", torch.abs, best), self.constant(best, math.inf)
        )
        return self.apply("select", torch.where, is_empty, self.constant(best, 0.0), best)

    def attend(self, x):
        x, score = self.partner(self.moved(x, "edge"), (*x.shape[:-1], 1) if x.shape else ())
        weight = self.apply("exp", torch.exp, self.apply("tanh", torch.tanh, score))
        total = self.gather(self.scatter("reduce_sum", "sum", weight, "dst"), "dst")
        alpha = self.broadcast(self.apply("div", torch.div, weight, total), x.shape)
        return self.scatter("reduce_sum", "sum", self.apply("mul", torch.mul, alpha, x), "dst")
