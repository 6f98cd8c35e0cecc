import numpy as np
import pytest
import torch

from batchlab.samplers import HardClassSampler, MetaSampler
from tests.samplers.cases import cases
from tests.samplers.observing import LABELS, train, twin_share, twins


def build(**options):
    return HardClassSampler(LABELS, **{"batch_size": 16, "refresh_every": 8, **options})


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
