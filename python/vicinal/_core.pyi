import enum
from typing import Any, Final

import numpy as np
import numpy.typing as npt

MAX_COUNT: Final[int]

class CompileError(Exception): ...

class Function:
    def __init__(self, text: str) -> None: ...

class Side(enum.Enum):
    SOURCE = 0
    DESTINATION = 1

class Graph:
    def __init__(self, edge_index: npt.NDArray[Any], num_src: int, num_dst: int, threads: int, /) -> None: ...
    def edge_index(self) -> npt.NDArray[np.int64]: ...
    def degrees(self, side: Side, threads: int) -> npt.NDArray[np.int64]: ...
