import numpy as np
import pytest
import yaml

import batchlab
from batchlab.builders.data import build_splits
from batchlab.cli import main
from batchlab.config import rule
from batchlab.config.auto import resolve_auto, resolve_model, resolve_training
from batchlab.config.compose import compose, plain_values, read_choices
from batchlab.config.validate import Config
from batchlab.data import in_memory
from batchlab.runs.identity import flatten
from batchlab.samplers.sizes import auto_group_size
from tests.support import metrics, outcome, write_voices


def test_each_auto_is_resolved_into_a_new_config(pictures):
    values = plain_values(compose([*pictures, "augment=auto", "sampler=m_per_class", "loss=default"]))
    config = Config(values, {"model": "auto"})
    resolved = resolve_auto(config, build_splits(config))
    assert (config.values, config.choices) == (values, {"model": "auto"})
    now = flatten(resolved.values)
    assert {key: now[key] for key, value in flatten(values).items() if now[key] != value} == {
        "batch_size": 64,
        "group_size": 4,
        "sampler.samples_per_class": 4,
        "sampler.across_recordings": False,
        "model.embedding_dim": 128,
        "model.backbone_lr_factor": 1,
        "optimizer.lr": 0.003,
        "trainer.steps": 300,  # 100 epochs of 132 pictures are 207 steps.
        "trainer.eval_every": 200,
        "dataset.split": "classes",
        "trainer.monitor": "map_at_r",
        "model._target_": "batchlab.models.ConvNet",
        "augment._target_": "batchlab.data.ImageAugment",
    }


@pytest.mark.parametrize(
    ("classes", "size", "batch_size", "expected"),
    [
        (6, 100, None, 32),
        (6, 100, 64, 32),
        (6, 100, 16, 4),
        (6, 100, 100, 20),
        (6, 100, 4, 2),
        (99, 9, 30, 5),
        (99, 3, 9, 3),
    ],
)
def test_the_group_size_makes_the_batch_that_was_asked_for(classes, size, batch_size, expected):
    assert auto_group_size(np.full(classes, size), batch_size) == expected


def resolved(overrides, sizes=(10,) * 100, shape=(1, 4, 4), recordings=None):
    """The settings and choices for training data with classes of these sizes."""
    words = ["dataset=tensor", "trainer.monitor=map_at_r", *overrides.split()]
    composed, y = compose(words), np.repeat(np.arange(len(sizes)), sizes)
    config = Config(plain_values(composed), read_choices(composed.hydra), words)
    items = in_memory(np.zeros((len(y), *shape), np.float32), y, recordings=recordings).items
    config = resolve_training(resolve_model(config, items.source.modality), items)
    return flatten(config.values) | dict(config.choices)


@pytest.mark.parametrize(
    ("overrides", "data", "expected"),
    [
        ("", {}, "sampler=distinct group_size=2 batch_size=128 loss=default loss.class_weight=0.5 optimizer.lr=0.003"),
        ("", {}, "model=convnet trainer.steps=600 trainer.eval_every=200 sampler.across_recordings=false"),
        ("", {"sizes": [2] * 20 + [1] * 80}, "sampler.small_classes=drop batch_size=32"),
        ("", {"sizes": [2] * 20 + [1] * 81}, "sampler.small_classes=repeat batch_size=128"),
        ("", {"sizes": [50, 1, 1]}, "sampler.small_classes=repeat"),
        ("", {"sizes": [5000, 3, 40]}, "group_size=2 batch_size=128"),
        ("", {"sizes": [10] * 25}, "trainer.steps=200"),
        ("", {"sizes": [100] * 10_000, "shape": (1, 1, 1)}, "trainer.steps=23500 trainer.eval_every=1175"),
        ("", {"recordings": np.arange(1000) % 2}, "sampler.across_recordings=true"),
        ("", {"shape": (8,)}, "model=adapter loss.class_weight=0.1 optimizer.lr=0.01 trainer.eval_every=50"),
        ("trainer.monitor=auto", {"shape": (8,)}, "optimizer.lr=0.001"),
        ("model.embedding_dim=4", {"shape": (8,)}, "model=mlp model.embedding_dim=4 optimizer.lr=0.003"),
        ("+model.hidden=[9]", {"shape": (8,)}, "model=mlp model.embedding_dim=128"),
        ("model._target_=batchlab.models.MLP", {"shape": (8,)}, "model.embedding_dim=128"),
        ("loss=supcon", {}, "sampler=distinct group_size=4"),
        ("loss=multi_similarity", {}, "group_size=4"),
        ("loss=arcface", {}, "group_size=2"),
        ("loss.margin=0.3 loss.memory=9", {}, "loss=default loss.margin=0.3 loss.memory=9"),
        ("loss.class_weight=3 optimizer.lr=0.5 group_size=3", {}, "loss.class_weight=3 optimizer.lr=0.5 group_size=3"),
        ("batch_size=40", {"sizes": [1] * 9 + [3] * 10}, "sampler=m_per_class sampler.small_classes=repeat"),
        ("sampler=meta", {"recordings": np.arange(1000) % 2}, "group_size=4 sampler.across_recordings=false"),
        ("trainer.epochs=2", {}, "trainer.steps=null trainer.epochs=2"),
        ("model=timm", {}, "loss.class_weight=2 model.backbone_lr_factor=1 trainer.eval_every=50"),
        ("model=timm model.name=vit_tiny_patch16_224", {}, "model.backbone_lr_factor=0.003 optimizer.lr=0.003"),
        ("model=huggingface", {}, "model.backbone_lr_factor=0.003"),
        ("model=huggingface optimizer.lr=0.00001", {}, "model.backbone_lr_factor=1"),
        ("model=huggingface model.pretrained=false", {}, "model.backbone_lr_factor=1 loss.class_weight=0.5"),
    ],
)
def test_the_rule_is_the_one_in_the_manual(overrides, data, expected):
    wanted = {key: yaml.safe_load(value) for key, value in (word.split("=") for word in expected.split())}
    found = resolved(overrides, **data)
    assert {key: found[key] for key in wanted} == wanted


def test_voices_get_more_of_the_classifier(tmp_path):
    write_voices(tmp_path, [f"id{speaker:02}/{clip}.wav" for speaker in range(4) for clip in range(6)])
    config = Config(plain_values(compose(["dataset=audio_folder", f"dataset.root={tmp_path}"])), {})
    assert resolve_auto(config, build_splits(config)).values["loss"]["class_weight"] == 2


def test_a_run_says_and_stores_what_it_chose_and_those_values_repeat_it(vectors, tmp_path, capsys):
    result = batchlab.train(*vectors, "trainer.steps=5", folder=tmp_path / "auto")
    (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("auto: ")]
    assert "model=adapter loss.class_weight=0.1 optimizer.lr=0.01 (an adapter starts from its input)" in line
    stored = flatten(yaml.safe_load((tmp_path / "auto/config.yaml").read_text()))
    assert [key for key in rule.RULE if stored[key] == "auto"] == []
    words = [f"{key}={(stored | result['choices'])[key]}" for key in result["auto"]]
    assert batchlab.train(*vectors, "trainer.steps=5", "loss=default", *words, folder=tmp_path / "typed")["auto"] == {}
    assert outcome(tmp_path / "typed") == outcome(tmp_path / "auto")


@pytest.mark.slow
def test_a_run_keeps_its_values_under_another_rule_and_its_steps_can_grow(vectors, tmp_path, monkeypatch):
    monkeypatch.setattr(rule, "MOST_EPOCHS", 1)
    assert batchlab.train(*vectors, folder=tmp_path)["steps"] == 100
    monkeypatch.setitem(rule.RULE, "optimizer.lr", lambda config, data: rule.Choice(9, "a later rule"))
    assert main(["resume", str(tmp_path), "trainer.steps=99"]) == 2
    assert main(["resume", str(tmp_path), "trainer.steps=110"]) == 0
    assert (metrics(tmp_path)["steps"], metrics(tmp_path)["auto"]["optimizer.lr"]) == (110, rule.ADAPTS)
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["optimizer"]["lr"] == 0.01


@pytest.mark.slow
def test_photos_from_scratch_are_pointed_to_the_recipe_once(pictures, vectors, tmp_path, capsys):
    def mentions(*words):
        assert main([*words]) == 0
        return capsys.readouterr().out.count("experiment=photos")

    small = ["train", *pictures, "trainer.steps=1", "batch_size=8"]
    assert mentions(*small, f"hydra.run.dir={tmp_path}/a") == 1
    assert mentions("resume", f"{tmp_path}/a", "trainer.steps=2") == 0
    assert mentions(*small, f"model.weights={tmp_path}/a", f"hydra.run.dir={tmp_path}/b") == 0
    assert mentions(*small, "dataset.channels=1", f"hydra.run.dir={tmp_path}/c") == 0
    assert mentions(*small, "seed=0,1", "-m", f"hydra.sweep.dir={tmp_path}/d") == 1
