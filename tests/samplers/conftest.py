import warnings

import pytest

from batchlab.samplers import base, queues


@pytest.fixture(autouse=True)
def expected_warnings():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(classes have fewer|ends with the smallest class).*")
        yield


@pytest.fixture(params=[7, 1 << 16], ids=["tiny blocks", "one block"])
def any_block_size(request, monkeypatch):
    """Small label sets fit in one block, so the seams between blocks are tested by shrinking it."""
    monkeypatch.setattr(base, "BLOCK_ITEMS", request.param)
    monkeypatch.setattr(queues, "ITEMS_AT_A_TIME", request.param)
