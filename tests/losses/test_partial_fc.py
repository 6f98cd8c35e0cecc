import copy
import math

import numpy as np
import pytest
import torch
from pytorch_metric_learning import losses as pml
from torch.nn import functional as F

from batchlab.losses import AdaFaceLoss, ArcFaceLoss, CosFaceLoss

LABELS = torch.tensor([3, 3, 17, 0, 39, 8])


@pytest.fixture
def embeddings():
    torch.manual_seed(0)
    return (torch.randn(6, 8) * torch.arange(1, 7)[:, None]).requires_grad_()


def with_gradients(value, *tensors):
    return value, *torch.autograd.grad(value, tensors)


def test_cosface_is_pmls(embeddings):
    loss, theirs = CosFaceLoss(8, 40), pml.CosFaceLoss(40, 8, margin=0.4, scale=64)
    theirs.W.data = loss.weight.data.T.clone()
    value, by_embedding, by_centre = with_gradients(theirs(embeddings, LABELS), embeddings, theirs.W)
    found = with_gradients(loss(embeddings, LABELS), embeddings, loss.weight)
    torch.testing.assert_close(found, (value, by_embedding, by_centre.T), rtol=1e-4, atol=1e-3)


def test_arcface_has_the_value_of_the_angle_and_the_slope_of_the_cosine(embeddings):
    loss = ArcFaceLoss(8, 40)
    loss.weight.data[0] = -embeddings[3].detach() + 0.01  # Its angle and the margin are more than pi.
    cosines, own = F.normalize(embeddings) @ F.normalize(loss.weight).T, F.one_hot(LABELS, 40).bool()
    logits = 64 * torch.where(own, (cosines.acos() + 0.5).cos(), cosines).detach()
    slopes = torch.autograd.grad(cosines, (embeddings, loss.weight), 64 * (logits.softmax(1) - own.float()) / 6)
    found = with_gradients(loss(embeddings, LABELS), embeddings, loss.weight)
    torch.testing.assert_close(found, (F.cross_entropy(logits, LABELS), *slopes), rtol=1e-4, atol=1e-3)


def test_adaface_follows_the_paper_over_several_batches(embeddings):
    loss, mean, deviation = AdaFaceLoss(8, 40, momentum=0.7), 20, 100
    for grown in (embeddings.detach() * factor for factor in (1, 2, 0.5, 3)):
        lengths = grown.norm(dim=1).numpy()
        mean, deviation = 0.3 * mean + 0.7 * lengths.mean(), 0.3 * deviation + 0.7 * lengths.std(ddof=1)
        cosines = F.normalize(grown) @ F.normalize(loss.weight.detach()).T
        for item, quality in enumerate(np.clip((lengths - mean) / (deviation / 0.333), -1, 1).tolist()):
            angle = math.acos(cosines[item, LABELS[item]])
            cosines[item, LABELS[item]] = math.cos(angle - 0.4 * quality) - (0.4 * quality + 0.4)
        assert loss(grown, LABELS).item() == pytest.approx(F.cross_entropy(64 * cosines, LABELS).item(), rel=1e-4)


@pytest.mark.parametrize(("rate", "count"), [(0.25, 10), (0.01, 6)])
def test_a_sample_has_the_batchs_classes_and_a_uniform_draw_of_the_others(embeddings, rate, count):
    loss, drawn = CosFaceLoss(8, 40, scale=2, sample_rate=rate), torch.zeros(40)
    for _ in range(400):
        value, gradient = with_gradients(loss(embeddings, LABELS), loss.weight)
        drawn += (used := gradient.any(dim=1))
        assert used.sum() == count
    assert (drawn[LABELS] == 400).all()
    others = np.delete(drawn.numpy(), LABELS)
    assert others.var() < 2 * others.mean()

    among_them = CosFaceLoss(8, count, scale=2)
    among_them.weight.data = loss.weight.data[used]
    torch.testing.assert_close(value, among_them(embeddings, used.cumsum(0)[LABELS] - 1))


@pytest.mark.parametrize(
    ("kind", "options"), [(torch.optim.SGD, {"momentum": 0.9}), (torch.optim.AdamW, {"fused": True})]
)
def test_a_step_moves_the_sampled_centres_as_a_whole_one_would_and_leaves_the_others(embeddings, kind, options):
    loss = ArcFaceLoss(8, 40, sample_rate=0.25)
    loss.set_optimizer_class(kind)
    optimizer = kind(loss.parameters(), lr=0.1, weight_decay=0.1, **options)
    for _ in range(4):
        before = loss.weight.detach().clone(), *copy.deepcopy(optimizer.state[loss.weight]).values()
        dense, theirs = copy.deepcopy((loss, optimizer))
        loss(embeddings, LABELS).backward()
        dense.weight.grad = loss.weight.grad.to_dense()
        sampled = torch.zeros(40, 1, dtype=torch.bool).index_fill_(0, loss.weight.grad._indices()[0], True)
        theirs.step()
        with loss.around_optimizer_step(optimizer):
            optimizer.step()
        found = loss.weight, *optimizer.state[loss.weight].values()
        for place, whole in enumerate((dense.weight, *theirs.state[dense.weight].values())):
            kept = before[place] if place < len(before) else 0
            torch.testing.assert_close(found[place], torch.where(sampled, whole, kept) if whole.ndim else whole)


def test_a_device_without_sparse_tensors_takes_the_same_steps(embeddings, monkeypatch):
    def train():
        torch.manual_seed(0)
        loss = ArcFaceLoss(8, 40, sample_rate=0.25)
        loss.set_optimizer_class(torch.optim.SGD)
        optimizer = torch.optim.SGD(loss.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)
        for _ in range(4):
            loss(embeddings, LABELS).backward()
            is_sparse = loss.weight.grad.is_sparse
            with loss.around_optimizer_step(optimizer):
                optimizer.step()
        return is_sparse, loss.weight.tolist()

    sparse = train()
    monkeypatch.setattr("batchlab.losses.partial_fc.SPARSE_DEVICES", ())
    dense = train()
    assert (sparse[0], dense[0], dense[1]) == (True, False, sparse[1])
