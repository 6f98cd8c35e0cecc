import ctypes
import platform
import resource

import psutil
import pytest
import torch

from batchlab.system import machine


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
