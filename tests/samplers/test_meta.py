from collections import Counter
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest
from scipy.stats import chisquare, spearmanr

from batchlab.samplers import MetaSampler
from tests.samplers.cases import cases


@cache
def longest_epoch(groups, per_batch):
    """By trying every choice of classes for every batch."""
    options = combinations([place for place, left in enumerate(groups) if left], per_batch)
    after = {tuple(sorted(left - (place in chosen) for place, left in enumerate(groups))) for chosen in options}
    return max((1 + longest_epoch(rest, per_batch) for rest in after), default=0)


def long_tail(classes, items, sigma):
    rng = np.random.default_rng(classes)
    weights = rng.lognormal(0, sigma, classes)
    return rng.permutation(np.repeat(np.arange(classes), 2 + (items * weights / weights.sum()).astype(int)))


def share_of_pairs_met(rows, classes):
    met = np.eye(classes, dtype=bool)
    for row in rows:
        met[np.ix_(row, row)] = True
    return (met.sum() - classes) / (classes * (classes - 1))


def test_the_length_is_the_longest_possible_on_every_small_input():
    for classes in range(1, 6):
        for groups in combinations_with_replacement((1, 2, 3, 5, 9), classes):
            labels = np.repeat(np.arange(classes), [2 * count + count % 2 for count in groups])
            for per_batch in range(1, classes + 1):
                epoch = list(MetaSampler(labels, 2 * per_batch, 2))
                assert len(epoch) == longest_epoch(groups, per_batch)
                assert all(len(set(labels[batch])) == per_batch for batch in epoch)


@pytest.mark.parametrize("name", ["meta", "hard"])
def test_batches_are_groups_of_distinct_classes_with_no_item_twice(name, any_block_size):
    for case in cases(name, 100):
        epoch, per_batch = list(case.build()), case.batch_size // case.group
        items = [item for batch in epoch for item in batch]
        assert len(set(items)) == len(items)
        cap = case.options.get("max_per_class", len(case.labels))
        assert max(Counter(case.classes_of(items)).values()) <= cap
        for batch in epoch:
            assert len(set(case.classes_of(batch))) == per_batch
            assert all(len(set(case.classes_of(group))) == 1 for group in case.groups_of(batch))
        groups = [min(size, cap) // case.group for size in case.sizes.values()]
        possible = [b for b in range(len(case.labels) + 1) if sum(min(g, b) for g in groups) >= b * per_batch]
        assert len(epoch) == max(possible)


@pytest.mark.parametrize(
    ("classes", "items", "sigma", "per_batch"),
    [
        (2000, 100_000, 0.8, 100),
        (500, 20_000, 1.5, 50),
        (48, 3000, 1.0, 40),
        (900, 18_000, 0, 16),
        (3000, 9000, 0.5, 500),
    ],
)
def test_it_mixes_as_well_as_a_shuffle_and_does_not_drift(classes, items, sigma, per_batch):
    labels = long_tail(classes, items, sigma)
    rows = labels[list(MetaSampler(labels, 2 * per_batch, 2))][:, ::2]
    shuffled = np.random.default_rng(0).permutation(rows.ravel()).reshape(rows.shape)
    assert share_of_pairs_met(rows, classes) >= 0.97 * share_of_pairs_met(shuffled, classes)
    if sigma:
        sizes = np.bincount(labels)[rows]
        assert spearmanr(np.arange(len(rows)), sizes.mean(axis=1)).pvalue > 1e-3
        assert spearmanr(np.arange(per_batch), sizes.mean(axis=0)).pvalue > 1e-3


def test_many_classes_are_packed_as_validly_as_few():
    labels = np.repeat(np.arange(70_000), 2 + np.arange(70_000) % 5)
    rows = np.sort(labels[list(MetaSampler(labels, 20_000, 1))], axis=1)
    assert (rows[:, 1:] != rows[:, :-1]).all()


def test_what_an_epoch_leaves_out_gets_its_turn_in_others():
    # The cap, an odd item in each class, and two groups too many for whole batches.
    labels = np.repeat(np.arange(5), [30, 5, 5, 5, 5])
    sampler = MetaSampler(labels, 8, 2, max_per_class=4)
    uses = np.bincount([item for _ in range(400) for batch in sampler for item in batch], minlength=len(labels))
    assert chisquare(uses, 400 * 16 / 5 / np.bincount(labels)[labels]).pvalue > 1e-3
