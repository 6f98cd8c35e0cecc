"""Cross-batch memory, against pytorch-metric-learning's and against the same losses on a larger batch."""

import copy

import pytest
import torch
from pytorch_metric_learning import losses as pml
from pytorch_metric_learning import miners

from batchlab import losses

BATCH, MEMORY = 8, 20


def batches(count=6):
    torch.manual_seed(0)
    return [(torch.randn(BATCH, 5), torch.randperm(7)[:4].repeat_interleave(2)) for _ in range(count)]


@pytest.mark.parametrize(
    ("name", "miner"), [("ContrastiveLoss", None), ("MultiSimilarityLoss", "MultiSimilarityMiner"), ("supcon", None)]
)
def test_it_is_the_mean_of_pmls_loss_within_the_batch_and_with_its_memory(name, miner):
    options, mine = {"memory": MEMORY, "memory_align": False}, miner and getattr(miners, miner)()
    if name == "supcon":
        ours, inner = losses.SupConLoss(0.1, **options), pml.SupConLoss(0.1)
    else:
        ours, inner = losses.PMLLoss(name, 5, 7, miner=miner, **options), getattr(pml, name)()
    remembering = pml.CrossBatchMemory(inner, 5, MEMORY + BATCH, mine)  # Theirs holds the batch too.
    for step, (x, labels) in enumerate(batches()):
        found, within = ours(x.requires_grad_(), labels), inner(x, labels, mine and mine(x, labels))
        # Of a batch that is partly forgotten, theirs keeps the end and ours the start.
        across = remembering(x.flip(0), labels.flip(0))
        expected = (within + across) / 2 if step else within
        torch.testing.assert_close(*((value, torch.autograd.grad(value, x)) for value in (found, expected)))


@pytest.mark.parametrize("kind", [losses.ProtoLoss, losses.AngleProtoLoss, losses.GE2ELoss])
def test_to_a_prototype_loss_each_stored_item_of_another_class_is_a_prototype(kind):
    (stored, stored_labels), (x, labels) = batches(2)
    loss = kind(memory=MEMORY)
    loss(stored, stored_labels)
    stored, moving, terms = stored - stored.mean(dim=0) + x.mean(dim=0), x.clone().requires_grad_(), []
    for query in range(0, BATCH, 1 if kind is losses.GE2ELoss else 2):
        pairs = x.view(-1, 2, 5)[labels[::2] != labels[query]]
        others = pairs.mean(dim=1) if kind is losses.GE2ELoss else pairs[:, 1]
        prototypes = torch.cat([x[query ^ 1][None], others, stored[stored_labels != labels[query]]])
        logits = 10 * torch.cosine_similarity(prototypes, moving[query])
        if kind is losses.ProtoLoss:
            logits = -(prototypes - moving[query]).square().sum(dim=1)
        terms.append(-logits.log_softmax(dim=0)[0])
    found, expected = loss(moving, labels), (kind()(moving, labels) + torch.stack(terms).mean()) / 2
    torch.testing.assert_close(*((value, torch.autograd.grad(value, moving)) for value in (found, expected)))


def test_the_hardest_negative_of_a_triplet_may_be_a_stored_one():
    (stored, stored_labels), (x, labels) = ((torch.nn.functional.normalize(x), y) for x, y in batches(2))
    loss, plain = losses.TripletLoss(1, 1, 1, memory=MEMORY, memory_align=False), losses.TripletLoss(1, 1, 1)
    loss(stored, stored_labels)
    distances = torch.cdist(x[::2], torch.cat([x[1::2], stored])).square()
    hardest = distances.masked_fill(labels[::2, None] == torch.cat([labels[1::2], stored_labels]), 9).min(dim=1)
    assert (hardest.indices >= 4).any()
    across = (distances.diagonal() - hardest.values + 1).relu().mean()
    torch.testing.assert_close(loss(x, labels), (plain(x, labels) + across) / 2)


def test_it_fills_only_in_training_and_after_its_warmup():
    loss, plain, data = losses.SupConLoss(memory=MEMORY, memory_warmup=2), losses.SupConLoss(), batches()
    for batch in data:
        assert loss.eval()(*batch) == plain(*batch)
    assert [bool(loss.train()(*batch) == plain(*batch)) for batch in data] == [True] * 3 + [False] * 3


@pytest.mark.parametrize("kind", [losses.DefaultLoss, losses.SoftmaxProtoLoss])
def test_its_state_holds_the_memory_and_the_steps(kind):
    data, whole = batches(), kind(5, 7, memory=MEMORY, memory_warmup=2)
    states, values = zip(*((copy.deepcopy(whole.state_dict()), whole(*batch).item()) for batch in data), strict=True)
    for stop, state in enumerate(states):
        resumed = kind(5, 7, memory=MEMORY, memory_warmup=2)
        resumed.load_state_dict(state)
        assert tuple(resumed(*batch).item() for batch in data[stop:]) == values[stop:]


def test_a_memory_that_would_do_nothing_is_refused():
    with pytest.raises(ValueError, match="Add memory="):
        losses.SupConLoss(memory_warmup=5)
    with pytest.raises(ValueError, match="ArcFaceLoss can't compare a batch with a memory"):
        losses.PMLLoss("ArcFaceLoss", 5, 7, memory=MEMORY)
