import pytest
import torch
from torch.optim import lr_scheduler

from batchlab.training import CosineSchedule, ExponentialSchedule, LinearSchedule, MultiStepSchedule, StepSchedule


def rates(make, steps):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler = make(optimizer)
    for _ in range(steps):
        yield optimizer.param_groups[0]["lr"]
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize("options", [{"every": 6, "unit": "steps"}, {"every": 2, "unit": "epochs"}])
def test_step_agrees_with_torch(options):
    schedule = StepSchedule(gamma=0.5, steps_per_epoch=3, **options)
    assert list(map(schedule, range(20))) == pytest.approx(list(rates(lambda o: lr_scheduler.StepLR(o, 6, 0.5), 20)))


@pytest.mark.parametrize("options", [{"warmup": 4, "unit": "steps"}, {"warmup": 0.5, "unit": "epochs"}])
def test_cosine_warms_up_and_then_agrees_with_torch(options):
    schedule = CosineSchedule(24, final=0.1, steps_per_epoch=8, **options)
    cosine = rates(lambda o: lr_scheduler.CosineAnnealingLR(o, 20, 0.1), 20)
    assert list(map(schedule, range(24))) == pytest.approx([0.25, 0.5, 0.75, 1, *cosine])


def test_exponential_fades_in_torchs_decay():
    schedule = ExponentialSchedule(8, warmup=1, final=0.5**8, unit="epochs", steps_per_epoch=4)
    decay, fade = rates(lambda o: lr_scheduler.ExponentialLR(o, 0.5), 8), [0.25, 0.5, 0.75, 1, 1, 1, 1, 1]
    assert list(map(schedule, range(8))) == pytest.approx([a * b for a, b in zip(decay, fade, strict=True)])


def test_linear_and_multistep_agree_with_torch():
    line = rates(lambda o: lr_scheduler.PolynomialLR(o, 20, power=1), 20)
    assert list(map(LinearSchedule(22, warmup=2), range(22))) == pytest.approx([0.5, 1, *line])
    cuts = rates(lambda o: lr_scheduler.MultiStepLR(o, [6, 15], 0.1), 20)
    assert list(map(MultiStepSchedule([2, 5], steps_per_epoch=3), range(20))) == pytest.approx(list(cuts))
