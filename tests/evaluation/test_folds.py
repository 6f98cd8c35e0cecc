import numpy as np
import pytest
from scipy.stats import sem
from sklearn.model_selection import KFold

from batchlab.evaluation import pair_accuracy


@pytest.mark.parametrize("decimals", [1, 6])
def test_each_fold_is_judged_at_the_best_threshold_of_the_others(decimals):
    rng = np.random.default_rng(decimals)
    targets = np.arange(203) % 2 == 0
    scores, accuracies = (rng.normal(size=203) + 1.5 * targets).round(decimals), []
    for others, fold in KFold(10).split(scores):
        values = np.unique(scores[others])
        threshold = max((values[1:] + values[:-1]) / 2, key=lambda t: np.mean((scores[others] > t) == targets[others]))
        accuracies.append(np.mean((scores[fold] > threshold) == targets[fold]))
    assert pair_accuracy(scores, targets) == pytest.approx((np.mean(accuracies), sem(accuracies)))


def test_a_fold_gains_nothing_from_a_threshold_of_its_own():
    assert pair_accuracy([0.2, 0.1, 0.9, 0.8], [1, 0, 1, 0], folds=2) == (0.5, 0)


def test_a_list_with_all_its_targets_first_is_refused():
    with pytest.raises(ValueError, match="fold 1 lacks targets or impostors"):
        pair_accuracy(np.arange(40), np.arange(40) < 20)
