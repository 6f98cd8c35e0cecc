import numpy as np
import pytest
import pytrec_eval
import torch
from torch.nn import functional as F

from batchlab.evaluation import search
from batchlab.evaluation.search import Relevant, search_metrics


@pytest.mark.parametrize("seed", range(8))
def test_the_metrics_are_those_of_trec_eval(monkeypatch, seed):
    monkeypatch.setattr(search, "QUERIES_AT_A_TIME", 7)
    monkeypatch.setattr(search, "DOCUMENTS_AT_A_TIME", 16)
    rng, count = np.random.default_rng(seed), [5, 12, 70][seed % 3]
    queries, documents = (F.normalize(torch.from_numpy(rng.normal(size=(n, 4))).float()) for n in (20, count))
    grades = rng.integers(1, 4, (20, count + 1)) * (rng.random((20, count + 1)) < 0.25)  # The last is missing.
    grades[np.arange(20), rng.integers(count + 1, size=20)] = 1
    rows, columns = rng.permutation(np.argwhere(grades)).T
    ignored = rng.random((20, count)) < 0.1
    relevant = Relevant(rows, np.where(columns == count, -1, columns), grades[rows, columns].astype(float))
    found = search_metrics(queries, documents, relevant, [1, 5, 30], np.nonzero(ignored))

    cosines, ranked = (queries @ documents.T).tolist(), ~ignored | (grades[:, :count] > 0)
    qrels = {str(q): {str(d): int(grades[q, d]) for d in np.flatnonzero(grades[q])} for q in range(20)}
    run = {str(q): {str(d): cosines[q][d] for d in np.flatnonzero(ranked[q])} for q in range(20)}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10", "recip_rank", "P.1", "recall.1,5,30"}).evaluate(run)
    names = {"ndcg_at_10": "ndcg_cut_10", "precision_at_1": "P_1"} | {
        f"recall_at_{k}": f"recall_{k}" for k in (1, 5, 30)
    }
    for ours, name in names.items():
        assert found[ours] == pytest.approx([theirs[str(q)][name] for q in range(20)]), ours
    reciprocals = np.array([theirs[str(q)]["recip_rank"] for q in range(20)])
    assert found["mrr_at_10"] == pytest.approx(reciprocals * (reciprocals >= 0.1))


def test_a_collapsed_model_scores_0():
    relevant = Relevant(np.arange(3), np.arange(3), np.ones(3))
    found = search_metrics(torch.ones(3, 1), torch.ones(20, 1), relevant, [10])
    assert not any(values.any() for values in found.values())
