import ctypes
import os
import platform
import resource

import psutil
import pytest
import torch

from batchlab.compute.devices import Compute
from batchlab.system import machine


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_a_containers_quota_limits_the_cores(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.usable_cores() == cores


def test_a_run_keeps_its_threads_within_the_quota_and_then_restores_them(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("100000 100000")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = torch.get_num_threads()
    with Compute.choose("cpu").tune():
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == before


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_a_large_tensors_pages_are_used_again():
    def faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        torch.ones(1 << 24)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    with machine.keep_freed_memory():
        assert min(faults() for _ in range(20)) < 16


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_a_run_that_took_much_memory_hands_it_back():
    process = psutil.Process()
    ctypes.CDLL(None).malloc_trim(0)  # Or the blocks would fit in what earlier tests have freed.
    with machine.keep_freed_memory():
        blocks = [torch.ones(1 << 20) for _ in range(128)]
        del blocks[:-1]  # The last keeps the heap from shrinking by itself.
        kept = process.memory_info().rss
    assert kept - process.memory_info().rss > 256 << 20
