"""Reading `.npz` files, with errors that name the file and what it lacks."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt


def read_arrays(path: Path, required: Sequence[str]) -> dict[str, npt.NDArray[Any]]:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not an .npz file")
    with np.load(path) as file:
        if missing := [name for name in required if name not in file]:
            raise ValueError(f"{path} lacks {' and '.join(missing)}; its arrays are {', '.join(file)}")
        return dict(file)
