"""Whom `graph`, `priority` and clustered `hierarchical` draw, given what they have observed."""

from collections import Counter

import numpy as np
import pytest
import torch

from batchlab.losses import SupConLoss
from batchlab.samplers import HierarchicalSampler
from tests.samplers.cases import cases
from tests.samplers.observing import LABELS, build

ITEMS = np.arange(len(LABELS))


def classes_of(sampler):
    return [LABELS[batch][::2].tolist() for batch in sampler]


def shares(sampler):
    return np.bincount(np.ravel(classes_of(sampler)), minlength=60) / (len(sampler) * sampler.batch_size / 2)


@pytest.mark.parametrize("name", ["graph", "priority"])
def test_batches_are_groups_of_distinct_classes(name):
    for case in cases(name):
        for batch in case.build():
            groups = case.groups_of(batch)
            classes = [{case.labels[item] for item in group} for group in groups]
            assert len(set().union(*classes)) == sum(map(len, classes)) == case.batch_size // case.group
            for group, (label,) in zip(groups, classes, strict=True):
                assert len(set(group)) == min(case.group, case.sizes[label])


def test_graph_gives_each_class_a_batch_with_its_nearest(monkeypatch):
    monkeypatch.setattr("batchlab.samplers.neighbours.CLASSES_AT_A_TIME", 7)
    places = np.random.default_rng(0).normal(size=(60, 5))
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    sampler = build("graph")
    sampler.observe(ITEMS, places[LABELS])
    batches = classes_of(sampler)
    assert sorted(batch[0] for batch in batches) == list(range(60))
    for batch in batches:
        cosines = places @ places[batch[0]]
        assert cosines[batch] == pytest.approx(np.sort(cosines)[:-9:-1], abs=3e-3)  # Centroids are rounded.


def test_graph_brings_the_classes_that_it_has_not_seen_together():
    sampler, seen = build("graph"), ITEMS[LABELS < 30]
    sampler.observe(seen, np.random.default_rng(0).normal(size=(len(seen), 5)))
    batches = np.array(classes_of(sampler))
    assert ((batches < 30) == (batches[:, :1] < 30)).all()
    assert len(np.unique(batches[batches[:, 0] >= 30][:, 1:])) > 25


@pytest.mark.parametrize(("power", "floor"), [(1, 0.2), (2, 0.5), (0.5, 0.01)])
def test_priority_draws_by_the_loss_above_a_floor(power, floor):
    losses = np.repeat([0.0, 1, 3], 20)
    sampler = build("priority", batch_size=2, power=power, floor=floor, num_batches=3000, refresh_every=500)
    sampler.observe(ITEMS, losses=losses[LABELS])
    expected = floor / 60 + (1 - floor) * losses**power / (losses**power).sum()
    assert shares(sampler).reshape(3, 20).sum(axis=1) == pytest.approx(expected.reshape(3, 20).sum(axis=1), abs=0.025)


def test_priority_follows_the_recent_loss_and_takes_an_unseen_class_for_the_worst():
    sampler, seen = build("priority", num_batches=300, floor=0.01), ITEMS[LABELS < 40]
    for loss_of in (np.repeat([4, 0], 20), *[np.repeat([0, 1], 20)] * 8):
        sampler.observe(seen, losses=loss_of[LABELS[seen]])
    assert shares(sampler).reshape(3, 20).sum(axis=1) == pytest.approx([0, 0.5, 0.5], abs=0.04)


def test_from_embeddings_priority_goes_by_supcon_less_its_least_value():
    embeddings = np.random.default_rng(0).normal(size=(len(ITEMS), 4))
    losses = SupConLoss(0.1).per_item(torch.from_numpy(embeddings), torch.from_numpy(LABELS))[0] - np.log(15)
    measuring, told = build("priority"), build("priority")
    measuring.observe(ITEMS, embeddings)
    told.observe(ITEMS, losses=losses)
    assert list(measuring) == list(told) != list(build("priority"))


@pytest.mark.parametrize(
    ("options", "seen", "message"),
    [
        ({}, {}, "embeddings, or else losses="),
        ({}, {"losses": 1.5}, "reduction=none"),
        ({}, {"losses": [1, -1]}, "0 or more"),
        ({"samples_per_class": 1}, {"embeddings": np.eye(2)}, "groups of 2 or more"),
    ],
)
def test_priority_names_what_it_cannot_go_by(options, seen, message):
    with pytest.raises(ValueError, match=message):
        build("priority", **options).observe([0, 1], **seen)


def test_clusters_are_the_superclasses_that_the_embeddings_have():
    rng = np.random.default_rng(0)
    sampler = build("clustered", clusters=4)
    for _ in range(2):  # They follow the model.
        parents = rng.permutation(np.arange(60) % 4)
        angles = np.pi / 3 * parents[LABELS] + rng.normal(0, 0.05, len(LABELS))
        for _ in range(6):
            sampler.observe(ITEMS, np.column_stack([np.cos(angles), np.sin(angles)]))
        batches = classes_of(sampler)
        assert len(batches) == 6 * 4
        for batch in batches:
            assert sorted(Counter(parents[batch]).values()) == [4, 4]
            assert len(set(batch)) == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels_2d": LABELS}, "clusters='auto'"),
        ({"clusters": 61}, "more than the 60 classes"),
        ({"clusters": 1}, "clusters"),
        ({"cluster_every": 5}, "Add clusters=auto"),
        ({"clusters": 4, "samples_per_class": "all"}, "samples_per_class=4"),
    ],
)
def test_clusters_that_cannot_be_found_are_refused(options, message):
    usual = {"labels_2d": np.column_stack([LABELS, LABELS % 4]), "batch_size": 16, "samples_per_class": 2}
    with pytest.raises(ValueError, match=message):
        HierarchicalSampler(**usual | options)
