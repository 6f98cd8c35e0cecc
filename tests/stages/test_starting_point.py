import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

import batchlab
from batchlab.data import in_memory
from batchlab.data.splits import split_corpus
from tests.support import metrics

pytestmark = pytest.mark.slow

RNG, Y = np.random.default_rng(0), np.arange(600) // 10
X = (RNG.normal(size=(60, 64))[Y] + 1.5 * RNG.normal(size=(600, 64))).astype(np.float32)
DATA = in_memory(X, Y)
"""No map of these vectors does better on other classes than they do as they are."""


def test_the_start_is_what_a_run_of_no_steps_scores_and_it_outlasts_a_resume(vectors, tmp_path, capsys):
    vectors = [*vectors, "model=mlp"]
    untrained = batchlab.train(*vectors, "trainer.steps=0", folder=tmp_path / "untrained")
    for steps in (20, 40):
        trained = batchlab.train(*vectors, f"trainer.steps={steps}", "schedule=constant", folder=tmp_path / "run")
        assert trained["initial_validation"] == untrained["validation"] != trained["validation"]
    printed = capsys.readouterr()
    assert printed.out.count(f"map_at_r {untrained['validation']['map_at_r']:.4f}") == 2
    assert "worse" not in printed.out + printed.err


def test_a_model_that_loses_to_the_raw_vectors_is_called_worse_than_none(tmp_path, capsys):
    result = batchlab.train("model=mlp", "trainer.steps=30", data=DATA, folder=tmp_path)
    held = split_corpus(DATA).validation.indices
    nearest = NearestNeighbors(n_neighbors=1, metric="cosine").fit(X[held]).kneighbors()[1][:, 0]
    assert result["raw_validation"]["precision_at_1"] == pytest.approx((Y[held][nearest] == Y[held]).mean())
    assert "This model is worse than none" in capsys.readouterr().err
    assert "This model is worse than none" in result._repr_html_()


def test_given_weights_are_kept_where_no_step_beats_them(vectors, tmp_path, capsys):
    good = batchlab.train(*vectors, "trainer.steps=100", folder=tmp_path / "good")
    harmful = *vectors, f"model.weights={tmp_path}/good", "optimizer.lr=5", "schedule=constant"
    for steps in (3, 6):
        result = batchlab.train(*harmful, f"trainer.steps={steps}", folder=tmp_path / "run")
        assert (result["best_step"], result["validation"], result["test"]) == (0, good["validation"], good["test"])
        assert "Training did not help" in capsys.readouterr().err


def test_random_weights_dont_compete_but_the_run_says_that_it_did_harm(vectors, tmp_path, capsys):
    vectors = [*vectors, "model=mlp", "sampler=m_per_class"]
    result = batchlab.train(
        *vectors, "optimizer.lr=5", "schedule=constant", "trainer.steps=3", "dataset.split_version=1", folder=tmp_path
    )
    assert result["best_step"] == 3
    assert f"was {result['initial_validation']['map_at_r']:.4f} before the first step" in capsys.readouterr().err


def test_a_comparison_names_the_candidates_that_did_harm(tmp_path):
    for model in ("mlp", "adapter"):
        batchlab.train(f"model={model}", "trainer.steps=30", data=DATA, folder=tmp_path / model)
    page = batchlab.compare(tmp_path)._repr_html_()
    assert "The vectors as they are score better than the model of mlp." in page
    assert f"{metrics(tmp_path / 'mlp')['raw_validation']['map_at_r']:.4f} for the vectors as they are" in page
