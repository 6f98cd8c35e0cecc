import json
import math
from collections import Counter
from itertools import combinations, islice

import numpy as np
import pytest
from scipy.stats import entropy

from batchlab.samplers import ImbalancedSampler, MetaSampler, RandomSampler, diagnose, diagnostics
from tests.samplers.cases import CLASSES, cases


def test_a_case_by_hand():
    assert diagnose([[0, 1, 2], [0, 3]], labels=list("aabbcd"), steps=3) == pytest.approx(
        {
            "steps": 3,
            "epoch_batches": 2,
            "items_seen": 4 / 6,
            "classes_seen": 2 / 4,
            "repeats": 1 / 8,
            "most_uses": 3,
            "class_balance": (8 / 5) ** (5 / 8) * (8 / 3) ** (3 / 8) / 4,
            "anchors_with_positive": 4 / 8,
            "self_pairs": 0,
            "class_pairs_met": 1 / 6,
            "class_pairs_estimated": False,
            "classes_dropped": None,
        }
    )


@pytest.mark.parametrize("name", CLASSES)
def test_the_figures_agree_with_counting_the_batches(name, any_block_size):
    for case in cases(name, 15):
        sampler, classes = case.build(), len(case.sizes)
        epochs = [list(sampler), list(sampler)[: len(sampler) // 2]]
        batches = [case.classes_of(batch) for epoch in epochs for batch in epoch]
        items = [[item for batch in epoch for item in batch] for epoch in epochs]
        draws = Counter(label for batch in batches for label in batch)
        met = {pair for batch in batches for pair in combinations(sorted(set(batch)), 2)}
        positives = [
            (
                item,
                [other for other in [*batch[:place], *batch[place + 1 :]] if case.labels[other] == case.labels[item]],
            )
            for batch in epochs[0] + epochs[1]
            for place, item in enumerate(batch)
        ]
        expected = {
            "items_seen": len({*items[0], *items[1]}) / len(case.labels),
            "classes_seen": len(draws) / classes,
            "repeats": sum(len(epoch) - len(set(epoch)) for epoch in items) / draws.total(),
            "class_balance": math.exp(entropy(list(draws.values()))) / classes,
            "anchors_with_positive": np.mean([any(other != item for other in others) for item, others in positives]),
            "self_pairs": np.mean(same) if (same := [a == b for a, others in positives for b in others]) else None,
            "class_pairs_met": len(met) / math.comb(classes, 2) if classes > 1 else None,
        }
        found = json.loads(json.dumps(diagnose(case.build(), steps=len(batches))))
        assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_it_leaves_the_sampler_as_it_was_and_judges_the_global_batch():
    labels = np.arange(200) % 10
    sampler = MetaSampler(labels, 8, rank=1, world_size=2)
    list(islice(sampler, 3))
    state = sampler.state_dict()
    assert diagnose(sampler) == diagnose(MetaSampler(labels, 8))
    assert sampler.state_dict() == state


def test_classes_that_can_never_be_drawn_are_counted():
    labels = list("aabbcd")
    assert diagnose(MetaSampler(labels, 4))["classes_dropped"] == 2
    assert diagnose(MetaSampler(labels, 4, small_classes="repeat"))["classes_dropped"] == 0
    assert diagnose(RandomSampler(labels, 2, indices=[0, 1]))["classes_dropped"] == 3
    assert diagnose(ImbalancedSampler(labels, 2, weights=[1, 0, 0, 0, 1, 1]))["classes_dropped"] == 1


def test_the_estimate_of_pairs_met_is_close_on_a_long_tail(monkeypatch):
    rng = np.random.default_rng(0)
    sampler = MetaSampler(np.repeat(np.arange(3000), 2 + rng.lognormal(2, 1.2, 3000).astype(int)), 200)
    exact = diagnose(sampler)
    monkeypatch.setattr(diagnostics, "TRACKED_CLASSES", 400)
    estimate = diagnose(sampler)
    assert (exact["class_pairs_estimated"], estimate["class_pairs_estimated"]) == (False, True)
    assert estimate["class_pairs_met"] == pytest.approx(exact["class_pairs_met"], rel=0.03)
