"""The cores and memory that this process may use, within the limits of its cgroups and of its Slurm job."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")
CPU_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
"""The files with a cgroup's CPU quota and period, in versions 2 and 1."""
MEMORY_FILES = (
    ("memory.max", "memory.current", "(?:in)?active_file"),
    ("memory.high", "memory.current", "(?:in)?active_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_(?:in)?active_file"),
)
"""The files with a cgroup's memory limit and usage, and the entries of memory.stat for its reclaimable page cache."""


def usable_cores() -> int:
    """Return the number of cores within the CPU affinity, the cgroups' quotas and the Slurm job."""
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroup_folders("cpu"):
        for names in CPU_FILES:
            with suppress(OSError, ValueError):  # "max" and -1 mean no quota.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                cores += [math.ceil(quota / period)] * (quota > 0)
    return min(*cores, _slurm_number("CPUS_ON_NODE") or cores[0])


def usable_memory() -> int:
    """Return the bytes of memory that are free now, within the limits of the cgroups and of the Slurm job."""
    import psutil

    free = [psutil.virtual_memory().available]
    for folder in _cgroup_folders("memory"):
        for limit, usage, cache in MEMORY_FILES:
            with suppress(OSError, ValueError):  # "max" means no limit.
                free.append(int((folder / limit).read_text()))
                cached = re.findall(rf"^{cache} (\d+)", (folder / "memory.stat").read_text(), re.MULTILINE)
                free.append(free[-1] - int((folder / usage).read_text()) + sum(map(int, cached)))
    # A cluster may enforce these by polling, without a cgroup.
    megabytes = _slurm_number("MEM_PER_NODE") or _slurm_number("MEM_PER_CPU") * _slurm_number("CPUS_ON_NODE")
    return max(0, min(*free, megabytes << 20 or free[0]))


def _slurm_number(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroups and of their ancestors, whose limits hold for it too."""
    with suppress(OSError):
        groups = re.findall(r"^\d+:(.*?):(.*)$", os.fsdecode((PROCESS / "cgroup").read_bytes()), re.MULTILINE)
        paths = {name: PurePosixPath(path) for names, path in groups for name in names.split(",")}
        mounts = os.fsdecode((PROCESS / "mountinfo").read_bytes())
        for root, mount, version, options in re.findall(
            r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - cgroup(2?) \S+ (\S+)", mounts
        ):
            if (version or controller in options.split(",")) and (path := paths.get("" if version else controller)):
                below = path.relative_to(root) if path.is_relative_to(root) else PurePosixPath()
                yield from (Path(mount, part) for part in (below, *below.parents))
