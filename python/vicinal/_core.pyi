import enum
from collections.abc import Callable, Sequence
from typing import Any, Final, overload

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from vicinal._display.records import Explanation

# A dtype, the shape of a row, and the domain's number: shared, destinations, sources, edges, then the tables.
Type = tuple[torch.dtype, tuple[int, ...], int]

MAX_COUNT: Final[int]
REGIMES: Final[int]
CUDA_HUB_DEGREE: Final[int]
CUDA_CHUNK_ROWS: Final[int]

class CompileError(Exception): ...

class Function:
    def __init__(self, text: str) -> None: ...

class Side(enum.Enum):
    SOURCE = 0
    DESTINATION = 1

class Graph:
    def __init__(self, edge_index: npt.NDArray[Any], num_src: int, num_dst: int, threads: int, /) -> None: ...
    num_src: Final[int]
    num_dst: Final[int]
    num_edges: Final[int]
    def edge_index(self) -> npt.NDArray[np.int64]: ...
    def degrees(self, side: Side, threads: int) -> npt.NDArray[np.int64]: ...
    def top_edges(
        self, scores: npt.NDArray[Any], offsets: npt.NDArray[np.int64], threads: int, /
    ) -> npt.NDArray[np.int64]: ...

Ids = npt.NDArray[np.int64]
# A row of coordinates for each point, and its cloud.
Points = tuple[npt.NDArray[np.float64], Ids]

class Links:
    def __init__(self, graph: Graph, is_bipartite: bool, threads: int, /) -> None: ...

def sample_neighbors(
    graph: Graph, seeds: Ids, fanout: int, replaces: bool, random_seed: int, threads: int, /
) -> tuple[Graph, Ids, Ids]: ...
def k_hop_subgraph(graph: Graph, seeds: Ids, hops: int, threads: int, /) -> tuple[Graph, Ids, Ids]: ...
def random_walks(
    graph: Graph,
    starts: Ids,
    length: int,
    p: float,
    q: float,
    links: Links | None,
    keeps_edge_ids: bool,
    random_seed: int,
    threads: int,
    /,
) -> tuple[Ids, Ids]: ...
def negative_edges(links: Links, count: int, replaces: bool, random_seed: int, threads: int, /) -> Ids: ...
def join_nearby(
    points: Points,
    queries: Points | None,
    num_clouds: int,
    radius: float,
    most: int | None,
    has_loops: bool,
    threads: int,
    /,
) -> Graph: ...

class Order(enum.Enum):
    ids = 0
    degrees = 1
    communities = 2
    adaptive = 3

class Schedule:
    def __init__(self, regime: int = ..., /) -> None: ...
    feature_tile: int
    pack_tiles: bool
    source_partitions: int
    order: Order
    packs_fields: bool
    prefetch: bool
    streaming_stores: bool
    scatter_to_winners: bool
    split_hubs: bool

def refusal(function: Function, target: Target, schedule: Schedule, /) -> str: ...

class Target:
    def __init__(self, cpu: str = "") -> None: ...
    @property
    def cpu(self) -> str: ...
    vector_bytes: int
    vector_registers: int
    masks_loads: bool
    masks_stores: bool

class CudaTarget:
    def __init__(self, nvrtc_path: str, architecture: str) -> None: ...
    @property
    def architecture(self) -> str: ...
    def listing(self, source: str, /) -> dict[str, str]: ...

class CudaDevice:
    def __init__(self, driver_path: str, index: int, nvrtc_path: str) -> None: ...
    @property
    def architecture(self) -> str: ...

class Executable:
    """One compiled for a `CudaDevice` takes a `DeviceGraph` in place of a `Graph`."""

    def __call__(
        self, graph: object, tables: list[int], inputs: Sequence[Tensor | float | None], /
    ) -> tuple[Tensor, ...]: ...

class Compiled:
    forward: Final[Executable]
    backward: Final[Executable]
    saved: Final[list[int]]
    waypoints: Final[dict[int, int]]
    passed_on: Final[dict[int, int]]
    is_from_disk: Final[bool]

@overload
def compile(
    function: Function, wanted: Sequence[bool], target: Target, schedule: Schedule, cache_folder: str, /
) -> Compiled: ...
@overload
def compile(
    function: Function, wanted: Sequence[bool], gpu: CudaDevice, cache_folder: str, /
) -> Compiled: ...
def explain(
    function: Function,
    wanted: Sequence[bool],
    target: Target | CudaTarget,
    schedule: Schedule,
    num_src: int,
    num_dst: int,
    num_edges: int,
    tables: list[int],
    /,
) -> Explanation: ...
def gradient(
    function: Function, wanted: Sequence[bool], seeded: Sequence[bool], waypoints: Sequence[int], /
) -> Function: ...
def table_slots(function: Function, /) -> list[int]: ...

class Variant:
    def __init__(
        self, function: Function, name: str, wanted: Sequence[bool], compiled: Compiled, /
    ) -> None: ...
    def forward(
        self, extents: tuple[object, list[int]], inputs: Sequence[object], /
    ) -> tuple[Tensor, ...]: ...
    def gradients(self, extents: tuple[object, list[int]], arguments: list[Any], /) -> list[Tensor]: ...
    is_from_disk: Final[bool]

class Variants:
    def __init__(self, function: Function, apply: Callable[..., Any], /) -> None: ...
    def run(
        self, program: object, extents: tuple[object, list[int]], inputs: Sequence[object], /
    ) -> tuple[Tensor, ...]: ...
    def regime(self, num_src: int, num_dst: int, num_edges: int, /) -> int: ...

def input_types(function: Function, /) -> list[Type]: ...
def plan_results(
    function: Function, wanted: Sequence[bool], schedule: Schedule, /
) -> tuple[list[Type], list[int]]: ...
def active_outputs(function: Function, wanted: Sequence[bool], /) -> list[bool]: ...
def needed_inputs(function: Function, wanted: Sequence[bool], /) -> list[bool]: ...
def wanted_gradients(inputs: Sequence[object], /) -> list[bool]: ...
def forward(ctx: Any, /, *args: Any) -> Any: ...
def backward(ctx: Any, *cotangents: Any) -> Any: ...

class Step(enum.Enum):
    CONSTANT = 1
    ATTRIBUTE = 2
    ITEM = 3
    CELL = 4
    GLOBAL = 5
    APPLY = 6

class InputKind(enum.Enum):
    VALUE = 0
    LENGTH = 1
    SEED = 2

class Specialization:
    payload: Final[Any]
    slots: Final[list[tuple[InputKind, int, str, bool]]]
    pinned: Final[list[int]]
    def check(self, inputs: list[Any], counts: object, /) -> None: ...

class Specializations:
    def __init__(self, per_edge: bool, graph_position: int) -> None: ...
    def find(
        self, function: object, graph: object, args: tuple[Any, ...], kwargs: dict[str, Any], /
    ) -> tuple[Any, list[Any], bool] | None: ...
    def add(
        self,
        function: object,
        graph: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        make_payload: Callable[..., Any],
        /,
    ) -> tuple[Any, list[Any], bool]: ...
    def trace_through(
        self,
        reader: Callable[[Step, Any, list[int]], list[object]],
        function: object,
        graph: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        make_payload: Callable[..., Any],
        /,
    ) -> Specialization: ...
    def __len__(self) -> int: ...

def operation_names() -> list[str]: ...
