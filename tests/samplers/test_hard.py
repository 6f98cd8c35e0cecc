import io
import json
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from batchlab.samplers import HardClassSampler, MetaSampler
from tests.samplers.cases import cases
from tests.support import REPOSITORY, torchrun

LABELS = np.random.default_rng(0).permutation(np.arange(960) % 60)


def build(**options):
    return HardClassSampler(LABELS, **{"batch_size": 16, "refresh_every": 8, **options})


def drifting(batch, step):
    """Embeddings that change all the time, so that any difference in what was observed when shows."""
    return np.random.default_rng(step).normal(size=(len(LABELS), 4))[batch]


def train(sampler, batches, first_step=0):
    used = []
    for step, batch in enumerate(batches, first_step):
        used.append([int(item) for item in batch])
        sampler.observe(used[-1], drifting(used[-1], step))
    return used


def twin_share(epoch, twin_of):
    return np.mean([np.isin(twin_of[LABELS[batch]], LABELS[batch]).mean() for batch in epoch])


def twins(seed):
    """Each class's twin, and embeddings in which twins lie together."""
    pairs = np.random.default_rng(seed).permutation(60).reshape(30, 2)
    twin_of, place = np.empty(60, int), np.empty(60, int)
    twin_of[pairs], place[pairs] = pairs[:, ::-1], np.arange(30)[:, None]
    return twin_of, np.eye(30)[place[LABELS]] + np.random.default_rng(seed).normal(0, 0.05, (len(LABELS), 30))


def test_it_is_meta_until_it_has_observed_or_with_no_hard_share():
    meta = list(MetaSampler(LABELS, 16))
    assert list(build()) == meta
    sampler = build(hard_share=0)
    assert train(sampler, sampler) == meta


def test_it_batches_metas_very_groups_and_each_pass_keeps_its_own():
    for case in cases("hard"):
        options = {key: value for key, value in case.options.items() if key not in ("hard_share", "refresh_every")}
        length = len(case.build())
        meta = list(MetaSampler(case.labels, case.batch_size, num_batches=2 * length, **options))
        hard = list(case.build(num_batches=2 * length))
        for one_pass in (slice(length), slice(length, None)):
            ours, theirs = (
                sorted(g for batch in epoch[one_pass] for g in case.groups_of(batch)) for epoch in (hard, meta)
            )
            assert ours == theirs


def test_the_classes_that_lie_together_meet_and_follow_the_model():
    sampler = build(refresh_every=30)
    for seed in (1, 2):
        twin_of, embeddings = twins(seed)
        assert twin_share(sampler, twin_of) < 0.2  # By chance it is 7 in 59.
        for batch in sampler:
            sampler.observe(batch, torch.from_numpy(embeddings[batch]).bfloat16())
        assert twin_share(sampler, twin_of) > 0.7


def test_hard_share_sets_how_many_are_neighbours():
    twin_of, embeddings = twins(1)
    shares = []
    for hard_share in (0.125, 0.25, 0.5):
        sampler = build(hard_share=hard_share, refresh_every=60)
        sampler.observe(np.arange(960), embeddings)
        shares.append(twin_share(sampler, twin_of))
    assert shares == pytest.approx([0.25 + 0.07, 0.5 + 0.03, 0.9], abs=0.08)


def test_prefetching_up_to_the_refresh_interval_changes_nothing(recwarn):
    runs = []
    for options in ({}, {"num_workers": 2, "prefetch_factor": 4}):
        sampler = build()
        loader = DataLoader(range(960), batch_sampler=sampler, **options)
        runs.append([train(sampler, loader) for _ in range(2)])
    assert runs[0] == runs[1]
    assert runs[0][0][16:] != list(build())[16:]
    assert not [warning for warning in recwarn if "refresh_every" in str(warning.message)]


def test_deeper_prefetching_draws_a_warning():
    sampler = build()
    with pytest.warns(UserWarning, match="more than refresh_every=8 ahead"):
        train(sampler, DataLoader(range(960), batch_sampler=sampler, num_workers=1, prefetch_factor=9))


@pytest.mark.slow
def test_it_resumes_at_every_position_while_observing_and_prefetching():
    whole = build(num_batches=27)
    expected = train(whole, whole) + train(whole, whole, 27)
    for stop in range(28):
        sampler, resumed = build(num_batches=27), build(num_batches=27)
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
def test_real_ranks_find_their_slice_and_pool_what_they_observe(tmp_path):
    (tmp_path / "ranks.py").write_text(
        f"""
import json, os, sys
import torch.distributed as dist
sys.path.insert(0, {str(REPOSITORY)!r})
from tests.samplers.test_hard import build, train

sampler = build()  # Before the process group, as often happens.
dist.init_process_group("gloo")
with open(f"rank{{dist.get_rank()}}.json", "w") as file:
    json.dump(train(sampler, sampler), file)
dist.barrier()
os._exit(0)  # In torch 2.6, tearing Gloo down straight after a gather can deadlock.
"""
    )
    torchrun("ranks.py", tmp_path)
    left, right = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    alone = build()
    assert [a + b for a, b in zip(left, right, strict=True)] == train(alone, alone)


def test_embeddings_that_overflowed_are_passed_over():
    sampler, clean = build(), build()
    sampler.observe([0, 1, 2], [[1, 2], [np.inf, 0], [np.nan, 1]])
    clean.observe([0], [[1, 2]])
    assert sampler.state_dict() == clean.state_dict()


@pytest.mark.parametrize(
    ("options", "indices", "embeddings", "message"),
    [
        ({}, [0, 960], np.ones((2, 4)), "from 0 to 959"),
        ({}, [0, 1], np.ones((3, 4)), r"shape \(3, 4\) for 2 indices"),
        ({}, [0, 1], np.ones(2), r"shape \(2,\)"),
        ({"rank": 0, "world_size": 2}, list(range(8)), np.ones((8, 4)), "Pass all 16 of the global batch"),
    ],
)
def test_a_faulty_observation_is_named(options, indices, embeddings, message):
    with pytest.raises(ValueError, match=message):
        build(**options).observe(indices, embeddings)
