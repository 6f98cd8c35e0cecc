import pytest

from batchlab.runs.request import Request
from batchlab.sweeps.local.capacity import Capacity

GB = 1 << 30


def job(device="auto", seed=0, batch_size=128):
    return Request({"seed": seed, "batch_size": batch_size, "trainer": {"device": device}}, {}, [], [], ".", False)


def filled(capacity, request):
    taken = []
    while (slot := capacity.find_slot(request, taken)) is not None:
        taken.append(slot)
    return [slot.gpu for slot in taken]


@pytest.mark.parametrize(
    ("cores", "memory", "threads", "jobs", "expected"),
    [(8, 64, 1, None, 8), (8, 64, 3, None, 2), (8, 7, 1, None, 3), (2, 1, 4, None, 1), (2, 1, 1, 5, 5)],
)
def test_on_a_cpu_the_cores_and_the_memory_set_the_number(cores, memory, threads, jobs, expected):
    assert filled(Capacity(cores, memory * GB, 0, threads, jobs), job()) == [None] * expected


def test_a_job_has_a_gpu_to_itself_until_its_like_has_shown_that_it_is_small():
    capacity = Capacity(16, 64 * GB, 2, 1)
    assert filled(capacity, job()) == [0, 1]
    capacity.record(job(), 0.05)
    assert filled(capacity, job(seed=1)) == [0, 1] * 4
    assert filled(capacity, job(batch_size=4096)) == [0, 1]
    capacity.record(job(), 0.35)
    assert filled(capacity, job(seed=2)) == [0, 1] * 2


def test_a_device_or_a_number_that_is_named_is_kept_to():
    assert filled(Capacity(3, 64 * GB, 2, 1), job("cuda:1")) == [1]
    assert filled(Capacity(3, 64 * GB, 2, 1), job("cpu")) == [None] * 3
    assert filled(Capacity(3, 64 * GB, 2, 1, jobs=5), job()) == [0, 1, 0, 1, 0]
