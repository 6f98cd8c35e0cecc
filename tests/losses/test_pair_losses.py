import math

import pytest
import torch
from pytorch_metric_learning.losses import NTXentLoss
from torch.nn import functional as F

from batchlab.losses import CoSENTLoss, InfoNCELoss


@pytest.fixture
def embeddings():
    return torch.randn(12, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)


def test_infonce_on_classes_is_ntxent(embeddings):
    labels = torch.tensor([0, 0, 0, 1, 1, 2, 3, 3, 3, 3, 4, 1])
    torch.testing.assert_close(InfoNCELoss(0.2)(embeddings, labels), NTXentLoss(0.2)(embeddings, labels))


@pytest.mark.parametrize("margin", [None, 0.3])
def test_infonce_on_pairs_is_cross_entropy_without_the_ignored(embeddings, margin):
    labels = (-torch.ones(5, 7, dtype=torch.int8)).fill_diagonal_(1)
    labels[0, 3] = labels[2, 6] = 0
    cosines = F.cosine_similarity(embeddings[:5, None], embeddings[5:], dim=2)
    left_out, own = labels == 0, cosines.diag()[:, None]
    if margin is not None:
        left_out |= (labels < 0) & (cosines >= own - margin * own.abs())
    expected = F.cross_entropy(cosines.masked_fill(left_out, -math.inf) / 0.2, torch.arange(5))
    torch.testing.assert_close(InfoNCELoss(0.2, margin)(embeddings, labels), expected)


def test_a_batch_without_negatives_teaches_nothing(embeddings):
    for loss in (InfoNCELoss()(embeddings, torch.eye(6, dtype=torch.int8)), CoSENTLoss()(embeddings, torch.ones(6))):
        assert loss == 0
        assert not torch.autograd.grad(loss, embeddings)[0].any()


def test_cosent_follows_its_formula(embeddings):
    scores, cosines = [0.0, 2.5, 2.5, 5.0, 1.0, 4.0], F.cosine_similarity(embeddings[:6], embeddings[6:]).tolist()
    terms = [math.exp((cosines[j] - cosines[i]) / 0.2) for i in range(6) for j in range(6) if scores[i] > scores[j]]
    assert CoSENTLoss(0.2)(embeddings, torch.tensor(scores)).item() == pytest.approx(math.log(1 + sum(terms)))
