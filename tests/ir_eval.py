"""Evaluates graph IR text with PyTorch, differentiably. It is slow and plain, so that it can be an oracle.

Every value is a tensor with one row for each point of its domain; the shared domain has one point.
"""

import math
import re
from dataclasses import dataclass

import torch

DTYPES = {
    "bool": torch.bool,
    "i32": torch.int32,
    "i64": torch.int64,
    "f32": torch.float32,
    "f64": torch.float64,
}

ELEMENTWISE = {
    **{
        name: getattr(torch, name)
        for name in ["detach", "neg", "abs", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sigmoid"]
    },
    **{
        name: getattr(torch, name)
        for name in [
            "tanh",
            "erf",
            "sin",
            "cos",
            "acos",
            "atan2",
            "pow",
            "add",
            "sub",
            "mul",
            "div",
            "lt",
            "le",
            "eq",
            "ne",
        ]
    },
    **{name: getattr(torch, f"bitwise_{name}") for name in ("not", "and", "or", "xor")},
    "min": torch.minimum,
    "max": torch.maximum,
    "select": torch.where,
}
ROW_REDUCTIONS = {"row_sum": torch.sum, "row_max": torch.amax, "row_min": torch.amin}

NODE = re.compile(
    r"(?P<name>%\w+) = (?P<op>\w+) ?(?P<map>src|dst|all)?(?P<args>[^{:]*)(?:\{(?P<numbers>.*)\})? ?"
    r": (?P<dtype>\w+)(?:\[(?P<shape>.*)\])?(?:@(?P<domain>\w+))?"
)


@dataclass
class Node:
    op: str
    map: str | None
    numbers: list[str]
    dtype: torch.dtype
    shape: tuple[int, ...]
    domain: str


def evaluate(text, edge_index, num_src, num_dst, inputs):
    """The function's outputs. Shared inputs and outputs have no leading axis, and inputs may be numbers."""
    counts = {"shared": 1, "vertex": num_dst, "source": num_src, "edge": edge_index.shape[1]}
    values, domains = {}, {}
    for line in filter(None, (line.split("#")[0].strip() for line in text.splitlines())):
        if line.startswith("return"):
            names = re.findall(r"%\w+", line)
            return tuple(values[name][0] if domains[name] == "shared" else values[name] for name in names)
        parts = NODE.fullmatch(line)
        node = Node(
            parts["op"],
            parts["map"],
            re.findall(r"[^, ]+", parts["numbers"] or ""),
            DTYPES[parts["dtype"]],
            tuple(map(int, re.findall(r"\d+", parts["shape"] or ""))),
            parts["domain"] or "shared",
        )
        args = [values[name] for name in re.findall(r"%\w+", parts["args"])]
        full = (counts[node.domain], *node.shape)
        value = _compute(node, args, full, edge_index.long(), inputs)
        assert (value.shape, value.dtype) == (full, node.dtype), line
        values[parts["name"]], domains[parts["name"]] = value, node.domain
    return ()


def _compute(node, args, full, edge_index, inputs):
    if node.op in ELEMENTWISE:
        return ELEMENTWISE[node.op](*args)
    if node.op == "const":
        number = (float if node.dtype.is_floating_point else int)(node.numbers[0])
        return torch.full(full, number, dtype=node.dtype)
    ints = [int(number) for number in node.numbers]
    if node.op in ROW_REDUCTIONS:
        return ROW_REDUCTIONS[node.op](args[0], ints[0] + 1, keepdim=True).to(node.dtype)

    def targets(points):
        if node.map == "all":
            return torch.zeros(points, dtype=torch.int64)
        return edge_index[0 if node.map == "src" else 1]

    match node.op:
        case "input":
            given = inputs[ints[0]]
            given = given if torch.is_tensor(given) else torch.tensor(given, dtype=node.dtype)
            return given.unsqueeze(0) if node.domain == "shared" else given
        case "iota":
            return torch.arange(math.prod(node.shape), dtype=node.dtype).view(node.shape).expand(full)
        case "id":
            return torch.arange(full[0], dtype=node.dtype)
        case "degree":
            return torch.bincount(targets(edge_index.shape[1]), minlength=full[0]).to(node.dtype)
        case "random":
            return _random(*args, ints[0], full, node.dtype)
        case "cast":
            return args[0].to(node.dtype)
        case "reshape":
            return args[0].reshape(full)
        case "broadcast":
            return args[0].expand(full)
        case "permute":
            return args[0].permute(0, *(axis + 1 for axis in ints))
        case "slice":
            return args[0].narrow(ints[0] + 1, ints[1], node.shape[ints[0]])
        case "concat":
            return torch.cat(args, ints[0] + 1)
        case "gather":
            return args[0][targets(full[0])]
        case "reduce_sum":
            return args[0].new_zeros(full).index_add(0, targets(len(args[0])), args[0])
        case "argmax" | "argmin":
            return _winners(args[0], targets(len(args[0])), full, node.op == "argmax").int()
        case "reduce_max" | "reduce_min":
            return _extremes(args[0], targets(len(args[0])), full, node.op == "reduce_max")
    raise ValueError(f"unknown operation {node.op}")


def _winners(x, targets, full, largest):
    winners = torch.full(full, -1)
    for point in targets.unique():
        edges = (targets == point).nonzero()[:, 0]
        winners[point] = edges[x[edges].argmax(0) if largest else x[edges].argmin(0)]
    return winners


def _extremes(x, targets, full, largest):
    """The gradient goes whole to the first winner."""
    limits = (
        (-math.inf, math.inf)
        if x.is_floating_point()
        else (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
    )
    padded = torch.cat([x.new_full((1, *full[1:]), limits[0 if largest else 1]), x])
    return padded.gather(0, _winners(x, targets, full, largest) + 1)


def _random(seeds, ids, site, full, dtype):
    """A pure function of seed, site, id and element, though not the one that compiled kernels use."""
    draws = torch.empty(full, dtype=dtype)
    for row, key in enumerate(zip(seeds.tolist(), ids.tolist())):
        draws[row].uniform_(generator=torch.Generator().manual_seed(hash((*key, site))))
    return draws
