"""Groups of distinct items, of any classes."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from batchlab.samplers import DistinctSampler, diagnose
from batchlab.samplers.distinct import capped_shares
from tests.samplers.cases import cases

pytestmark = pytest.mark.filterwarnings("ignore::batchlab.errors.Note")


def labels_of(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def test_no_batch_has_an_item_twice_or_a_class_of_one_item():
    for case in cases("distinct"):
        for batch in case.build(num_batches=30):
            assert len(set(batch)) == len(batch)
            assert case.group == 1 or all(case.sizes[label] > 1 for label in case.classes_of(batch))


def test_a_small_class_gives_what_it_has_and_more_classes_fill_the_batch():
    labels = labels_of(*[2, 3, 4] * 50)
    for batch in list(DistinctSampler(labels, 32, samples_per_class=4))[:10]:
        whole = Counter(labels[batch].tolist())
        del whole[labels[batch[-1]]]  # The batch may end within a group.
        assert all(count == label % 3 + 2 for label, count in whole.items())


def test_a_batch_may_be_as_large_as_the_data():
    labels = labels_of(2, 3, 50, 1)
    assert [sorted(batch) for batch in DistinctSampler(labels, 55, num_batches=2)] == [list(range(55))] * 2
    with pytest.raises(ValueError, match="Use batch_size=55 or less"):
        DistinctSampler(labels, 56)


def test_a_single_item_is_paired_with_itself_on_request():
    (batch,) = DistinctSampler(labels_of(1, 1, 3), 7, samples_per_class=4, small_classes="repeat")
    assert sorted(batch) == [0, 0, 1, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([1000, 100, 100], [1 / 3] * 3),  # Fewer classes than a batch has groups.
        ([40] * 10 + [20] * 20, [0.05] * 10 + [0.025] * 20),
        ([5000] + [20] * 35, [1 / 8] + [1 / 40] * 35),  # One group of the 8 in a batch.
    ],
)
def test_classes_come_by_their_size_up_to_a_group_a_batch(sizes, expected):
    labels = labels_of(*sizes)
    drawn = np.bincount(labels[list(DistinctSampler(labels, 16, num_batches=3000))].ravel())
    assert drawn / drawn.sum() == pytest.approx(expected, rel=0.06)


def test_capped_shares_are_those_of_repeated_capping():
    for seed in range(50):
        rng = np.random.default_rng(seed)
        weights, slots = 1 + rng.pareto(0.7, rng.integers(1, 30)), rng.uniform(0.5, 20)
        shares, cap = weights / weights.sum(), 1 / min(slots, len(weights))
        for _ in weights:
            full = shares >= cap
            shares = np.where(full, cap, weights * (1 - cap * full.sum()) / max(weights[~full].sum(), 1e-9))
        assert capped_shares(weights, slots) == pytest.approx(shares)


def test_an_epoch_of_equal_classes_has_nearly_every_item_once():
    labels = labels_of(*[6] * 200)
    figures = diagnose(DistinctSampler(labels, 40), labels, 30)
    assert (figures["items_seen"], figures["anchors_with_positive"], figures["self_pairs"]) == (1, 1, 0)


def test_pairs_span_recordings_and_still_use_every_item():
    labels, recordings = labels_of(*[8] * 40), np.tile([0] * 4 + [1] * 4, 40)
    groups = np.reshape(list(DistinctSampler(labels, 8, recordings=recordings)), (-1, 2))
    assert all(labels[a] == labels[b] and recordings[a] != recordings[b] for a, b in groups)
    assert len(set(groups.ravel())) == len(labels)
    plain = np.reshape(list(DistinctSampler(labels, 8)), (-1, 2))
    assert any(recordings[a] == recordings[b] for group in plain for a, b in combinations(group, 2))
