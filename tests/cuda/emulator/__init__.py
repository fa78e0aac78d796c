"""Runs CUDA source on the CPU, behind one library that stands in for both the driver and NVRTC."""

import contextlib
import ctypes
import functools
import hashlib
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_HERE = Path(__file__).parent
_BUILT = _HERE.parents[2] / "build" / "emulator"

# Fortified `longjmp` refuses to move to another fiber's stack.
_LIBRARY_FLAGS = "-O2 -U_FORTIFY_SOURCE"
_KERNEL_FLAGS = (
    "-O0 -w -pipe -nostdlib -fvisibility=hidden -fno-exceptions -fno-asynchronous-unwind-tables "
    "-ffp-contract=off -fno-math-errno -fsanitize=alignment,bounds -ftrivial-auto-var-init=pattern"
)
_ENTRY = re.compile(r"__global__\s+void\s+__launch_bounds__\((\w+)[^)]*\)\s+(\w+)\(([^)]*)\)")

_Load = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
_Observe = ctypes.CFUNCTYPE(
    None, ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint, ctypes.c_uint
)


class Launch(NamedTuple):
    device: int
    name: str
    stream: int
    blocks: int
    threads: int


class Record(NamedTuple):
    sources: list[str]
    launches: list[Launch]


class Emulator:
    """Device 0 is an sm_90 and device 1 an sm_80. What it builds is kept in build/emulator."""

    def __init__(self) -> None:
        files = sorted([*_HERE.glob("*.h"), *_HERE.glob("*.cpp")])
        units = [str(file) for file in files if file.suffix == ".cpp"]
        #: Serves as the path of the driver and as that of NVRTC.
        self.path = _build([*_LIBRARY_FLAGS.split(), *units], key="".join(map(Path.read_text, files)))
        self.library = ctypes.CDLL(self.path)
        self._records: dict[int, Record] = {}
        self._callbacks = _Load(self._load), _Observe(self._observe)
        self.library.emulator_connect(*self._callbacks)

    @contextlib.contextmanager
    def recording(self) -> Iterator[Record]:
        """Collects the modules loaded and the kernels launched meanwhile, by any thread."""
        record = Record([], [])
        self._records[id(record)] = record
        try:
            yield record
        finally:
            del self._records[id(record)]

    def _load(self, image: bytes) -> int:
        source = image.decode()
        for record in self._records.values():
            record.sources.append(source)
        text = source + "".join(_export(*entry) for entry in _ENTRY.findall(source))
        arguments = [*_KERNEL_FLAGS.split(), "-include", str(_HERE / "prelude.h"), self.path, "-xc++", "-"]
        try:
            return ctypes.CDLL(_build(arguments, key=text, source=text))._handle
        except (subprocess.CalledProcessError, OSError) as error:
            print(error)
            return 0

    def _observe(self, device: int, name: bytes, *rest: int) -> None:
        for record in self._records.values():
            record.launches.append(Launch(device, name.decode(), *rest))


@functools.cache
def emulator() -> Emulator:
    """The library's state belongs to the process, so there is only one."""
    return Emulator()


def _export(bound: str, name: str, parameters: str) -> str:
    """The `emulator::Kernel` that `cuModuleGetFunction` looks for."""
    count = parameters.count(",") + bool(parameters.strip())
    arguments = ", ".join(f"emulator::Argument{{p[{index}]}}" for index in range(count))
    return (
        f'\nextern "C" [[gnu::visibility("default")]] const emulator::Kernel emulated_{name}'
        f"{{[](void** p) {{ {name}({arguments}); }}, {bound}, __bss_start, _end}};\n"
    )


def _build(arguments: list[str], key: str, source: str = "") -> str:
    """The path of the shared library that g++ makes of these arguments. `key` holds what they refer to."""
    library = _BUILT / f"{hashlib.sha256(repr([arguments, key]).encode()).hexdigest()[:32]}.so"
    if not library.exists():
        _BUILT.mkdir(parents=True, exist_ok=True)
        # Other processes of a parallel run may be building the same one.
        with tempfile.TemporaryDirectory(dir=_BUILT) as folder:
            draft = Path(folder, library.name)
            command = ["g++", "-std=c++20", "-fPIC", "-shared", "-o", str(draft), *arguments]
            subprocess.run(command, input=source, text=True, check=True)
            draft.replace(library)
    return str(library)
