import pytest
import torch
from torch import nn

from batchlab.compute.devices import Compute
from batchlab.data.loader import Batch
from batchlab.losses import DefaultLoss, GE2ELoss, TripletLoss
from batchlab.models import MLP
from batchlab.training.micro_batches import in_micro_batches
from batchlab.training.state import TrainState
from tests.training.parts import trainer_of

X, LABELS = torch.randn(23, 5, generator=torch.Generator().manual_seed(0)), torch.arange(23) % 6


def gradients(make_loss, size):
    torch.manual_seed(0)
    model, loss, compute, seen = MLP((5,), 8, [16]), make_loss(), Compute.choose("cpu", "fp32"), []
    model.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    parameters = [*model.parameters(), *loss.parameters()]
    state = TrainState(model, loss, torch.optim.SGD(parameters), compute.scaler(), [[0]])
    value = trainer_of(state, 1, compute, micro_batch_size=size).step(Batch(torch.arange(23), X, LABELS, 23)).loss
    assert max(seen) <= (size or 23)
    return value, [parameter.grad for parameter in parameters]


@pytest.mark.parametrize("size", [1, 5, 22])
@pytest.mark.parametrize("make_loss", [lambda: DefaultLoss(8, 6), GE2ELoss, TripletLoss])
def test_the_gradients_are_the_whole_batchs(make_loss, size):
    torch.testing.assert_close(gradients(make_loss, size), gradients(make_loss, None))


def test_dropout_is_the_same_in_both_passes_and_batch_norm_counts_each_part_once():
    def build():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(5, 9), nn.BatchNorm1d(9), nn.Dropout(0.5), nn.Linear(9, 4))

    cached, plain, outputs = build(), build(), []
    with in_micro_batches(cached, cached, [X], 3, lambda number=9: torch.manual_seed(number)) as embeddings:
        embeddings.logsumexp(dim=0).sum().backward()
    for number, part in enumerate(X.split(8)):
        torch.manual_seed(number)
        outputs.append(plain(part))
    torch.cat(outputs).logsumexp(dim=0).sum().backward()
    torch.testing.assert_close([p.grad for p in cached.parameters()], [p.grad for p in plain.parameters()])
    torch.testing.assert_close(cached.state_dict(), plain.state_dict())
