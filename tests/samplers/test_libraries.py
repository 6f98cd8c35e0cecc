"""The samplers under other libraries' loaders and trainers."""

import copy
from itertools import islice

import numpy as np
import pytest
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

from batchlab.samplers import MetaSampler
from tests.samplers.cases import ADAPTIVE
from tests.samplers.observing import build, train
from tests.support import python

LABELS = np.arange(40) % 5
pytestmark = pytest.mark.filterwarnings("ignore")


def meta():
    return MetaSampler(LABELS, 8)


def epochs(count):
    sampler = meta()
    return [batch for _ in range(count) for batch in sampler]


def test_the_samplers_need_neither_torch_nor_hydra():
    code = "import sys; from batchlab.samplers import *; list(MetaSampler([0, 0, 1, 1], 4)); print(*sys.modules)"
    loaded = python("-c", code).stdout.split()
    assert "numpy" in loaded
    assert not {"torch", "hydra"} & set(loaded)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_torchdatas_loader_resumes_from_any_batch_and_from_between_epochs(workers):
    def loader():
        return StatefulDataLoader(range(40), batch_sampler=meta(), num_workers=workers)

    first, states, used = loader(), [], 0
    for _ in range(2):
        for _ in first:
            used += 1
            states.append((used, copy.deepcopy(first.state_dict())))
        states.append((used, copy.deepcopy(first.state_dict())))
    for used, state in states:
        resumed = loader()
        resumed.load_state_dict(state)
        batches = [
            batch.tolist() for _ in range(2) for batch in resumed
        ]  # The rest of the epoch, if any, and the next.
        assert len(batches) >= 5
        assert batches == epochs(4)[used : used + len(batches)]


@pytest.mark.parametrize("name", ADAPTIVE)
def test_without_workers_torchdatas_loader_resumes_what_a_sampler_has_observed(name):
    whole, stopped, resumed = (StatefulDataLoader(range(960), batch_sampler=build(name)) for _ in range(3))
    train(stopped.batch_sampler, islice(stopped, 21))
    resumed.load_state_dict(stopped.state_dict())
    assert train(resumed.batch_sampler, resumed, 21) == train(whole.batch_sampler, whole)[21:]


@pytest.mark.slow
def test_a_trainer_of_pml_takes_the_batches_as_they_are():
    from pytorch_metric_learning import losses, trainers

    model, seen = torch.nn.Linear(1, 2), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][:, 0].long().tolist()))
    trainers.MetricLossOnly(
        models={"trunk": model},
        optimizers={"trunk_optimizer": torch.optim.SGD(model.parameters())},
        batch_size=8,
        loss_funcs={"metric_loss": losses.ContrastiveLoss()},
        dataset=torch.utils.data.TensorDataset(torch.arange(40.0)[:, None], torch.from_numpy(LABELS)),
        sampler=meta(),
        data_device=torch.device("cpu"),
        dataloader_num_workers=1,
    ).train(num_epochs=3)
    assert seen == epochs(3)


@pytest.mark.slow
@pytest.mark.parametrize("when", [{"every_n_train_steps": 1}, {"every_n_epochs": 1}], ids=str)
def test_lightning_resumes_from_any_checkpoint(when, tmp_path):
    import lightning

    class Watching(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def train_dataloader(self):
            sampler = meta()
            sampler.set_step(self.global_step)
            return torch.utils.data.DataLoader(range(40), batch_sampler=sampler, num_workers=1)

        def training_step(self, batch):
            self.seen.append(batch.tolist())
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    def fit(checkpoint=None, **options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, **quiet, **options)
        trainer.fit(module := Watching(), ckpt_path=checkpoint)
        return module.seen

    saving = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when)
    assert fit(callbacks=[saving]) == epochs(3)
    for step in (2, 5, 6, 9, 10) if "every_n_train_steps" in when else (5, 10):
        assert fit(tmp_path / f"step={step}.ckpt", enable_checkpointing=False) == epochs(3)[step:]
