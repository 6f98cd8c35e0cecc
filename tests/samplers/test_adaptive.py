"""What every sampler that observes the model promises."""

import io
import json
import sys
import tracemalloc
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from tests.samplers.cases import ADAPTIVE
from tests.samplers.observing import build, train
from tests.support import REPOSITORY
from tests.system.warm_start import run_on_two_ranks

each = pytest.mark.parametrize("name", ADAPTIVE)


@each
def test_prefetching_up_to_the_refresh_interval_changes_nothing(name, recwarn):
    runs = []
    for options in ({}, {"num_workers": 2, "prefetch_factor": 4}):
        sampler = build(name, num_batches=30)
        loader = DataLoader(range(960), batch_sampler=sampler, **options)
        runs.append([train(sampler, loader) for _ in range(2)])
    assert runs[0] == runs[1]
    assert runs[0][0][16:] != list(build(name, num_batches=30))[16:]
    assert not [warning for warning in recwarn if "_every" in str(warning.message)]


@pytest.mark.parametrize(("name", "option"), [("hard", "refresh_every"), ("clustered", "cluster_every")])
def test_deeper_prefetching_draws_a_warning(name, option):
    sampler = build(name)
    with pytest.warns(UserWarning, match=f"more than {option}=8 ahead"):
        train(sampler, DataLoader(range(960), batch_sampler=sampler, num_workers=1, prefetch_factor=9))


@each
@pytest.mark.slow
def test_it_resumes_at_every_position_while_observing_and_prefetching(name):
    whole = build(name, num_batches=27)
    expected = train(whole, whole) + train(whole, whole, 27)
    for stop in range(28):
        sampler, resumed = build(name, num_batches=27), build(name, num_batches=27)
        drawing = iter(sampler)
        ahead = list(islice(drawing, 5))
        for step in range(stop):
            ahead += islice(drawing, 1)
            train(sampler, [ahead[step]], step)
        file = io.BytesIO()
        torch.save(sampler.state_dict(consumed=stop), file)
        resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
        rest = train(resumed, resumed, stop)
        assert rest + (train(resumed, resumed, 27) if stop < 27 else []) == expected[stop:]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The ranks are forked")
def test_real_ranks_find_their_slice_and_pool_what_they_observe(tmp_path):
    (tmp_path / "ranks.py").write_text(
        f"""
import json, os, sys
import torch.distributed as dist
sys.path.insert(0, {str(REPOSITORY)!r})
from tests.samplers.observing import build, train

samplers = [build(name) for name in {ADAPTIVE}]  # Before the process group, as often happens.
dist.init_process_group("gloo")
with open(f"rank{{dist.get_rank()}}.json", "w") as file:
    json.dump([train(sampler, sampler) for sampler in samplers], file)
dist.barrier()
os._exit(0)  # In torch 2.6, tearing Gloo down straight after a gather can deadlock.
"""
    )
    run_on_two_ranks("ranks.py", tmp_path)
    ranks = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    for alone, left, right in zip(map(build, ADAPTIVE), *ranks, strict=True):
        assert [a + b for a, b in zip(left, right, strict=True)] == train(alone, alone)


@each
@pytest.mark.slow
def test_100_000_classes_take_memory_in_proportion(name):
    labels, rng = np.arange(400_000) % 100_000, np.random.default_rng(0)
    tracemalloc.start()
    sampler = build(name, labels, batch_size=256, **{"clusters": "auto"} if name == "clustered" else {})
    for batch in islice(sampler, 18):
        sampler.observe(batch, rng.normal(size=(256, 128)))
    state = sampler.state_dict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert state["batch"] == 18  # The third window is the first to use what was observed.
    assert peak < 300e6  # A byte for each pair of classes would be 10e9.


@each
def test_embeddings_that_overflowed_are_passed_over(name):
    sampler, clean = build(name, np.arange(960) // 4), build(name, np.arange(960) // 4)
    sampler.observe([0, 1, 4, 2, 5], [[1, 2], [2, 1], [0, 1], [np.inf, 0], [np.nan, 1]])
    clean.observe([0, 1, 4], [[1, 2], [2, 1], [0, 1]])
    assert sampler.state_dict() == clean.state_dict() != build(name, np.arange(960) // 4).state_dict()


@each
@pytest.mark.parametrize(
    ("options", "indices", "embeddings", "message"),
    [
        ({}, [0, 960], np.ones((2, 4)), "from 0 to 959"),
        ({}, [0, 1], np.ones((3, 4)), r"shape \(3, 4\) for 2 indices"),
        ({}, [0, 1], np.ones(2), r"shape \(2,\)"),
        ({"rank": 0, "world_size": 2}, list(range(8)), np.ones((8, 4)), "Pass all 16 of the global batch"),
    ],
)
def test_a_faulty_observation_is_named(name, options, indices, embeddings, message):
    with pytest.raises(ValueError, match=message):
        build(name, **options).observe(indices, embeddings)
