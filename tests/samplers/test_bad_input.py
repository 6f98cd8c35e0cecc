import numpy as np
import pytest

from batchlab.samplers import (
    BalancedSampler,
    HardClassSampler,
    HierarchicalSampler,
    ImbalancedSampler,
    MetaSampler,
    MPerClassSampler,
    PerfectSampler,
    RandomSampler,
    SequentialSampler,
)

TWO = [0, 1] * 300
NESTED = [(label, label) for label in TWO]
FLAT_SAMPLERS = [
    SequentialSampler,
    RandomSampler,
    BalancedSampler,
    ImbalancedSampler,
    PerfectSampler,
    MPerClassSampler,
    MetaSampler,
    HardClassSampler,
]


@pytest.mark.parametrize("kind", FLAT_SAMPLERS)
@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([], {}, "labels is empty"),
        (None, {}, "is a NoneType"),
        ([0, 1, float("nan")], {}, "1 of the 3 labels.*item 2 is NaN"),
        ([0.0, 0.5], {}, "item 1 is 0.5"),
        ([0.0, float("inf")], {}, "item 1 is inf"),
        (["a", float("nan")], {}, "item 1 is nan"),
        (["a", None], {}, "item 1 is None"),
        (["7", 7], {}, "all numbers or all strings"),
        (np.eye(3), {}, r"shape \(3, 3\)"),
        ([[0, 1], [2]], {}, "unequal length"),
        (TWO, {"batch_size": 0}, "batch_size=0.*at least 1"),
        (TWO, {"batch_size": 4.0}, "batch_size=4.0.*whole number"),
        (TWO, {"seed": -1}, "seed=-1.*seed=0"),
        (TWO, {"num_batches": 0}, "num_batches=0"),
        (TWO, {"rank": 2, "world_size": 2}, "rank=2 is not below world_size=2"),
        (TWO, {"world_size": 2}, "needs a rank"),
    ],
)
def test_every_sampler_names_bad_labels_and_settings(kind, labels, options, message):
    with pytest.raises(ValueError, match=message):
        kind(labels, **{"batch_size": 4, **options})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MetaSampler(TWO, 200, 2), "needs 100 distinct classes, but only 2.*batch_size=4 "),
        (lambda: MPerClassSampler(TWO, 200, 2), "needs 100 distinct classes, but only 2.*batch_size=4 "),
        (lambda: PerfectSampler(TWO, 200, 100), "needs 100 distinct classes, but only 2.*batch_size=4 "),
        (lambda: MetaSampler(TWO, 7, 3), "not a multiple of 3.*batch_size=6"),
        (lambda: PerfectSampler(TWO, 7), "not a multiple of 2.*batch_size=6"),
        (lambda: HierarchicalSampler(NESTED, 12, 4), "not a multiple of 8.*batch_size=8"),
        (lambda: MetaSampler(TWO, 4, 2, max_per_class=1), "max_per_class=1.*max_per_class=2"),
        (lambda: MetaSampler(range(9), 4, 2), "9 of 9 classes.*small_classes=repeat"),
        (lambda: MetaSampler(TWO, 4, 2, small_classes="keep"), "drop, repeat, error"),
        (lambda: RandomSampler(TWO, 601), "600 items.*batch_size=600.*drop_last=False"),
        (lambda: BalancedSampler([0, 1], 8), "2 items.*batch_size=2"),
        (lambda: RandomSampler(TWO, 1, indices=[600]), "holds 600, but there are 600 items"),
        (lambda: RandomSampler(TWO, 1, indices=[True, False]), "bool"),
        (lambda: RandomSampler(TWO, 1, indices=[]), "from 0 to 599"),
        (lambda: ImbalancedSampler([0, 1], 2, weights=[1, -2]), "item 1 has -2"),
        (lambda: ImbalancedSampler([0, 1], 2, weights=[1, np.nan]), "item 1 has nan"),
        (lambda: ImbalancedSampler([0, 1], 2, weights=[0, 0]), "All 2 weights are 0"),
        (lambda: ImbalancedSampler(TWO, 2, weights=[1, 2]), "600 items"),
        (lambda: ImbalancedSampler([0, 1], 2, weights=[1, 2], power=2), "replaces power"),
        (lambda: ImbalancedSampler(TWO, 2, oversample_mul=0), "oversample_mul=1"),
        (lambda: PerfectSampler(TWO, 2, classes=[0, 5]), "classes names 5"),
        (lambda: HierarchicalSampler(TWO, 8, 2), "no superclasses.*column_stack"),
        (lambda: HierarchicalSampler([], 8, 2), "shape"),
        (lambda: HierarchicalSampler([(0, np.nan), (1, 1)], 8, 2), "superclasses.*NaN"),
        (lambda: HierarchicalSampler(NESTED, 6, 2, super_classes_per_batch=3), "super_classes_per_batch=2"),
        (lambda: HierarchicalSampler(NESTED, 8, 2, inner_label=1), "inner_label=0 and outer_label=1"),
        (lambda: HierarchicalSampler(NESTED, 600, "all", rank=0, world_size=2), "samples_per_class=4"),
        (lambda: RandomSampler(TWO, 8, drop_last=False, rank=0, world_size=2), "drop_last=True"),
        (lambda: BalancedSampler(TWO, 8, drop_last=False, rank=0, world_size=2), "drop_last=True"),
        (lambda: MetaSampler(range(9), 6, 1, rank=0, world_size=4), "4 ranks.*batch_size=4"),
    ],
)
def test_impossible_settings_get_the_numbers_and_a_way_out(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "default"),
    [
        (lambda labels, **policy: MetaSampler(labels, 4, 2, **policy), "drop"),
        (lambda labels, **policy: PerfectSampler(labels, 4, 2, **policy), "drop"),
        (lambda labels, **policy: MPerClassSampler(labels, 4, 2, **policy), "repeat"),
        (lambda labels, **policy: HierarchicalSampler([(c, c in "ac") for c in labels], 4, 2, **policy), "repeat"),
    ],
)
def test_small_classes_are_dropped_repeated_or_refused(build, default):
    labels = list("aaaabbbbcd")
    for policy in ("drop", "repeat"):
        with pytest.warns(UserWarning, match=r"2 of 4 classes have fewer than the 2 items of a group.*\n  c, d"):
            sampler = build(labels, **{} if policy == default else {"small_classes": policy})
        counts = {batch.count(8) for _ in range(20) for batch in sampler}
        assert counts == ({0} if policy == "drop" else {0, 2})
    with pytest.raises(ValueError, match=r"2 of 4 classes.*small_classes=drop"):
        build(labels, small_classes="error")


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="It came with NumPy 2")
def test_numpys_strings_of_variable_width_are_labels():
    names = np.array([[f"class {label % 8}", f"family {label % 2}"] for label in range(32)])
    wide = names.astype(np.dtypes.StringDType())
    assert list(MetaSampler(wide[:, 0], 8)) == list(MetaSampler(names[:, 0], 8))
    assert list(HierarchicalSampler(wide, 8, 2)) == list(HierarchicalSampler(names, 8, 2))
