import numpy as np
import pytest

import batchlab
from batchlab.data import in_memory
from batchlab.evaluation.open_set import OpenSet


@pytest.mark.parametrize("size", [None, 12])
def test_it_agrees_with_trying_every_threshold(size):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(40), rng.integers(1, 6, 40))
    x = rng.normal(size=(40, 8))[y] + 0.5 * rng.normal(size=(len(y), 8))
    protocol, scores = OpenSet(in_memory(x, y).items, size, seed=0), x @ x.T
    gallery, probes = protocol.gallery, protocol.probes
    assert len(set(y[gallery])) == len(gallery) == (size or 40)
    assert sorted([*gallery, *probes]) == list(range(len(y)))

    as_strangers = np.array([scores[p, gallery[y[gallery] != y[p]]].max() for p in probes])
    best = {p: gallery[scores[p, gallery].argmax()] for p in probes if y[p] in y[gallery]}
    expected = {}
    for rate in (0.001, 0.1, 0.5):
        allowed = [t for t in scores[np.ix_(probes, gallery)].ravel() if (as_strangers >= t).mean() <= rate]
        found = [y[g] == y[p] and scores[p, g] >= min(allowed, default=np.inf) for p, g in best.items()]
        expected[f"tpir_at_fpir_{rate}"] = np.mean(found)
    assert len(set(expected.values())) == 3
    assert protocol.metrics(lambda rows: scores[rows][:, gallery], [0.001, 0.1, 0.5]) == pytest.approx(expected)


def test_evaluate_reports_it_and_a_larger_gallery_is_harder(vectors, tmp_path):
    batchlab.train(*vectors, "trainer.steps=0", "dataset.test=0.5", folder=tmp_path)
    model = batchlab.load(tmp_path)
    small, large = (model.evaluate("evaluation.fpir=[0.3]", f"evaluation.gallery_size={size}") for size in (3, 30))
    assert small["test"]["tpir_at_fpir_0.3"] > large["test"]["tpir_at_fpir_0.3"] > 0
    for words, message in (
        (["evaluation.fpir=[2]"], "fpir"),
        (["evaluation.gallery_size=5"], "fpir"),
        (["evaluation.fpir=[0.1]", "evaluation.gallery_size=31"], "has 30 classes"),
    ):
        with pytest.raises(batchlab.UserError, match=message):
            model.evaluate(*words)
