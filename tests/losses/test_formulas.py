"""Each loss against its definition, written out item by item, on a shuffled batch with uneven classes."""

import math

import pytest
import torch
from pytorch_metric_learning import losses as pml
from pytorch_metric_learning import miners

from batchlab import losses
from batchlab.losses.needs import Needs

LABELS = torch.tensor([3, 0, 3, 5, 1, 0, 3, 1, 2, 0, 3])
PAIRED = {0: [1, 5, 9], 1: [4, 7], 3: [0, 2, 6, 10]}


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(len(LABELS), 6)


def cos(a, b):
    return float(a @ b / a.norm() / b.norm())


def cross_entropy(rows):
    """The mean over (logits, target) rows."""
    return sum(math.log(sum(map(math.exp, logits))) - logits[target] for logits, target in rows) / len(rows)


def assert_loss(loss, x, expected, labels=LABELS):
    assert loss(x, labels).item() == pytest.approx(float(expected), rel=1e-4)


def test_softmax(x):
    loss = losses.SoftmaxLoss(6, 7).requires_grad_(False)
    logits = x @ loss.classifier.weight.T + loss.classifier.bias
    assert_loss(loss, x, cross_entropy(list(zip(logits.tolist(), LABELS, strict=True))))


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (losses.AMSoftmaxLoss, lambda c: c - 0.4),
        (
            losses.AAMSoftmaxLoss,
            lambda c: (
                math.cos(a + 0.4) if (a := math.acos(max(c, -1))) < math.pi - 0.4 else c - 0.4 * math.sin(math.pi - 0.4)
            ),
        ),
    ],
)
def test_margin_losses(x, kind, target):
    loss = kind(6, 7, margin=0.4, scale=12).requires_grad_(False)
    x[0] = -loss.weight[3] + 0.01 * x[0]  # Past pi - margin.
    rows = [
        ([12 * (target(cos(item, w)) if c == label else cos(item, w)) for c, w in enumerate(loss.weight)], label)
        for item, label in zip(x, LABELS, strict=True)
    ]
    assert_loss(loss, x, cross_entropy(rows))


@pytest.mark.parametrize("kind", [losses.AMSoftmaxLoss, losses.AAMSoftmaxLoss])
def test_the_margin_losses_gradients_are_those_of_finite_differences(x, kind):
    loss = kind(6, 7).double()

    def value(embeddings, weight):
        return torch.func.functional_call(loss, {"weight": weight}, (embeddings, LABELS))

    assert torch.autograd.gradcheck(value, (x.double().requires_grad_(), loss.weight))


def test_aamsoftmax_has_a_gradient_where_an_item_sits_on_its_class():
    loss = losses.AAMSoftmaxLoss(2, 2)
    loss.weight.data = torch.eye(2)
    x = torch.tensor([[1.0, 0.0], [0.0, -1.0]], requires_grad=True)
    loss(x, torch.tensor([0, 1])).backward()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize(
    ("loss", "logit"),
    [
        (losses.ProtoLoss(), lambda q, p: -float((q - p).square().sum())),
        (losses.AngleProtoLoss(), lambda q, p: 10 * cos(q, p) - 5),
    ],
)
def test_prototypical_losses(x, loss, logit):
    prototypes = [x[items[1:]].mean(dim=0) for items in PAIRED.values()]
    rows = [([logit(x[items[0]], p) for p in prototypes], own) for own, items in enumerate(PAIRED.values())]
    assert_loss(loss, x, cross_entropy(rows))


def test_ge2e(x):
    rows = [
        ([10 * cos(x[query], x[[i for i in other if i != query]].mean(dim=0)) - 5 for other in PAIRED.values()], own)
        for own, items in enumerate(PAIRED.values())
        for query in items
    ]
    assert_loss(losses.GE2ELoss(), x, cross_entropy(rows))


def hinges(x, margin):
    """For each class, the hinge with each possible negative, hardest first."""
    firsts = [items[:2] for items in PAIRED.values()]
    return torch.tensor(
        [
            sorted(
                (max(0, 2 * cos(x[a], x[n]) - 2 * cos(x[a], x[p]) + margin) for _, n in firsts if n != p), reverse=True
            )
            for a, p in firsts
        ]
    )


def test_triplet_with_the_hardest_negative(x):
    assert_loss(losses.TripletLoss(margin=1, hard_rank=1, hard_prob=1), x, hinges(x, 1)[:, 0].mean())


def test_triplet_mixes_hard_and_random_negatives(x):
    loss, table = losses.TripletLoss(margin=4, hard_rank=1), hinges(x, 4)
    mean = torch.stack([loss(x, LABELS) for _ in range(2000)]).mean()
    gap = (table[:, 0].mean() - table.mean()).item()
    assert mean.item() == pytest.approx((table[:, 0].mean() + table.mean()).item() / 2, abs=gap / 10)


def test_supcon_agrees_with_pytorch_metric_learning(x):
    assert_loss(losses.SupConLoss(0.2), x, pml.SupConLoss(0.2)(x, LABELS))


def test_combined_losses_are_sums(x):
    both = losses.SoftmaxProtoLoss(6, 7).requires_grad_(False)
    assert_loss(both, x, both.softmax(x, LABELS) + losses.AngleProtoLoss()(x, LABELS).item())
    default = losses.DefaultLoss(6, 7, temperature=0.3, margin=0.25, scale=9, class_weight=2)
    cosface = pml.CosFaceLoss(7, 6, margin=0.25, scale=9).requires_grad_(False)
    cosface.W.data = default.classes.weight.data.T
    assert_loss(default, x, 9 / 11 * pml.SupConLoss(0.3)(x, LABELS) + 2 * cosface(x, LABELS))


@pytest.mark.parametrize(
    "kind", [losses.ProtoLoss, losses.AngleProtoLoss, losses.GE2ELoss, losses.TripletLoss, losses.SupConLoss]
)
@pytest.mark.parametrize("count", [1, 5])
def test_a_batch_without_pairs_teaches_a_pair_loss_nothing(x, kind, count):
    x, labels = x[:count].requires_grad_(), torch.arange(count)
    value = kind()(x, labels)
    value.backward()
    assert value == 0
    assert not x.grad.any()
    assert not kind.needs.met_by(labels.numpy())


def test_pml_losses_get_their_options_miner_and_sizes(x):
    loss = losses.PMLLoss("TripletMarginLoss", 6, 7, {"margin": 0.7}, "BatchHardMiner")
    assert_loss(loss, x, pml.TripletMarginLoss(margin=0.7)(x, LABELS, miners.BatchHardMiner()(x, LABELS)))
    assert loss.needs.paired_classes == 1
    arcface = losses.PMLLoss("ArcFaceLoss", 6, 7, {"scale": 8})
    assert [parameter.shape for parameter in arcface.parameters()] == [(6, 7)]
    assert arcface.needs == Needs()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "CirleLoss"}, "name=CircleLoss"),
        ({"name": "CircleLoss", "miner": "BatchHardMinor"}, "miner=BatchHardMiner"),
        ({"name": "CircleLoss", "options": {"gama": 1}}, r"loss\.options\.gamma"),
        ({"name": "CircleLoss", "options": {"gamma": "high"}}, "must be a number"),
        ({"name": "CircleLoss", "miner_options": {"epsilon": 1}}, "no miner"),
    ],
)
def test_pml_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        losses.PMLLoss(embedding_dim=6, num_classes=7, **arguments)
