"""The processor's features, and tuning of the allocator and of imports."""

import atexit
import ctypes
import gc
import importlib
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
KEPT_BYTES = 128 << 20
"""The most freed memory that a run leaves allocated for the next, since small jobs follow each other closely."""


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
            atexit.register(_unfreeze_for_triton)
        finally:
            gc.enable()


def _unfreeze_for_triton() -> None:
    """Let Python collect everything as it exits, or the newer Triton that torch imports prints a page of leaks."""
    if "triton" in sys.modules:
        gc.unfreeze()
