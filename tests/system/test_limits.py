"""On made-up /proc and cgroup files, laid out as the kernel's documentation describes them."""

import os
from types import SimpleNamespace

import psutil
import pytest
import torch

from batchlab.compute.devices import Compute
from batchlab.system import limits

GB = 1 << 30
V2 = "0::/slurm/job_7/step_0\n", "30 24 0:26 / {0} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "5:memory:/docker/abc/job\n3:cpu,cpuacct:/docker/abc/job\n1:name=systemd:/\n",
    "40 36 0:36 /docker/abc {0}/memory rw - cgroup cgroup rw,memory\n"
    "41 36 0:37 /docker/abc {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
)
CONTAINER = "0::/\n", V2[1]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Of 64 cores and 256 GB."""
    monkeypatch.setattr(limits, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=256 * GB))
    for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)

    def write(layout, files):
        for name, text in (files | {"cgroup": layout[0], "mountinfo": layout[1].format(tmp_path)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("layout", "files", "cores"),
    [
        (CONTAINER, {"cpu.max": "max 100000"}, 64),
        (CONTAINER, {"cpu.max": "250000 100000"}, 3),
        (V2, {"slurm/job_7/cpu.max": "200000 100000", "slurm/job_7/step_0/cpu.max": "800000 100000"}, 2),
        (V2, {"slurm/job_8/cpu.max": "200000 100000"}, 64),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
        (V1, {"cpu/job/cpu.cfs_quota_us": 400000, "cpu/job/cpu.cfs_period_us": 100000}, 4),
    ],
)
def test_the_least_quota_above_a_process_limits_its_cores(machine, layout, files, cores):
    machine(layout, files)
    assert limits.usable_cores() == cores


@pytest.mark.parametrize(
    ("layout", "files", "gigabytes"),
    [
        (CONTAINER, {"memory.max": "max"}, 256),
        (CONTAINER, {"memory.max": 8 * GB}, 8),
        (V2, {"slurm/job_7/memory.max": 4 * GB, "slurm/job_7/step_0/memory.max": "max"}, 4),
        (V2, {"slurm/job_7/step_0/memory.high": 2 * GB, "slurm/memory.max": 9 * GB}, 2),
        (V2, {"slurm/job_8/memory.max": 4 * GB}, 256),
        (V1, {"memory/memory.limit_in_bytes": 9223372036854771712, "memory/job/memory.limit_in_bytes": 6 * GB}, 6),
        (
            CONTAINER,
            {
                "memory.max": 8 * GB,
                "memory.current": 7 * GB,
                "memory.stat": f"anon {3 * GB}\nfile {4 * GB}\ninactive_file {3 * GB}\nactive_file {GB}",
            },
            5,
        ),
    ],
)
def test_the_least_limit_above_a_process_less_what_is_in_use_limits_its_memory(machine, layout, files, gigabytes):
    machine(layout, files)
    assert limits.usable_memory() == gigabytes * GB


@pytest.mark.parametrize(
    ("variables", "cores", "gigabytes"),
    [
        ({}, 64, 256),
        ({"MEM_PER_NODE": 8192}, 64, 8),
        ({"MEM_PER_NODE": 0}, 64, 256),  # --mem=0 asks for all of it.
        ({"MEM_PER_CPU": 2048, "CPUS_ON_NODE": 6}, 6, 12),
    ],
)
def test_a_slurm_job_is_limited_without_any_cgroup(machine, monkeypatch, variables, cores, gigabytes):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (limits.usable_cores(), limits.usable_memory()) == (cores, gigabytes * GB)


def test_a_run_keeps_its_threads_within_the_quota_and_then_restores_them(machine, monkeypatch):
    machine(CONTAINER, {"cpu.max": "100000 100000"})
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = torch.get_num_threads()
    with Compute.choose("cpu").tune():
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == before
