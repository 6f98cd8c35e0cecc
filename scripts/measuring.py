"""What the benchmarks share."""

import argparse
import contextlib
import gc
import io
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


def arguments(doc: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result  # Only now, so that freeing it is not timed.
    return elapsed


def verdict(line: str, met: bool) -> bool:
    print(f"{line}  {'ok' if met else 'MISSED'}", flush=True)
    return met


def in_fresh_process(function: Callable[..., Result], *values: Any) -> Result:
    """So that no side inherits the other's memory, threads or allocator settings."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), _start, (multiprocessing.get_start_method(),)
    ) as pool:
        return pool.submit(function, *values).result()


def _start(method: str) -> None:
    multiprocessing.set_start_method(method, force=True)  # Loader workers start as they would in a user's script.
    warnings.simplefilter("ignore")


def peak_gigabytes() -> float:
    """Of this process. On Linux `getrusage` would count what its parent held."""
    if sys.platform == "linux":
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, with batchlab's cache in it, so that the cache starts empty."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BATCHLAB_CACHE"] = str(Path(folder, "cache"))
        yield Path(folder)


def train_quietly(*overrides: str) -> dict[str, Any]:
    import batchlab

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        return batchlab.train(*overrides, folder=folder)


def print_machine() -> None:
    import torch

    from batchlab.compute.devices import Compute

    compute = Compute.choose("cpu")
    about = compute.describe()
    vectors = torch.backends.cpu.get_cpu_capability()
    print(f"{about['name']} ({vectors}), {about['threads']} threads, torch {torch.__version__}, {compute.precision}")
