from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from batchlab.comparison.statistics import Differences, Means, holm


@pytest.mark.parametrize("seed", range(10))
def test_intervals_and_tests_agree_with_scipy_on_the_shared_seeds(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(5, 6)) + 1.5 * np.arange(5)[:, None]
    scores[0, 1] = scores[3, 4] = np.nan
    means, differences = Means(scores), Differences(scores)
    for row, mean, margin in zip(scores, means.mean, means.margin(), strict=True):
        expected = stats.ttest_1samp(row[np.isfinite(row)], 0).confidence_interval()
        assert [mean - margin, mean + margin] == pytest.approx(list(expected))

    pairs = list(combinations(range(5), 2))
    tests = [stats.ttest_rel(*scores[list(pair)][:, np.isfinite(scores[list(pair)]).all(axis=0)]) for pair in pairs]
    ps = sorted(test.pvalue for test in tests)
    for pair, test in zip(pairs, tests, strict=True):
        gap, margin = differences.mean[pair], differences.margin()[pair]
        assert [gap - margin, gap + margin] == pytest.approx(list(test.confidence_interval()))
        assert differences.p[pair] == pytest.approx(test.pvalue)
        corrected = min(1, max((10 - step) * p for step, p in enumerate(ps) if p <= test.pvalue))
        assert differences.p_holm[pair] == differences.p_holm[pair[::-1]] == pytest.approx(corrected)
        assert (abs(gap) > differences.margin(differences.holm_level)[pair]) == (corrected < 0.05)


def test_holm_by_hand():
    corrected, level = holm(np.array([0.04, 0.01, 0.03, 0.005]))
    assert corrected == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert level == pytest.approx([0.05 / 2, 0.05 / 3, 0.05 / 2, 0.05 / 4])


def test_one_shared_seed_gives_no_test_and_no_spread_gives_no_certainty():
    differences = Differences(np.array([[0.75, 0.5, 1], [0.5, 0.25, 0.75], [0.5, 0.25, 0.75], [np.nan, np.nan, 0]]))
    assert (differences.p[0, 1], differences.p[1, 2], differences.tests) == (0.25, 1, 3)
    assert np.isnan([differences.p[0, 3], differences.margin()[0, 1]]).all()
    assert not differences.significant.any()
    assert np.isnan(Means(np.ones((1, 3))).margin()).all()


@pytest.mark.parametrize(("candidates", "seeds"), [(2, 2), (2, 3), (6, 3), (8, 5)])
@pytest.mark.parametrize("noise", ["normal", "skewed", "coarse"])
@pytest.mark.slow
def test_equal_samplers_get_a_false_finding_at_most_one_time_in_twenty(candidates, seeds, noise):
    rng, trials = np.random.default_rng(0), 2000
    shape = (trials, candidates, seeds)
    draws = {
        "normal": rng.normal(size=shape),
        "skewed": rng.gamma(2, size=shape),
        "coarse": rng.binomial(8, 0.8, shape) / 8,
    }
    # A seed's initial weights move all candidates together.
    tables = draws[noise] + rng.normal(size=(trials, 1, seeds))
    # A winner needs a significant pair for every rival, so this bounds false winners from above.
    rate = np.mean([Differences(table).significant.any() for table in tables])
    assert rate <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / trials)
    assert noise != "normal" or rate > 0.025
