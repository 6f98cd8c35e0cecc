import math

import numpy as np
import pytest
from scipy import stats

from batchlab import UserError
from batchlab.selection import Selection, select_best
from batchlab.selection.best import Bounds, adjusted_means
from batchlab.selection.dunnett import dunnett_quantile
from batchlab.selection.variances import Noise

NAN = math.nan


def sweeps(means, replicates, spreads=1, count=500):
    """Select from simulated sweeps, in which a replicate moves all candidates together."""
    rng, shape = np.random.default_rng(0), (count, len(means), replicates)
    noise = np.reshape(spreads, (-1, 1)) * rng.normal(size=shape) + 3 * rng.normal(size=(count, 1, replicates))
    return [select_best(table) for table in np.reshape(means, (-1, 1)) + noise]


@pytest.mark.parametrize(
    ("comparisons", "freedom", "risk", "published"),
    [(1, 5, 0.05, 2.02), (2, 5, 0.05, 2.44), (4, 10, 0.05, 2.47), (9, 20, 0.05, 2.60), (5, 10, 0.01, 3.56)],
)
def test_the_quantile_is_that_of_dunnetts_table(comparisons, freedom, risk, published):
    assert dunnett_quantile(comparisons, freedom, risk) == pytest.approx(published, abs=0.006)


@pytest.mark.parametrize(("comparisons", "freedom", "risk"), [(3, 1, 0.05), (7, 2, 0.01), (39, 200, 0.002)])
def test_the_quantile_by_brute_force(comparisons, freedom, risk):
    rng, draws = np.random.default_rng(0), 200_000
    means = rng.normal(size=(comparisons + 1, draws))
    largest = (means[1:].max(axis=0) - means[0]) / np.sqrt(2 * rng.chisquare(freedom, draws) / freedom)
    exceeded = (largest > dunnett_quantile(comparisons, freedom, risk)).mean()
    assert exceeded == pytest.approx(risk, abs=3.5 * math.sqrt(risk / draws))


@pytest.mark.parametrize("seed", range(8))
def test_two_candidates_get_the_one_sided_paired_t_test(seed):
    scores = np.random.default_rng(seed).normal(size=(2, 12)) + np.array([[0], [0.7]])
    first, second = np.argsort(-scores.mean(axis=1))
    bound = stats.ttest_rel(scores[second], scores[first], alternative="less").confidence_interval(0.9).high
    candidates = [first, second] if bound >= 0 else [first]
    assert select_best(scores, 0.9) == Selection(first, candidates, pytest.approx(max(bound, 0)), bound < 0, 24)


@pytest.mark.parametrize(("candidates", "replicates", "lead", "least"), [(6, 3, 5, 0.95), (8, 5, 3, 0.8)])
def test_a_candidate_that_is_far_ahead_is_named_alone(candidates, replicates, lead, least):
    found = sweeps([0] * (candidates - 1) + [lead], replicates)
    assert np.mean([result.candidates == [candidates - 1] and result.decided for result in found]) >= least


@pytest.mark.parametrize(("candidates", "replicates"), [(3, 3), (6, 2), (6, 3), (8, 5)])
def test_a_best_candidate_is_ruled_out_at_most_one_time_in_twenty(candidates, replicates):
    kept = np.mean([len(result.candidates) / candidates for result in sweeps([0] * candidates, replicates)])
    assert 0 < 1 - kept < 0.05


def test_so_is_one_that_is_three_times_as_noisy_as_the_rest():
    assert np.mean([0 not in result.candidates for result in sweeps([0] * 6, 3, [3] + [1] * 5, 1000)]) <= 0.05


def test_noise_that_is_known_from_other_candidates_counts_as_their_own_scores_would():
    scores = np.array([[0.80, 0.83, 0.81], [0.79, 0.80, 0.80]])
    own = np.var(scores[0] - scores[1], ddof=1)
    error = math.sqrt(own / 3)
    expected = -np.mean(scores[0] - scores[1]) + stats.t.ppf(0.95, 3) * error  # Satterthwaite's 3.6, rounded down.
    assert Bounds(scores, 0.95, known=Noise(own, 2)).upper[1, 0] == pytest.approx(expected)
    assert Bounds(scores, 0.95, known=Noise(9 * own, 2)).upper[1, 0] > expected


def test_the_shortfall_covers_what_is_lost():
    means = np.array([0, 0, 0, 0, 1])
    assert np.mean([means.max() - means[result.pick] > result.shortfall for result in sweeps(means, 3)]) <= 0.05


def test_a_collapsed_run_does_not_widen_the_bounds_of_other_candidates():
    scores = np.array([[0.8], [0.77], [0.77], [0.76], [0.3]]) + np.random.default_rng(0).normal(0, 0.003, (5, 3))
    scores[4, 1] = 0.05
    assert not {1, 2, 3} & set(select_best(scores).candidates)


def test_close_candidates_are_a_decision_within_the_margin():
    scores = 0.8 + np.random.default_rng(0).normal(0, 0.001, (3, 5))
    found = select_best(scores, margin=0.005)
    assert (found.decided, select_best(scores).decided, len(found.candidates) > 1) == (True, False, True)


def test_a_candidate_gains_nothing_from_having_only_the_easy_replicates():
    scores = np.array([[0.5, 0.6, 0.901, 0.93], [NAN, NAN, 0.8, 0.83], [0.3, 0.402, 0.7, NAN]])
    present = np.argwhere(np.isfinite(scores))
    design = np.hstack([np.eye(3)[present[:, 0]], np.eye(4)[present[:, 1]]])
    fitted = np.linalg.lstsq(design, scores[np.isfinite(scores)], rcond=None)[0]
    assert adjusted_means(scores) == pytest.approx(fitted[:3] + fitted[3:].mean())
    assert select_best(scores) == Selection(0, [0], 0, True, 9)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([[0.5]], Selection(0, [0], 0, True, 1)),
        ([[0.1], [0.9]], Selection(1, [1, 0], math.inf, False, 2)),
        ([[NAN, NAN], [0.1, 0.2]], Selection(1, [1, 0], math.inf, False, 2)),
        ([[1, 1, 1], [1, 1, 1]], Selection(0, [0, 1], 0, True, 6)),
        ([[0.5] * 3, [0.9] * 3, [0.9] * 3], Selection(1, [1, 2], 0, True, 9)),
    ],
)
def test_tables_that_say_nothing_of_noise(scores, expected):
    assert select_best(scores) == expected


def test_equal_differences_of_a_coarse_metric_give_no_certainty():
    found = select_best([[0.8, 0.9, 0.8], [0.8, 0.9, 0.8]], margin=0.01)
    assert (found.decided, found.shortfall) == (False, pytest.approx(stats.t.ppf(0.95, 2) * 0.1 / math.sqrt(18)))


def test_settings_of_one_method_are_no_rivals():
    scores = np.array([[0.8], [0.8], [0.7], [0.6]]) + np.random.default_rng(0).normal(0, 0.01, (4, 3))
    assert not Bounds(scores, 0.95).selection(0).decided
    found = Bounds(scores, 0.95, groups="aabb").selection(0)
    assert (found.decided, found.candidates) == (True, [scores.mean(axis=1).argmax()])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": [1, 2]}, "shape is"),
        ({"scores": [[]]}, "shape is"),
        ({"scores": [[1, 2], [1]]}, "Fill shorter rows"),
        ({"scores": [[1, math.inf]]}, "infinite"),
        ({"scores": [[1]], "confidence": 95}, "confidence=0.95"),
        ({"scores": [[1]], "margin": -1}, "margin=0.01"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        select_best(**arguments)
