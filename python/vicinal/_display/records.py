"""What `_core.explain` returns. Each record mirrors the C++ structure of its name."""

from typing import NamedTuple

type Shape = tuple[int, ...]


class Span(NamedTuple):
    """`source` numbers the functions of one trace. Line 0 means nowhere, and columns count UTF-8 bytes."""

    source: int = 0
    line: int = 0
    column: int = 0
    end_line: int = 0
    end_column: int = 0


class Node(NamedTuple):
    op: str
    dtype: str
    shape: Shape
    args: list[int]
    ints: list[int]
    map: str
    number: float
    span: Span


class Buffer(NamedTuple):
    type: str
    domain: str
    bytes: int


class Stage(NamedTuple):
    heading: str
    domain: str
    map: str
    swept: str
    #: In a traversal by key, the input of the body that holds the keys.
    key: int
    scatters: bool
    accumulates: bool
    reads: list[int]
    writes: list[int]
    body: list[Node]
    outputs: list[int]


class Plan(NamedTuple):
    #: The inputs, then the outputs, then temporaries.
    buffers: list[Buffer]
    inputs: int
    outputs: int
    stages: list[Stage]


class Explanation(NamedTuple):
    ir: dict[str, str]
    listings: dict[str, str]
    forward: Plan
    backward: Plan
    #: The loop IR of each stage by its name, forward's first.
    loops: dict[str, list[Node]]
    #: The inputs that get a gradient, and the outputs that bring one.
    wanted: list[bool]
    active: list[bool]
    #: Which of forward's outputs backward reads.
    saved: list[int]
    #: The gradients that backward leaves out, because each is an output's gradient as given.
    passed_on: dict[int, int]
