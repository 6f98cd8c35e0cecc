"""The classifier that comes with `model.weights`. With a rate of 0, a run ends with the one that it began with."""

import pytest
import torch

import batchlab
from batchlab.models import SmallTDNN
from tests.support import write_voices

pytestmark = pytest.mark.slow

SMALL = ["model=tdnn", "model.width=8", "model.embedding_dim=4", "dataset.crop_frames=20", "batch_size=4"]


@pytest.fixture
def train(tmp_path):
    write_voices(tmp_path / "wav", [f"{s}/{n}.wav" for s in ("s01", "s01-02", "s03") for n in range(4)])

    def run(name, *keys):
        data = ["dataset=audio_folder", f"dataset.root={tmp_path}/wav", "dataset.validation=none", "trainer.steps=1"]
        batchlab.train(*data, *SMALL, *keys, folder=tmp_path / name)
        loss = torch.load(tmp_path / name / "checkpoint.pt")["loss"]
        return loss.get("weight", loss.get("classes.weight")), (tmp_path / name / "train.log").read_text()

    return run


def test_a_runs_classifier_is_kept_class_by_class_whatever_the_loss(train, tmp_path):
    first, _ = train("first", "dataset.speeds=[0.9,1]")  # s01, s01-02, s01-02@0.9, s01@0.9, s03, s03@0.9
    keys = [f"model.weights={tmp_path}/first", "loss=aamsoftmax", "optimizer.lr=0"]
    kept, log = train("same", *keys)
    assert torch.equal(kept, first[[0, 1, 4]])
    assert "for 3 of the 3 classes.\n" in log
    kept, log = train("more", *keys, "dataset.speeds=[1,1.1]")
    assert torch.equal(kept[[0, 1, 4]], first[[0, 1, 4]])
    assert "for 3 of the 6 classes. The others start anew." in log
    assert "no classifier for these 3 classes" in train("other", *keys, "dataset.speeds=[1.1]")[1]
    (tmp_path / "first/checkpoint.pt").unlink()
    assert f"starts anew.\n  {tmp_path}/first: it is kept in checkpoint.pt" in train("bare", *keys)[1]


@pytest.mark.parametrize(("name", "rows"), [("projection.weight", 9), ("__L__.W", 3), ("projection.weight", 5)])
def test_a_toolkits_classifier_is_kept_if_it_has_as_many_speakers(train, tmp_path, name, rows):
    theirs = torch.randn(rows, 4)
    torch.save(SmallTDNN(4, width=8).state_dict() | {name: theirs.T if "W" in name else theirs}, tmp_path / "avg.pt")
    kept, log = train("run", f"model.weights={tmp_path}/avg.pt", "optimizer.lr=0")
    assert torch.equal(kept, theirs[:3]) == ("sorted order" in log) == ("starts anew" not in log) == (rows != 5)
