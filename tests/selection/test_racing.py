import math

import numpy as np
import pytest

from batchlab import UserError
from batchlab.selection import race
from tests.support import python

OMNIGLOT = [0.815, 0.811, 0.803, 0.803, 0.802, 0.800, 0.798, 0.784]


class Scores:
    def __init__(self, means, spread, seed=0):
        rng, self.calls = np.random.default_rng(seed), []
        self.table = rng.normal(means, spread, (500, len(means))).T + rng.normal(0, 0.03, 500)

    def __call__(self, candidate, replicate):
        self.calls.append((candidate, replicate))
        return self.table[candidate, replicate]

    def counts(self):
        return np.bincount([candidate for candidate, _ in self.calls]).tolist()


@pytest.mark.parametrize(("candidates", "races"), [(2, 200), (8, 100)])
def test_a_candidate_that_is_worse_by_more_than_the_margin_is_seldom_picked(candidates, races):
    found = [race(Scores([0] * (candidates - 1) + [0.0101], 0.01, seed), candidates, 0.01) for seed in range(races)]
    assert all(result.decided and result.shortfall <= 0.01 for result in found)
    assert np.mean([result.pick != candidates - 1 for result in found]) <= 0.05


def test_the_omniglot_table_takes_few_runs():
    found = [race(Scores(OMNIGLOT, 0.005, seed), 8, 0.01) for seed in range(100)]
    assert np.quantile([result.runs for result in found], 0.9) <= 35
    assert {result.pick for result in found} <= {0, 1}


def test_only_close_candidates_get_more_replicates_and_none_is_scored_twice():
    scores = Scores([0.5, 0.8, 0.8, 0.3], 0.01)
    result = race(scores, 4, 0.005)
    counts = scores.counts()
    assert counts[0] == counts[3] == 2 < counts[1] == counts[2]
    assert sorted(scores.calls, key=lambda call: call[0]) == [(r, n) for r in range(4) for n in range(counts[r])]
    assert (result.runs, result.decided, set(result.candidates) <= {1, 2}) == (len(scores.calls), True, True)


@pytest.mark.parametrize("max_runs", [4, 7, 12, 21])
def test_out_of_runs_it_says_what_is_open(max_runs):
    scores = Scores([0.8] * 4, 0.05)
    result = race(scores, 4, 0.001, max_runs=max_runs)
    assert (result.runs, len(scores.calls), result.decided) == (max_runs, max_runs, False)
    assert len(result.candidates) > 1
    assert result.shortfall > 0.001


@pytest.mark.parametrize("replicate", [0, 1])
def test_a_candidate_that_gives_nan_is_dropped(replicate):
    scores = Scores([0.9, 0.8, 0.5], 0.005)
    scores.table[0, replicate] = math.nan
    result = race(scores, 3, 0.01)
    assert (result.candidates, result.decided, scores.counts()) == ([1], True, [replicate + 1, 2, 2])


def test_a_candidate_comes_back_when_the_leader_fails():
    scores = Scores([0.9, 0.9, 0.5, 0.5], 0.02)
    scores.table[:2, 2] = math.nan
    result = race(scores, 4, 0.01)
    assert (result.pick in (2, 3), result.decided, min(scores.counts()) > 2) == (True, True, True)


def test_ties_end():
    result = race(lambda candidate, replicate: [0.5, 0.9, 0.9][candidate], 3, 0.01)
    assert (result.candidates, result.shortfall, result.decided, result.runs) == ([1, 2], 0, True, 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": 0}, "rows=1"),
        ({"rows": 3, "max_runs": 2}, "max_runs=3"),
        ({"rows": 3, "margin": 0}, "for ever"),
        ({"rows": 3}, "none to pick"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        race(lambda candidate, replicate: math.nan, **arguments)


def test_it_needs_neither_torch_nor_hydra():
    done = python("-c", "import sys, batchlab.selection; print({'torch', 'hydra'} & set(sys.modules))")
    assert done.stdout == "set()\n"
