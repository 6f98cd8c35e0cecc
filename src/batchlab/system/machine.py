"""The cores and memory that this process may use, and tuning of the allocator and of imports."""

import ctypes
import gc
import importlib
import math
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
KEPT_BYTES = 128 << 20
"""The most freed memory that a run leaves allocated for the next, since small jobs follow each other closely."""


def usable_cores() -> int:
    """Return the number of cores within the CPU affinity and the container's quota, beyond which it is throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # "max" and -1 mean no quota.
            quota, period = map(int, " ".join((CGROUPS / name).read_text() for name in names).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    """Return the bytes of memory that are free now, within the container's limit."""
    import psutil

    free = psutil.virtual_memory().available
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            free = min(free, int((CGROUPS / name).read_text()))
    return free


def cpu_info(field: str) -> str:
    path = Path("/proc/cpuinfo")
    found = re.search(rf"^{field}\s*: (.*)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return found[1] if found else ""


@contextmanager
def keep_freed_memory() -> Iterator[None]:
    """Make glibc keep freed memory during the block.

    By default it returns each large tensor to the system, and the next step faults it in again, page by page.
    """
    chosen = "GLIBC_TUNABLES" in os.environ or any(
        name.startswith(("MALLOC_MMAP", "MALLOC_TRIM")) for name in os.environ
    )
    if chosen or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, before = ctypes.CDLL(None), _resident_bytes()
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # The thresholds can't be read or made adaptive again. These are the highest that glibc adapts them to.
        for setting, value in ((M_MMAP_MAX, 65536), (M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 64 << 20)):
            libc.mallopt(setting, value)
        if _resident_bytes() > before + KEPT_BYTES:
            libc.malloc_trim(0)


def _resident_bytes() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def import_quickly(module: str) -> None:
    """Import a large module with garbage collection off, and exempt its long-lived objects from later collections."""
    if module not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            importlib.import_module(module)
            gc.freeze()
        finally:
            gc.enable()
