"""This process's memory, as Linux counts it. That covers every allocator and pool that a peer may have."""

import re
import resource
from pathlib import Path


def _read_bytes(file: str, field: str) -> int:
    [kilobytes] = re.findall(rf"^{field}:\s+(\d+) kB$", Path(file).read_text(), re.MULTILINE)
    return int(kilobytes) * 1024


def available() -> int:
    return _read_bytes("/proc/meminfo", "MemAvailable")


def resident() -> int:
    return _read_bytes("/proc/self/status", "VmRSS")


def peak() -> int:
    return _read_bytes("/proc/self/status", "VmHWM")


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def limit(num_bytes: int) -> None:
    """Makes allocations fail past `num_bytes`, and this process the one to go if memory runs out before."""
    resource.setrlimit(resource.RLIMIT_DATA, (num_bytes, num_bytes))
    Path("/proc/self/oom_score_adj").write_text("1000")
