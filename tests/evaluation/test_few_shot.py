from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare, sem

from batchlab.evaluation import few_shot_accuracy
from batchlab.evaluation.few_shot import draw_episodes

RNG = np.random.default_rng(0)
SIZES = np.array([1, 2, 3, 4, 5, 6] * 4)
LABELS = RNG.permutation(np.repeat(np.arange(24), SIZES))
FAMILIES = np.minimum(LABELS // 10, 2)  # 10, 10 and 4 classes.
EMBEDDINGS = RNG.normal(size=(24, 8))[LABELS] + RNG.normal(size=(len(LABELS), 8))


@pytest.mark.parametrize("within", [None, FAMILIES])
@pytest.mark.parametrize("shots", [1, 3])
def test_the_accuracy_and_its_interval_are_those_of_a_loop_over_the_episodes(within, shots):
    unit, shares = EMBEDDINGS / np.linalg.norm(EMBEDDINGS, axis=1, keepdims=True), []
    for episode in draw_episodes(LABELS, within, 5, shots, 300, 7).items:
        assert len(set(episode.ravel())) == 5 * (shots + 1)
        assert [len(set(LABELS[items])) for items in (episode.ravel(), *episode)] == [5, 1, 1, 1, 1, 1]
        assert within is None or len(set(within[episode.ravel()])) == 1
        means = [unit[items[1:]].mean(axis=0) for items in episode]
        answers = [np.argmax([unit[items[0]] @ mean / np.linalg.norm(mean) for mean in means]) for items in episode]
        shares.append(np.mean(np.equal(answers, range(5))))
    accuracy, interval = few_shot_accuracy(EMBEDDINGS, LABELS, 5, shots, within, episodes=300, seed=7)
    assert accuracy == pytest.approx(np.mean(shares))
    assert interval == pytest.approx(np.mean(shares) + 1.96 * sem(shares) * np.array([-1, 1]), abs=1e-5)


@pytest.mark.slow
def test_classes_and_their_items_take_each_part_equally_often():
    items = draw_episodes(LABELS, None, 5, 2, 6000, 0).items
    asked = Counter(LABELS[items[:, :, 0]].ravel())
    assert set(asked) == set(np.flatnonzero(SIZES > 2))
    assert chisquare(list(asked.values())).pvalue > 0.001
    triples = Counter(map(tuple, items[LABELS[items[:, :, 0]] == 3]))
    assert len(triples) == 4 * 3 * 2
    assert chisquare(list(triples.values())).pvalue > 0.001


def test_superclasses_that_can_fill_an_episode_take_turns():
    assert Counter(FAMILIES[draw_episodes(LABELS, FAMILIES, 5, 1, 100, 0).items[:, 0, 0]]) == {0: 50, 1: 50}


def test_a_model_that_tells_nothing_apart_scores_chance():
    assert few_shot_accuracy(np.ones((len(LABELS), 1)), LABELS, ways=4)[0] == 0.25


def test_too_few_classes_are_named():
    with pytest.raises(ValueError, match="21 classes of 2 items or more, and there are fewer"):
        few_shot_accuracy(EMBEDDINGS, LABELS, ways=21)
    with pytest.raises(ValueError, match="no superclass has so many"):
        few_shot_accuracy(EMBEDDINGS, LABELS, ways=10, within=FAMILIES)


def test_a_querys_examples_are_from_other_recordings():
    rng = np.random.default_rng(0)
    labels, recordings = rng.integers(9, size=70), rng.integers(3, size=70)
    items = draw_episodes(labels, None, 3, 2, 500, 0, recordings).items
    assert (labels[items] == labels[items[..., :1]]).all()
    assert (recordings[items[..., 1:]] != recordings[items[..., :1]]).all()
    assert (items[..., 1] != items[..., 2]).all()
