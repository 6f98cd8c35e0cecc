import numpy as np
import pytest
from sklearn.metrics import roc_curve

from batchlab.evaluation.thresholds import Calibration


@pytest.mark.parametrize("seed", range(20))
def test_thresholds_reach_the_points_of_scikit_learns_curve(seed):
    rng = np.random.default_rng(seed)
    targets = np.arange(300) < 100
    scores = (rng.normal(size=300) + seed / 2 * targets).round(seed % 3).astype(np.float32)
    calibration = Calibration(np.sort(scores[targets]), np.sort(scores[~targets]))
    false_accepts, accepts, _ = roc_curve(targets, scores, drop_intermediate=False)

    def rates(threshold):
        accepted = scores.astype(float) >= threshold
        counted = accepted[~targets].mean(), 1 - accepted[targets].mean()
        assert calibration.rates(threshold) == pytest.approx(counted)
        return counted

    for far in (1e-9, 0.005, 0.07, 0.29, 0.999):
        false_accept, miss = rates(calibration.at_false_accept_rate(far))
        assert false_accept <= far
        assert 1 - miss == pytest.approx(accepts[false_accepts <= far].max())
    gap = abs(np.subtract(*rates(calibration.at_equal_error())))
    assert gap == pytest.approx(np.abs(false_accepts - 1 + accepts).min())


def test_where_the_two_kinds_are_apart_the_threshold_is_midway():
    assert Calibration(np.array([0.8, 0.9]), np.array([0.1, 0.2])).at_equal_error() == pytest.approx(0.5)
