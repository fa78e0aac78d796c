"""This process's memory, as Linux counts it. That covers every allocator and pool that a peer may have."""

import ctypes
import re
import resource
from pathlib import Path


def _read_bytes(file: str, field: str) -> int:
    [kilobytes] = re.findall(rf"^{field}:\s+(\d+) kB$", Path(file).read_text(), re.MULTILINE)
    return int(kilobytes) * 1024


def available() -> int:
    return _read_bytes("/proc/meminfo", "MemAvailable")


def _status(field: str) -> int:
    return _read_bytes("/proc/self/status", field)


def resident() -> int:
    """Without mapped files, here and in `peak`: a library's code is not memory that it allocates."""
    return _status("VmRSS") - _status("RssFile")


def peak() -> int:
    return _status("VmHWM") - _status("RssFile")


def reset_peak() -> None:
    """First returns to the system what malloc holds of memory already freed."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def limit(num_bytes: int) -> None:
    """Makes allocations fail past `num_bytes`, and this process the one to go if memory runs out before."""
    resource.setrlimit(resource.RLIMIT_DATA, (num_bytes, num_bytes))
    Path("/proc/self/oom_score_adj").write_text("1000")
