import shutil

import pytest
import yaml

import batchlab
from batchlab.cli import main
from tests.support import metrics

pytestmark = pytest.mark.slow

FRAMED = "dataset.image_size=[10,8] dataset.zoom=1.5 dataset.channels=1 model=mlp model.embedding_dim=5"


@pytest.fixture(scope="module")
def data(pictures):
    return [word for word in pictures if "image_size" not in word]


@pytest.fixture(scope="module")
def base(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    batchlab.train(*data, *FRAMED.split(), "evaluation.flip=true", "trainer.steps=5", "batch_size=16", folder=folder)
    return folder


@pytest.mark.parametrize("file", ["", "/weights.safetensors"])
def test_a_runs_weights_bring_its_model_and_framing(base, data, tmp_path, capsys, file):
    result = batchlab.train(*data, f"model.weights={base}{file}", "trainer.steps=0", folder=tmp_path)
    assert (result["test"], result["choices"]["model"]) == (metrics(base)["test"], "mlp")
    assert "dataset.zoom=1.5" in capsys.readouterr().out
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["dataset"]["zoom"] == 1.5


@pytest.mark.parametrize("zoom", [1, 2])
def test_a_setting_that_is_typed_wins_with_a_note_even_at_its_default(base, data, tmp_path, capsys, zoom):
    result = batchlab.train(*data, f"model.weights={base}", f"dataset.zoom={zoom}", "trainer.steps=0", folder=tmp_path)
    assert result["test"] != metrics(base)["test"]
    assert f"were trained with dataset.zoom=1.5, and this run sets dataset.zoom={zoom}" in capsys.readouterr().err


def test_a_run_that_inherited_is_extended_and_evaluated_with_the_same_settings(base, data, tmp_path):
    settings = *data, f"model.weights={base}", "schedule=constant", "batch_size=16"
    whole = batchlab.train(*settings, "trainer.steps=6", "trainer.eval_every=3", folder=tmp_path / "whole")
    batchlab.train(*settings, "trainer.steps=3", "trainer.eval_every=3", folder=(run := tmp_path / "run"))
    assert batchlab.train(*settings, "trainer.steps=6", "trainer.eval_every=3", folder=run)["test"] == whole["test"]
    assert main(["resume", str(run)]) == 0
    assert batchlab.load(run).evaluate()["test"]["eer"] == pytest.approx(whole["test"]["eer"])
    with pytest.raises(batchlab.UserError, match=r"holds a run with dataset.zoom=1.5"):
        batchlab.train(*settings, "trainer.steps=6", "trainer.eval_every=3", "dataset.zoom=1", folder=run)


def test_the_same_settings_in_other_words_draw_no_note(pictures, tmp_path, capsys):
    first = batchlab.train(*pictures, "trainer.steps=0", folder=tmp_path / "base")
    for side in ("12", "[12,12]"):
        words = f"model.weights={tmp_path}/base", f"dataset.image_size={side}", "trainer.steps=0"
        assert batchlab.train(*pictures, *words, folder=tmp_path / side)["test"] == first["test"]
    assert not capsys.readouterr().err


def test_an_option_of_the_model_that_is_typed_is_not_dropped(base, data, tmp_path):
    with pytest.raises(batchlab.UserError, match=r"\[5\], not \[7\]"):
        batchlab.train(*data, f"model.weights={base}", "model.embedding_dim=7", folder=tmp_path)


def test_code_that_a_run_names_is_not_imported_on_its_word(base, data, tmp_path):
    card = shutil.copytree(base, tmp_path / "base") / "model.json"
    card.write_text(card.read_text().replace("batchlab.models.MLP", "this.Model"))
    with pytest.raises(batchlab.UserError, match="run only if you name it"):
        batchlab.train(*data, f"model.weights={card.parent}", folder=tmp_path / "run")
