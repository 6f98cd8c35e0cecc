"""A bad option is the user's error, and a bug keeps its traceback, whoever wrote it."""

import pytest

import batchlab
from batchlab.models import MLP

MINE = f"{__name__}.Broken"


class Broken:
    def __init__(self, **options):
        int("a bug")


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"{group}._target_={MINE}" for group in ("dataset", "sampler", "model", "loss", "optimizer", "schedule")),
        f"dataset.transform={{_target_:{MINE}}}",
        f"dataset.transform={{_target_:torchvision.transforms.Compose,transforms:[{{_target_:{MINE}}}]}}",
        "model._target_=fails_on_import.Model",
    ],
)
def test_a_value_error_in_a_users_code_is_raised_as_it_is(vectors, tmp_path, monkeypatch, overrides):
    (tmp_path / "fails_on_import.py").write_text('int("a bug")')
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="invalid literal") as raised:
        batchlab.train(*vectors, "model=mlp", overrides, folder=tmp_path / "run")
    assert type(raised.value) is ValueError
    assert str(raised.traceback[-1].statement).strip() == 'int("a bug")'


def test_so_is_one_in_our_own(vectors, tmp_path, monkeypatch):
    monkeypatch.setattr(MLP, "__init__", Broken.__init__)
    with pytest.raises(ValueError, match="invalid literal") as raised:
        batchlab.train(*vectors, "model=mlp", folder=tmp_path)
    assert type(raised.value) is ValueError


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("optimizer.betas=[2,0.9]", "optimizer=adamw: Invalid beta"),
        ("optimizer=sgd optimizer.momentum=0 optimizer.nesterov=true", "optimizer=sgd: Nesterov"),
        ("dataset.transform={_target_:torchvision.transforms.RandomRotation,degrees:-5}", "must be positive"),
        ("dataset.transform={_target_:torchvision.transforms.Compose,transforms:[{_target_:no.Such}]}", "no.Such"),
        ("loss=pml loss.miner=BatchEasyHardMiner +loss.miner_options.pos_strategy=odd", "BatchEasyHardMiner refuses"),
    ],
)
def test_an_option_that_a_library_rejects_is_the_users_error(vectors, tmp_path, overrides, message):
    with pytest.raises(batchlab.UserError, match=message):
        batchlab.train(*vectors, *overrides.split(), folder=tmp_path)


def test_a_common_key_that_a_dataset_has_no_use_for_is_refused(tmp_path):
    with pytest.raises(batchlab.UserError, match=r"glyphs has no use for dataset.encoding. Use dataset.encoding=null"):
        batchlab.train("dataset=glyphs", "dataset.encoding=utf-8", folder=tmp_path)
