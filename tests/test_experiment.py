"""Whole runs, in this process."""

import re

import numpy as np
import pytest
import torch
import yaml
from torch.utils.data import TensorDataset

import batchlab
from batchlab.config.compose import config_groups
from batchlab.data import in_memory
from tests.support import choices_for_classes, history, losses, metrics, uncalibrated, write_images

pytestmark = pytest.mark.slow
GROUPS = {group: choices_for_classes(group) for group in config_groups()}
TESTED_ELSEWHERE = "tdnn|ecapa|resnetse|speaker|musan|specaugment|onnx|huggingface|adapter|^text"
FOR_IMAGES = {
    group: [name for name in GROUPS[group] if not re.search(TESTED_ELSEWHERE, name)] for group in ("model", "augment")
}


@pytest.fixture
def train(tmp_path):
    def run(*overrides, name="run", **options):
        return batchlab.train(*overrides, folder=tmp_path / name, **options)

    return run


@pytest.fixture(scope="module")
def untrained(vectors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    return batchlab.train(*vectors, "model=mlp", "trainer.steps=0", folder=folder)["test"]


@pytest.mark.parametrize(
    "choice", [f"{group}={name}" for group in ("sampler", "loss", "optimizer", "schedule") for name in GROUPS[group]]
)
def test_every_shipped_choice_learns(train, vectors, untrained, choice):
    steps = 200 if choice in ("loss=proxy_anchor", "schedule=exponential") else 70
    result = train(*vectors, choice, f"trainer.steps={steps}", "trainer.eval_every=35", "model=mlp", "model.hidden=[]")
    assert result["test"]["map_at_r"] > untrained["map_at_r"] + 0.15


@pytest.mark.parametrize("choice", [f"{group}={name}" for group, names in FOR_IMAGES.items() for name in names])
def test_every_shipped_choice_for_images_runs(train, pictures, choice, tmp_path):
    cheaper = {"model=timm": ["model.pretrained=false"], "model=iresnet": ["model.depth=18"]}.get(choice, [])
    stateless = (
        "optimizer=sgd",
        "optimizer.momentum=0",
        "optimizer.lr=0.001",
    )  # A large model's moments are slow to save.
    result = train(*pictures, choice, *cheaper, *stateless, "trainer.steps=2", "batch_size=8", "trainer.precision=fp32")
    assert (result["status"], len(history(tmp_path / "run"))) == ("finished", 2)


@pytest.mark.usefixtures("plots")
def test_the_run_folder_is_complete_and_its_weights_give_its_scores(train, pictures, tmp_path):
    result, folder = (
        train(*pictures, "sampler=meta", "seed=3", "trainer.steps=7", "trainer.eval_every=3"),
        tmp_path / "run",
    )
    files = {"config.yaml", "history.csv", "weights.safetensors", "checkpoint.pt", "train.log", "metrics.json"}
    files |= {"test_detail.json", "curves.png", "det.png", "mistakes.csv", "mistakes.png"}
    files |= {"request.json", ".lock", "model.json", "calibration.safetensors", "trained_on.safetensors"}
    assert {path.name for path in folder.iterdir()} == files
    assert metrics(folder) == result
    assert result | {"format": 1, "status": "finished", "sampler": "meta", "seed": 3, "steps": 7} == result
    assert result["items_per_second"] == pytest.approx(7 * 64 / result["train_seconds"], rel=0.05)
    assert result["protocol"]["test"] | {"items": 36, "pairs": "all", "target_pairs": 90} == result["protocol"]["test"]
    assert [row["step"] for row in history(folder)] == list("1234567")
    assert result["validation"]["map_at_r"] == max(float(row["val_map_at_r"] or 0) for row in history(folder))
    assert result["diagnostics"] | {"steps": 7, "repeats": 0, "anchors_with_positive": 1} == result["diagnostics"]
    assert torch.load(folder / "checkpoint.pt", weights_only=True)["step"] == 7

    config = yaml.safe_load((folder / "config.yaml").read_text())
    assert (config["batch_size"], config["sampler"]["samples_per_class"]) == (64, 4)
    assert config["model"]["_target_"] == "batchlab.models.ConvNet"
    again = train(*pictures, f"model.weights={folder}/weights.safetensors", "trainer.steps=0", name="again")
    assert (again["test"], again["validation"]) == (result["test"], result["validation"])


def test_a_seed_gives_the_same_run_with_any_number_of_workers(train, pictures, tmp_path):
    settings = [
        *pictures,
        "trainer.steps=8",
        "loss=triplet",
        "dataset.train_transform={_target_:torchvision.transforms.RandomRotation,degrees:20}",
    ]
    alone, helped = (train(*settings, f"loader.workers={n}", name=f"workers{n}") for n in (0, 2))
    other = train(*settings, "seed=1", name="other")
    assert losses(tmp_path / "workers0") == losses(tmp_path / "workers2") != losses(tmp_path / "other")
    assert alone["test"] == helped["test"]
    assert alone["identity"] == helped["identity"] != other["identity"]
    assert alone["data"] == other["data"]


def test_hard_departs_from_meta_once_it_has_neighbours_whatever_the_workers(train, vectors, tmp_path):
    settings = [*vectors, "trainer.steps=30", "batch_size=32"]
    train(*settings, "sampler=meta", name="meta")
    for workers in (0, 2):
        train(*settings, "sampler=hard", "sampler.refresh_every=3", f"loader.workers={workers}", name=f"hard{workers}")
    meta, alone, helped = (losses(tmp_path / name) for name in ("meta", "hard0", "hard2"))
    assert alone == helped
    assert alone[:6] == meta[:6]
    assert alone[6] != meta[6]


@pytest.mark.parametrize("sampler", ["balanced", "imbalanced", "m_per_class"])
def test_a_rare_class_labelled_with_floats_is_learnt(train, sampler, tmp_path):
    y = torch.tensor([1.0] * 980 + [0.0] * 20)
    x = torch.randn(1000, 8, generator=torch.Generator().manual_seed(0)) + 2 * y[:, None]
    torch.save({"x": x, "y": y}, tmp_path / "rare.pt")
    result = train("dataset=tensor", f"dataset.path={tmp_path}/rare.pt", f"sampler={sampler}", "trainer.steps=60")
    assert (result["data"]["split"], result["monitor"]) == ("items", "balanced_accuracy")
    assert result["test"]["balanced_accuracy"] > 0.85
    assert list(result["test"]["recall_per_class"]) == ["0", "1"]


def test_data_from_python_and_a_last_batch_of_one_image(train, tmp_path):
    images, labels = torch.rand(21, 1, 6, 6), torch.arange(21) % 3
    settings = ["sampler=random", "sampler.drop_last=false", "batch_size=17", "dataset.validation=none"]
    result = train(*settings, "trainer.epochs=3", data=in_memory(TensorDataset(images, labels)))
    assert [row["epoch"] for row in history(tmp_path / "run")] == list("001122")
    assert (result["validation"], result["best_step"]) == ({}, 6)


def test_given_folders_are_used_and_scoring_needs_no_training_data(train, tmp_path):
    for part in ("a", "b", "c"):
        write_images(tmp_path / part, [f"{part}{c}/{n}.png" for c in range(4) for n in range(ord(part) - 93)])
    settings = ["dataset=folder", f"dataset.test_root={tmp_path}/c", "dataset.image_size=12"]
    trained = train(*settings, f"dataset.root={tmp_path}/a", f"dataset.validation={tmp_path}/b", "trainer.steps=2")
    assert [trained["protocol"][part]["items"] for part in ("validation", "test")] == [20, 24]
    scored = train(*settings, "trainer.steps=0", f"model.weights={tmp_path}/run/weights.safetensors", name="scored")
    assert scored["test"] == uncalibrated(trained["test"])
    with pytest.raises(batchlab.UserError, match="no training data"):
        train(*settings, name="refused")


def test_a_diverging_run_fails_and_records_the_step(train, vectors, tmp_path):
    with pytest.raises(batchlab.UserError, match=r"at step (\d+)") as error:
        train(*vectors, "loss=softmax", "optimizer=sgd", "optimizer.lr=1e12")
    assert f"at step {len(history(tmp_path / 'run')) + 1}," in str(error.value)
    assert (metrics(tmp_path / "run")["status"], metrics(tmp_path / "run")["error"]) == ("failed", str(error.value))


def test_a_run_that_was_refused_may_be_written_over(train, vectors, tmp_path):
    with pytest.raises(batchlab.UserError):
        train(*vectors, "sampler=meta", "batch_size=7")
    assert metrics(tmp_path / "run")["status"] == "failed"
    assert "error" not in train(*vectors, "trainer.steps=1")


def test_runs_from_python_that_start_together_get_a_folder_each(vectors, tmp_path):
    for _ in range(2):
        batchlab.train(*vectors, "trainer.steps=0", f"hydra.run.dir={tmp_path}/${{now:noon}}")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["noon", "noon-2"]


def test_hierarchical_on_flat_data_explains_how_to_supply_superclasses(train):
    with pytest.raises(batchlab.UserError, match=r"(?s)dataset\.class_depth=2.*dataset\.superclasses=.*superclass "):
        train("sampler=hierarchical", data=in_memory(np.eye(40), np.arange(40) % 4))


def test_the_default_data_is_learnt(train):
    result = train("trainer.steps=40")
    assert result["validation"]["map_at_r"] > 2 * result["initial_validation"]["map_at_r"]


def test_real_faces_are_learnt(train, real_data):
    settings = ["dataset=orl", f"dataset.root={real_data}", "dataset.split=items", "batch_size=32"]
    settings += ["dataset.image_size=24"]
    before, after = (train(*settings, f"trainer.steps={steps}", name=f"steps{steps}")["test"] for steps in (0, 100))
    assert after["eer"] < before["eer"] / 2


def test_a_run_says_when_most_positives_are_an_item_with_itself(tmp_path, capsys):
    y = np.r_[np.arange(200), np.arange(200, 240).repeat(4)]
    data = in_memory(np.random.default_rng(0).normal(size=(len(y), 4)), y)
    for sampler, warns in (("m_per_class", True), ("meta", False)):
        batchlab.train(f"sampler={sampler}", "trainer.steps=5", "batch_size=16", data=data, folder=tmp_path / sampler)
        assert ("are an item with itself" in capsys.readouterr().out) == warns
