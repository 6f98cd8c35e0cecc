"""Averaged weights, and the large-margin phase, in whole runs."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import batchlab
from batchlab.data import image_folder
from batchlab.data.splits import split_corpus
from batchlab.errors import UserError
from batchlab.training.trainer import Trainer
from tests.support import history, losses, outcome, write_voices

pytestmark = pytest.mark.slow

SHORT = ["trainer.steps=7", "trainer.eval_every=2", "trainer.checkpoint_every=1", "trainer.precision=fp32"]
LARGE_MARGIN = [
    "large_margin.steps=4",
    "large_margin.crop_frames=30",
    "large_margin.margin=0.4",
    "large_margin.scale=20",
]


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    write_voices(root := tmp_path_factory.mktemp("voices"), [f"s{s:02}/{n}.wav" for s in range(6) for n in range(5)])
    model = ["model=tdnn", "model.width=8", "model.n_mels=20", "batch_size=8"]
    return ["dataset=audio_folder", f"dataset.root={root}", "dataset.crop_frames=20", *model, *SHORT]


@pytest.fixture(autouse=True)
def few_batches(monkeypatch):
    monkeypatch.setattr("batchlab.training.trainer.BATCHES_FOR_BATCH_NORM", 6)


def watching(monkeypatch, see):
    step = Trainer.step

    def watched(self, batch):
        queued = step(self, batch)
        see(self, batch)
        return queued

    monkeypatch.setattr(Trainer, "step", watched)


@pytest.mark.parametrize(
    ("key", "shares"), [("ema=0.8", 0.8 ** np.arange(6, -1, -1)), ("average_last=3", [0, 0, 0, 1, 0, 1, 1])]
)
def test_the_saved_weights_are_the_average_and_training_is_left_as_it_is(voices, tmp_path, monkeypatch, key, shares):
    batchlab.train(*voices, "dataset.validation=none", folder=tmp_path / "plain")
    seen = []
    watching(monkeypatch, lambda trainer, _: seen.append(trainer.state.model.head[1].weight.detach().numpy().copy()))
    batchlab.train(*voices, "dataset.validation=none", f"trainer.{key}", folder=tmp_path / "run")
    saved = load_file(tmp_path / "run/weights.safetensors")["head.1.weight"]
    assert saved.numpy() == pytest.approx(np.average(seen, axis=0, weights=shares), abs=1e-6)
    assert losses(tmp_path / "run") == losses(tmp_path / "plain")


@pytest.mark.parametrize("frozen", [False, True])
def test_batch_norm_is_measured_on_the_averaged_weights_unless_it_is_frozen(pictures, tmp_path, frozen):
    keys = ["augment=none", "dataset.validation=none", "trainer.ema=0.9", "optimizer.lr=0.1", "batch_size=52"]
    batchlab.train(*pictures, *SHORT, *keys, f"model.freeze_batch_norm={frozen}", folder=tmp_path)
    model, inputs = batchlab.load(tmp_path), []
    norm = next(layer for layer in model._run.network.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    norm.register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
    root = pictures[1].partition("=")[2]
    model.embed(
        [f"{root}/{name}" for name in split_corpus(image_folder(root, class_depth=2), validation=0).train.classes]
    )
    expected = torch.zeros(norm.num_features) if frozen else torch.cat(inputs).mean(dim=(0, 2, 3))
    torch.testing.assert_close(norm.running_mean, expected, atol=1e-4, rtol=0)


def test_the_large_margin_phase_follows_the_budget_with_its_own_crops_margin_and_rate(voices, tmp_path, monkeypatch):
    batchlab.train(*voices, folder=tmp_path / "plain")
    seen = []
    watching(
        monkeypatch,
        lambda trainer, batch: seen.append(
            (batch.inputs.shape[1], trainer.state.loss.classes.margin, trainer.state.loss.classes.scale)
        ),
    )
    assert batchlab.train(*voices, *LARGE_MARGIN, folder=tmp_path / "run")["steps"] == 11
    assert seen == [(3440, 0.1, 16)] * 7 + [(5040, 0.4, 20)] * 4
    assert losses(tmp_path / "run")[:7] == losses(tmp_path / "plain")
    rates = [float(row["lr"]) for row in history(tmp_path / "run")[7:]]
    assert rates == pytest.approx(0.0003 * (1 + np.cos(np.arange(4) * np.pi / 4)) / 2)


@pytest.mark.parametrize("key", ["trainer.ema=0.8", "trainer.average_last=4"])
def test_a_run_that_is_stopped_in_either_phase_resumes_exactly(voices, tmp_path, monkeypatch, key):
    keys, stops = [*voices, *LARGE_MARGIN, key, "augment=specaugment"], [10, 8, 7]
    batchlab.train(*keys, folder=tmp_path / "whole")

    def stop(trainer, _):
        if stops and trainer.state.step == stops[-1]:
            raise KeyboardInterrupt(stops.pop())

    watching(monkeypatch, stop)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            batchlab.train(*keys, folder=tmp_path / "stopped")
    batchlab.train(*keys, folder=tmp_path / "stopped")
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "whole")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("trainer.average_last=5", "7 steps have 4"),
        ("trainer.average_last=2 trainer.ema=0.9", "two averages"),
        ("large_margin.steps=2 large_margin.margin=0.5 loss=supcon", "no classifier with a margin"),
        ("large_margin.steps=2 large_margin.crop_frames=50", "is for audio"),
    ],
)
def test_what_could_not_work_is_refused(vectors, tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        batchlab.train(*vectors, *SHORT, *keys.split(), folder=tmp_path)
