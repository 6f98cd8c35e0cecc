import numpy as np
import pytest
import torch

import batchlab
from batchlab.data import in_memory
from batchlab.models import Adapter, ConvNet
from tests.support import losses, outcome, write_voices

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def base(pictures, tmp_path_factory):
    batchlab.train(*pictures, "trainer.steps=3", "batch_size=16", folder=(folder := tmp_path_factory.mktemp("base")))
    return folder


@pytest.mark.parametrize("hidden", [None, 5])
def test_it_starts_as_the_identity_and_learns_alike_in_any_unit(hidden):
    adapter, x = Adapter((7,), hidden=hidden, dropout=0.5), torch.randn(4, 7)
    assert torch.equal(adapter(x), x)
    for parameter in adapter.eval().parameters():
        torch.nn.init.normal_(parameter)
    assert not torch.allclose(adapter(x), x)
    torch.testing.assert_close(adapter(1000 * x) / 1000, adapter(x))


def test_on_vectors_it_starts_from_their_scores_and_improves_on_them(vectors, tmp_path):
    result = batchlab.train(*vectors, "model=adapter", "model.scale=1", "trainer.steps=200", folder=tmp_path)
    assert result["initial_validation"] == result["raw_validation"]
    assert result["validation"]["map_at_r"] > result["raw_validation"]["map_at_r"] + 0.1


def test_it_standardises_by_degrees_and_blows_up_no_idle_feature():
    x = torch.randn(500, 5) * torch.tensor([1000, 2, 2, 1e-9, 0]) + 7 * torch.tensor([1, 1, 1, 0, 1])
    adapter = Adapter((5,), standardize=True)
    adapter.calibrate(x)
    assert torch.equal(adapter(x), x)
    adapter.standardizer.blend.data.fill_(9)
    median = x[:, :4].std(dim=0).median()
    torch.testing.assert_close(adapter(x).std(dim=0), torch.tensor([median, median, median, 10 * x[:, 3].std(), 0]))
    torch.testing.assert_close(adapter(x).mean(dim=0), torch.zeros(5))


def test_the_default_learns_from_features_in_unequal_units(tmp_path):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(60), 12)
    x = np.c_[rng.normal(size=(60, 6))[y] + 0.2 * rng.normal(size=(720, 6)), rng.normal(5000, 1000, (720, 2))]
    raw, trained = (
        batchlab.train(f"trainer.steps={n}", data=in_memory(x, y), folder=tmp_path / f"{n}") for n in (0, 300)
    )
    assert raw["test"]["map_at_r"] < 0.1
    assert trained["test"]["map_at_r"] > 0.8


def test_vectors_that_validate_perfectly_are_left_as_they_are(tmp_path):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(40), 6)
    x = rng.normal(size=(40, 32))[y] + 0.01 * rng.normal(size=(240, 32))
    result = batchlab.train("trainer.steps=50", data=in_memory(x, y), folder=tmp_path)
    assert (result["validation"]["map_at_r"], result["best_step"]) == (1, 0)
    np.testing.assert_allclose(batchlab.load(tmp_path).embed(x), x / np.linalg.norm(x, axis=1)[:, None], atol=1e-6)


def test_features_that_are_computed_once_train_as_those_of_every_step(base, pictures, tmp_path, monkeypatch):
    seen, forward = [], ConvNet.forward
    monkeypatch.setattr(ConvNet, "forward", lambda self, x: seen.append(len(x)) or forward(self, x))
    common = *pictures, "model=adapter", f"model.weights={base}", "trainer.steps=30", "trainer.eval_every=5"
    common += "trainer.precision=fp32", "batch_size=16"
    once = batchlab.train(*common, folder=tmp_path / "once")
    assert 192 <= sum(seen) < 192 + 16
    each = batchlab.train(*common, "dataset.train_transform={_target_:torch.nn.Identity}", folder=tmp_path / "each")
    assert sum(seen) > 192 + 30 * 16
    np.testing.assert_allclose(*(np.array(losses(tmp_path / name), float) for name in ("once", "each")), atol=1e-3)
    assert once["test"] == pytest.approx(each["test"], abs=1e-3)


def test_its_backbone_stays_as_it_was_and_the_run_needs_no_other_folder(base, pictures, tmp_path):
    settings = *pictures, "model=adapter", f"model.weights={base}", "schedule=constant", "dataset.validation=none"
    for name, budgets in (("whole", [6]), ("resumed", [3, 6])):
        for steps in budgets:
            batchlab.train(*settings, f"trainer.steps={steps}", "augment=affine", folder=tmp_path / name)
    assert outcome(tmp_path / "whole") == outcome(tmp_path / "resumed")
    adapted, original = batchlab.load(tmp_path / "whole"), batchlab.load(base)
    for name, tensor in original._run.network.state_dict().items():
        assert torch.equal(adapted._run.network.backbone.state_dict()[name], tensor)
    picture = np.random.default_rng(0).random((12, 12, 3))
    assert 0.5 < (adapted.embed(picture) @ original.embed(picture).T).item() < 0.9999


def test_it_adapts_a_speaker_model(tmp_path):
    write_voices(tmp_path / "voices", [f"s{speaker:02}/{n}.wav" for speaker in range(24) for n in range(3)])
    data = "dataset=audio_folder", f"dataset.root={tmp_path}/voices", "trainer.steps=2", "batch_size=16"
    first = batchlab.train(*data, "dataset.crop_frames=20", "model=tdnn", "model.width=8", folder=tmp_path / "base")
    adapted = batchlab.train(*data, "model=adapter", f"model.weights={tmp_path}/base", folder=tmp_path / "run")
    assert adapted["initial_validation"] == pytest.approx(first["validation"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Images need a backbone"),
        (["model.backbone={base}"], "is a run. Use model.weights="),
        (["model.weights={base}", "model.backbone_lr_factor=0.1"], "is frozen"),
    ],
)
def test_mistakes_are_named(base, pictures, tmp_path, words, message):
    with pytest.raises(batchlab.UserError, match=message):
        batchlab.train(*pictures, "model=adapter", *(word.format(base=base) for word in words), folder=tmp_path)
