from dataclasses import replace

import numpy as np
import pytest

import batchlab
from batchlab.data import image_folder
from batchlab.data.corpus import TEST, EvaluationSet
from batchlab.evaluation import retrieval_metrics
from tests.support import write_images


def test_each_named_test_set_is_scored_from_its_own_source(tmp_path):
    root = write_images(tmp_path / "main", [f"c{c}/{n}.png" for c in range(24) for n in range(4)])
    test_root = write_images(tmp_path / "test", [f"t{c}/{n}.png" for c in range(4) for n in range(2)])
    others = write_images(tmp_path / "others", [f"d{c}/{n}.png" for c in range(5) for n in range(3)])
    (tmp_path / "pairs").write_text("1 d0/0.png d0/1.png\n0 d0/0.png d1/0.png\n")
    listed = image_folder(test_root=others, trials=tmp_path / "pairs", image_size=8)
    test_sets = [
        EvaluationSet.of(image_folder(others, image_size=8).items, "others"),
        EvaluationSet.of(listed.items, "pairs", listed.trials[TEST]),
    ]
    corpus, settings = image_folder(root, test_root, image_size=8), ("trainer.steps=2", "batch_size=8")
    alone = batchlab.train(*settings, data=corpus, folder=tmp_path / "alone")
    result = batchlab.train(*settings, data=replace(corpus, test_sets=test_sets), folder=tmp_path / "run")
    assert result["test"] == alone["test"]
    assert result["identity"] != alone["identity"]

    model = batchlab.load(tmp_path / "run")
    expected = retrieval_metrics(model.embed(others), np.arange(15) // 3)
    assert result["test_sets"]["others"] | expected == pytest.approx(result["test_sets"]["others"])
    score = float((tmp_path / "run/scores.pairs.csv").read_text().splitlines()[2].partition(",")[0])
    assert score == pytest.approx(model.verify(others / "d0/0.png", others / "d1/0.png").score, abs=1e-5)
