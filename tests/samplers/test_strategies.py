"""What an epoch of each sampler is."""

import math
from collections import Counter, defaultdict
from itertools import combinations, islice, permutations

import numpy as np
import pytest
from scipy.stats import chisquare

from batchlab.samplers import (
    BalancedSampler,
    HierarchicalSampler,
    ImbalancedSampler,
    MPerClassSampler,
    PerfectSampler,
    RandomSampler,
    SequentialSampler,
)
from batchlab.samplers import combinations as lazy
from batchlab.samplers.arrays import shuffle_runs
from tests.samplers.cases import cases

pytestmark = pytest.mark.usefixtures("any_block_size")


def flat(batches):
    return [item for batch in batches for item in batch]


def spread(counts, keys):
    return max(counts[key] for key in keys) - min(counts[key] for key in keys)


def assert_items_cycle(case, epoch):
    uses, members = Counter(flat(epoch)), defaultdict(list)
    for item, label in enumerate(case.labels):
        members[label].append(item)
    assert all(spread(uses, items) <= 1 for items in members.values())


def assert_equal_turns(case, epoch, classes):
    turns = Counter()
    for batch in epoch:
        turns.update(set(case.classes_of(batch)))
        assert spread(turns, classes) <= 1
    assert set(turns) <= set(classes)


@pytest.mark.parametrize("name", ["sequential", "random"])
def test_plain_samplers_give_every_item_once(name):
    for case in cases(name):
        items, everything = flat(case.build(drop_last=False)), list(range(len(case.labels)))
        assert (items if name == "sequential" else sorted(items)) == everything
        assert flat(case.build()) == items[: len(items) // case.batch_size * case.batch_size]
        assert len(case.build(drop_last=False)) == math.ceil(len(items) / case.batch_size)


def test_plain_samplers_keep_to_their_indices():
    assert list(SequentialSampler([0] * 9, 2, indices=[7, 1, 4], drop_last=False)) == [[7, 1], [4]]
    assert sorted(flat(RandomSampler([0] * 9, 2, indices=range(3, 9)))) == [3, 4, 5, 6, 7, 8]


def test_balanced_oversamples_every_class_to_the_largest():
    for case in cases("balanced"):
        for batch_size in (case.batch_size, 3 * len(case.sizes) - 1, len(case.sizes) + 1):
            sampler = case.build(batch_size=batch_size, drop_last=False)
            epoch = list(sampler)
            assert len(epoch) == len(sampler)
            assert Counter(case.classes_of(flat(epoch))) == dict.fromkeys(case.sizes, max(case.sizes.values()))
            assert all(spread(Counter(case.classes_of(batch)), case.sizes) <= 1 for batch in epoch)
            assert_items_cycle(case, epoch)
        assert len(case.build()) == len(case.sizes) * max(case.sizes.values()) // case.batch_size


@pytest.mark.parametrize(
    "build",
    [
        lambda labels: BalancedSampler(labels, 5),
        lambda labels: MPerClassSampler(labels, 10, 2),
        lambda labels: PerfectSampler(labels, 10, 5),
    ],
)
def test_the_rotation_is_reshuffled_so_that_all_classes_meet_alike(build):
    labels = np.arange(12 * 500) % 12
    met = Counter(pair for batch in build(labels) for pair in combinations(sorted(set(labels[batch])), 2))
    assert len(met) == 66
    assert chisquare(list(met.values())).pvalue > 1e-3


def test_imbalanced_has_the_stated_number_of_draws():
    for case in cases("imbalanced"):
        draws = int(min(case.sizes.values()) * len(case.sizes) * case.options["oversample_mul"])
        assert len(case.build()) == max(1, math.ceil(draws / case.batch_size))


@pytest.mark.parametrize("power", [0, 0.5, 1, 2])
def test_imbalanced_draws_items_by_the_size_of_their_class(power):
    labels = np.random.default_rng(0).permutation(np.repeat([5, 2, 9], [20, 6, 2]))
    weights = np.bincount(labels)[labels] ** -float(power)
    epoch = np.array(list(ImbalancedSampler(labels, 50, power=power, num_batches=600)))
    for draws in (epoch.ravel(), epoch[:, :10].ravel()):
        assert chisquare(np.bincount(draws), weights / weights.sum() * len(draws)).pvalue > 1e-3


def test_imbalanced_follows_the_weights_it_is_given():
    weights = np.array([0, 1, 2, 0, 5, 0.0])
    counts = np.bincount(flat(ImbalancedSampler([0] * 6, 40, weights=weights, num_batches=400)), minlength=6)
    assert not counts[weights == 0].any()
    assert chisquare(counts[weights > 0], [2000, 4000, 10000]).pvalue > 1e-3
    assert weights.tolist() == [0, 1, 2, 0, 5, 0]


@pytest.mark.parametrize("shuffle", [True, False])
def test_perfect_interleaves_equal_classes_until_the_smallest_runs_out(shuffle):
    for case in cases("perfect"):
        per_batch, epoch = case.options["classes_per_batch"], list(case.build(shuffle=shuffle))
        kept = {label: size for label, size in case.sizes.items() if size >= case.group}
        assert len(epoch) == min(kept.values()) // case.group * len(kept) // per_batch
        assert len(set(flat(epoch))) == len(flat(epoch))
        assert_equal_turns(case, epoch, kept)
        for classes in map(case.classes_of, epoch):
            assert len(set(classes)) == per_batch
            assert classes == classes[:per_batch] * case.group


def test_perfect_without_shuffling_keeps_the_order_of_the_data():
    sampler = PerfectSampler(list("bbabaabaab"), 4, shuffle=False, drop_last=False)
    assert list(sampler) == list(sampler) == [[0, 2, 1, 4], [3, 5, 6, 7], [9, 8]]


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_perfect_trims_a_kept_last_batch(ranks):
    for case in cases("perfect", 40, ranks):
        per_batch = case.options["classes_per_batch"]
        samplers = [case.build(drop_last=False, rank=rank, world_size=ranks) for rank in range(ranks)]
        epoch = [flat(parts) for parts in zip(*samplers, strict=True)]
        spare = min(size for size in case.sizes.values() if size >= case.group) % case.group // ranks * ranks
        assert len(epoch) == len(samplers[0]) == len(case.build()) + (spare > 0)
        assert len(set(flat(epoch))) == len(flat(epoch))
        assert list(Counter(case.classes_of(epoch[-1])).values()) == [spare or case.group] * per_batch


def test_perfect_keeps_to_its_classes_and_warns_when_it_uses_little():
    labels = ["de"] * 4 + ["en"] * 96 + ["fr"] * 4
    assert {labels[item] for item in flat(PerfectSampler(labels, 4, classes=["fr", "de"]))} == {"de", "fr"}
    with pytest.warns(UserWarning, match=r"smallest class \(4 items\).*11\.5%"):
        PerfectSampler(labels, 6)


def test_m_per_class_gives_equal_turns_and_cycles_through_each_class():
    for case in cases("m_per_class"):
        epoch = list(case.build())
        assert len(epoch) == max(1, len(case.labels) // case.batch_size)
        assert_equal_turns(case, epoch, case.sizes)
        assert_items_cycle(case, epoch)
        for batch in epoch:
            assert len(set(case.classes_of(batch))) == case.batch_size // case.group
            for group in case.groups_of(batch):
                (label,) = set(case.classes_of(group))
                assert len(set(group)) == min(case.group, case.sizes[label])


def test_a_class_that_comes_round_often_forms_new_groups_evenly():
    labels = [0] * 6 + [1] * 3000
    pairs = Counter(tuple(sorted(item for item in batch if item < 6)) for batch in MPerClassSampler(labels, 4, 2))
    assert len(pairs) == 15
    assert chisquare(list(pairs.values())).pvalue > 1e-3


def test_hierarchical_serves_every_combination_with_equal_shares():
    for case in cases("hierarchical", 60):
        together, repeats = case.options["super_classes_per_batch"], case.options["batches_per_super_tuple"]
        family_sizes = Counter(dict(zip(case.labels, case.parents, strict=True)).values())
        served = Counter()
        for batch in case.build():
            groups = case.groups_of(batch)
            families = [case.parents[group[0]] for group in groups]
            assert families == families[:together] * (len(groups) // together)
            assert all(len(set(case.classes_of(group))) == 1 for group in groups)
            served[frozenset(families)] += 1
            for family in set(families):
                classes = {case.labels[item] for item in batch if case.parents[item] == family}
                assert len(classes) == min(len(groups) // together, family_sizes[family])
            for label, count in Counter(case.classes_of(batch)).items():
                assert len({item for item in batch if case.labels[item] == label}) == min(count, case.sizes[label])
        assert served == {frozenset(chosen): repeats for chosen in combinations(family_sizes, together)}


@pytest.mark.parametrize("listed", [0, 1 << 16], ids=["scrambled", "listed"])
@pytest.mark.parametrize(("n", "k", "repeats"), [(1, 1, 1), (9, 1, 3), (12, 3, 2), (30, 28, 1), (7, 7, 5), (70, 69, 2)])
def test_lazy_combinations_are_complete(n, k, repeats, listed, monkeypatch):
    monkeypatch.setattr(lazy, "LISTED_UP_TO", listed)
    rows = np.concatenate(list(lazy.shuffle_combinations(n, k, repeats, 50, np.random.default_rng(0))))
    assert Counter(tuple(sorted(row)) for row in rows.tolist()) == dict.fromkeys(combinations(range(n), k), repeats)


def test_hierarchical_starts_a_vast_epoch_at_once_and_evenly():
    labels = np.column_stack([np.arange(4000) // 2, np.arange(4000) // 4])
    sampler = HierarchicalSampler(labels, 6, 2, super_classes_per_batch=3)
    assert len(sampler) == 4 * math.comb(1000, 3)
    families = labels[list(islice(sampler, 600)), 1][:, ::2]
    assert chisquare(np.bincount(families.ravel() // 50)).pvalue > 1e-3

    with pytest.raises(ValueError, match="num_batches="):
        HierarchicalSampler(labels, 40, 2, super_classes_per_batch=20)
    epoch = list(HierarchicalSampler(labels, 40, 2, super_classes_per_batch=20, num_batches=3))
    assert [len(set(labels[batch, 1])) for batch in epoch] == [20] * 3


def test_hierarchical_takes_whole_classes_while_they_fit():
    for case in cases("hierarchical"):
        together, share = case.options["super_classes_per_batch"], max(case.sizes.values()) + 3
        sampler = case.build(samples_per_class="all", batch_size=together * share)
        epoch = list(sampler)
        assert len(epoch) == len(sampler)
        for batch in epoch:
            assert len(set(batch)) == len(batch)
            assert all(count == case.sizes[label] for label, count in Counter(case.classes_of(batch)).items())
            shares = Counter(case.parents[item] for item in batch)
            assert len(shares) == together
            assert max(shares.values()) <= share
            left_out = {pair for pair in zip(case.labels, case.parents, strict=True) if pair[1] in shares}
            left_out -= {(case.labels[item], case.parents[item]) for item in batch}
            assert all(shares[family] + case.sizes[label] > share for label, family in left_out)


def test_hierarchical_cuts_a_class_that_can_never_fit_and_says_so():
    with pytest.warns(UserWarning, match="2 classes are larger.*batch_size=18"):
        sampler = HierarchicalSampler([(0, 0)] * 9 + [(1, 1)] * 9, 8, "all")
    assert [len(set(batch)) for batch in sampler] == [8] * 4


def test_hierarchical_reads_the_columns_it_is_told_and_keeps_namesakes_apart():
    rows = [(family, "unused", kind) for family in ("greek", "latin") for kind in (1, 2) for _ in range(3)]
    for batch in HierarchicalSampler(rows, 12, 3, inner_label=2, outer_label=0):
        assert sorted(batch) == list(range(12))
        assert all(len({rows[item] for item in batch[start : start + 3]}) == 1 for start in (0, 3, 6, 9))


def test_runs_are_shuffled_uniformly_and_apart():
    orders = shuffle_runs(np.tile([3, 1], 2048), np.random.default_rng(0)).reshape(-1, 4)
    counts = Counter(map(tuple, (orders - 4 * np.arange(2048)[:, None]).tolist()))
    assert set(counts) == {(*order, 3) for order in permutations(range(3))}
    assert chisquare(list(counts.values())).pvalue > 1e-3
