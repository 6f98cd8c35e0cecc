"""Groups across recordings, against the best that brute force finds."""

from collections import Counter, defaultdict
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest

from batchlab.samplers import MetaSampler, MPerClassSampler, PerfectSampler, diagnose
from tests.samplers.cases import GROUPED, cases

NO_ITEM_TWICE = ("meta", "hard", "perfect")


def within(recordings):
    return sum(a == b for a, b in combinations(recordings, 2))


@cache
def fewest_within(sizes, group, groups):
    """The fewest pairs from one recording in so many groups that share no item, from recordings of these sizes."""
    if groups == 0:
        return 0
    items = [recording for recording, size in enumerate(sizes) for _ in range(min(size, group))]
    return min(
        within(taken)
        + fewest_within(tuple(sorted(size - taken.count(r) for r, size in enumerate(sizes))), group, groups - 1)
        for taken in set(combinations(items, group))
    )


def groups_by_class(case, epoch):
    groups = defaultdict(list)
    for batch in epoch:
        for label in {case.labels[item] for item in batch} if case.name == "perfect" else ():
            groups[label].append([item for item in batch if case.labels[item] == label])
        for group in () if case.name == "perfect" else case.groups_of(batch):
            groups[case.labels[group[0]]].append(group)
    return groups


@pytest.mark.parametrize("name", GROUPED)
def test_groups_cross_recordings_as_much_as_the_data_allows(name, any_block_size):
    rng, gained = np.random.default_rng(0), 0
    for case in cases(name, 20):
        recordings = rng.choice(4, len(case.labels), p=[0.55, 0.25, 0.15, 0.05])
        epoch, plain = list(case.build(recordings=recordings.astype(str))), list(case.build())
        assert list(map(len, epoch)) == list(map(len, plain))
        for label, groups in groups_by_class(case, epoch).items():
            own = recordings[[item for item, other in enumerate(case.labels) if other == label]]
            sizes, found = tuple(sorted(Counter(own).values())), [within(recordings[list(group)]) for group in groups]
            assert all(case.labels[item] == label for group in groups for item in group)
            assert all(len(set(group)) == min(case.group, len(own)) for group in groups)
            if len(own) < case.group:
                continue
            if name not in NO_ITEM_TWICE:
                assert set(found) == {fewest_within(sizes, case.group, 1)}
                continue
            assert len({item for group in groups for item in group}) == len(groups) * case.group
            # `perfect` plans for an equal number of turns, of which its last batch may cut one.
            if len(own) <= 24 and (name != "perfect" or len(groups) == case.build()._turns):
                assert sum(found) == fewest_within(sizes, case.group, len(groups))
        gained += sum(within(recordings[list(g)]) for groups in groups_by_class(case, plain).values() for g in groups)
        gained -= sum(within(recordings[list(g)]) for groups in groups_by_class(case, epoch).values() for g in groups)
    assert gained > 0


@pytest.mark.parametrize("kind", [MPerClassSampler, MetaSampler])
def test_each_item_of_the_largest_recording_meets_each_of_the_others(kind):
    labels, recordings = np.arange(24) // 12, np.tile([0] * 7 + [1] * 3 + [2] * 2, 2)
    pairs = np.sort(np.reshape(list(kind(labels, 4, 2, recordings=recordings, num_batches=600)), (-1, 2)))
    assert set(product(range(7), range(7, 12))) <= set(map(tuple, pairs.tolist()))


def test_diagnose_counts_the_positive_pairs_that_cross():
    rng = np.random.default_rng(0)
    labels, recordings = np.arange(600) % 20, rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    found = []
    for options in ({}, {"recordings": recordings}):
        sampler = MPerClassSampler(labels, 16, 2, **options)
        found.append(diagnose(sampler, recordings=None if options else recordings)["across_recordings"])
        left, right = np.reshape(list(sampler), (-1, 2)).T
        assert found[-1] == pytest.approx(np.mean(recordings[left] != recordings[right]))
    assert found == [pytest.approx(0.55, abs=0.06), 1]


def test_recordings_that_cannot_be_followed_are_refused():
    with pytest.raises(ValueError, match="3 recordings for 8 labels"):
        MetaSampler(np.arange(8) % 2, 4, recordings=[0, 1, 2])
    with pytest.raises(ValueError, match="shuffle=True"):
        PerfectSampler(np.arange(8) % 2, 4, shuffle=False, recordings=np.arange(8))
