import numpy as np
import pytest
from scipy.special import logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

import batchlab
from batchlab.evaluation import calibration_metrics, verification_metrics
from batchlab.evaluation.calibration import LinearCalibration
from batchlab.evaluation.verification import sorted_by_kind

RNG = np.random.default_rng(0)
TARGETS = RNG.random(3000) < 0.2
SCORES = (RNG.normal(size=3000) + 2 * TARGETS).round(1)


def bits(chances):
    return log_loss(TARGETS, chances, sample_weight=compute_sample_weight("balanced", TARGETS)) / np.log(2)


def test_the_metrics_are_those_of_scikit_learn_and_of_counting():
    llrs, weights = 3 * SCORES - 1, compute_sample_weight("balanced", TARGETS)
    best = IsotonicRegression().fit_transform(SCORES, TARGETS, sample_weight=weights)
    accepted = llrs >= np.log(19)
    cost = (0.05 * np.mean(~accepted[TARGETS]) + 0.95 * np.mean(accepted[~TARGETS])) / 0.05
    expected = {"cllr": bits(1 / (1 + np.exp(-llrs))), "min_cllr": bits(best), "act_dcf": cost}
    assert calibration_metrics(llrs, TARGETS) == pytest.approx(expected)
    assert cost >= verification_metrics(llrs, TARGETS)["min_dcf"]
    assert calibration_metrics(np.zeros(3000), TARGETS) == pytest.approx(dict.fromkeys(expected, 1))


def test_a_weight_of_two_is_a_pair_given_twice():
    weights = RNG.integers(1, 3, 3000)
    repeated = calibration_metrics(SCORES.repeat(weights), TARGETS.repeat(weights))
    assert calibration_metrics(SCORES, TARGETS, weights=weights) == pytest.approx(repeated)


@pytest.mark.parametrize("prior", [0.5, 0.01])
def test_the_fit_is_scikit_learns_logistic_regression_and_finds_the_true_ratio(prior):
    counts = np.where(TARGETS, TARGETS.sum(), (~TARGETS).sum())
    weights, soft = np.where(TARGETS, prior, 1 - prior) / counts, np.where(TARGETS, counts + 1, 1) / (counts + 2)
    oracle = LogisticRegression(C=np.inf, tol=1e-10).fit(
        np.r_[SCORES, SCORES][:, None], [1] * 3000 + [0] * 3000, np.r_[weights * soft, weights * (1 - soft)]
    )
    fitted = LinearCalibration.fit(SCORES[TARGETS], SCORES[~TARGETS], prior)
    assert fitted == pytest.approx((oracle.coef_[0, 0], oracle.intercept_[0] - logit(prior)), abs=1e-4)
    assert fitted == pytest.approx((2, -2), abs=0.25)  # Of two normal densities 2 apart.


def test_few_pairs_without_a_mistake_give_modest_ratios():
    assert 1 < LinearCalibration.fit(np.full(10, 0.9), np.full(10, 0.1), 0.5)(0.9) == pytest.approx(np.log(11))
    assert LinearCalibration.fit(np.ones(3), np.ones(3), 0.5)(1) == 0


def test_a_run_calibrates_on_validation_pairs_alone(vectors, tmp_path):
    run = batchlab.train(*vectors, "trainer.steps=20", folder=tmp_path / "run")
    model = batchlab.load(tmp_path / "run")
    stored, x = model._card.calibration, np.load(vectors[1].partition("=")[2])["x"]
    assert len(stored.targets) == run["protocol"]["validation"]["target_pairs"]
    found = model.verify(x[0], x[1])
    assert found.llr == pytest.approx(LinearCalibration.fit(stored.targets, stored.impostors, 0.05)(found.score))
    assert run["test"]["min_cllr"] < run["test"]["cllr"] < 1
    assert run["test"]["min_dcf"] <= run["test"]["act_dcf"]
    assert model.evaluate()["test"]["cllr"] == pytest.approx(run["test"]["cllr"])
    assert "cllr" not in model.evaluate("evaluation.as_norm=5")["test"]

    alone = batchlab.train(*vectors, "trainer.steps=0", "dataset.validation=none", folder=tmp_path / "alone")["test"]
    assert alone.keys() & {"cllr", "min_cllr", "act_dcf"} == {"min_cllr"}


@pytest.mark.parametrize("scale", [3.0, 0.0, -2.0])
def test_a_line_gives_the_metrics_of_its_ratios(scale):
    line, weights = LinearCalibration(scale, -1.0), np.linspace(1, 2, len(SCORES))
    for each in (None, weights):
        assert line.metrics(SCORES, TARGETS, 0.05, each) == pytest.approx(
            calibration_metrics(scale * SCORES - 1, TARGETS, 0.05, each)
        )


def test_the_cache_does_not_take_one_set_of_scores_for_another():
    cases = [(SCORES, TARGETS), (SCORES, TARGETS), (SCORES, ~TARGETS), (SCORES[::-1], ~TARGETS), (SCORES, TARGETS)]
    uncached = []
    for case in cases:
        sorted_by_kind.cache_clear()
        uncached.append(verification_metrics(*case))
    assert [verification_metrics(*case) for case in cases] == uncached
