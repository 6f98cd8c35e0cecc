"""What a race does not compare is the same for all its candidates."""

from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import batchlab
from batchlab.cli import main
from batchlab.config.auto import resolve_auto
from batchlab.config.compose import compose, plain_values, read_choices
from batchlab.config.validate import Config
from batchlab.runs.identity import flatten
from batchlab.sweeps.sharing import share_settings
from tests.support import splits_of

pytestmark = pytest.mark.slow
QUICK = ["hydra/launcher=basic", "trainer.steps=2"]
NO_FINAL = "hydra.sweeper.final=false"
KEYS = "group_size batch_size sampler.across_recordings loss.class_weight optimizer.lr trainer.eval_every"


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("batchlab.report.document.Picture.png", b"")


def values_in(folder):
    configs = [flatten(yaml.safe_load(path.read_text())) for path in folder.glob("*/config.yaml")]
    return {key: {config[key] for config in configs if key in config} for key in KEYS.split()}


@pytest.mark.parametrize(
    ("compared", "labels", "shared"),
    [
        ("sampler=auto,meta", ["distinct", "meta"], "group_size=4"),
        ("sampler=auto loss=auto,supcon", ["default", "supcon"], "group_size=2"),
        (
            "sampler=auto model=mlp,adapter",
            ["adapter", "mlp"],
            "loss.class_weight=0.1 optimizer.lr=0.003 trainer.eval_every=50",
        ),
    ],
)
def test_candidates_agree_and_the_verdict_says_in_what(vectors, tmp_path, compared, labels, shared):
    (found,) = batchlab.race(*vectors, *QUICK, NO_FINAL, *compared.split(), margin=1e-6, max_runs=4, folder=tmp_path)[
        "comparisons"
    ]
    assert all(len(values) == 1 for values in values_in(tmp_path).values())
    assert sorted(found["candidates"] + found["ruled_out"]) == labels
    assert " ".join(found["overrides"][1:]) == shared
    assert found["text"].endswith(f"{shared}.")


def test_what_the_user_compares_or_sets_is_left_alone(vectors, tmp_path):
    words = ["sampler=distinct,meta", "group_size=3", "batch_size=12", "optimizer.lr=0.1,0.2"]
    batchlab.race(*vectors, *QUICK, NO_FINAL, *words, max_runs=4, folder=tmp_path)
    found = values_in(tmp_path)
    assert (found["group_size"], found["batch_size"], found["optimizer.lr"]) == ({3}, {12}, {0.1, 0.2})


def test_every_sampler_can_fill_the_shared_batch_on_every_split(tmp_path):
    # 32 of the training classes have a group of 4 on some splits, and fewer on others.
    y = np.repeat(np.arange(66), [5] * 46 + [2] * 20)
    np.savez(tmp_path / "tail.npz", x=np.random.default_rng(0).normal(size=(len(y), 8)), y=y)
    words = ["dataset=tensor", f"dataset.path={tmp_path}/tail.npz", *QUICK, "sampler=distinct,meta", "loss=supcon"]
    (found,) = batchlab.race(*words, NO_FINAL, margin=1e-6, max_runs=16, folder=tmp_path / "race")["comparisons"]
    assert (found["dropped"], values_in(tmp_path / "race")["batch_size"]) == ({}, {64})


def test_a_transformer_stays_slowed_down_under_a_shared_rate(pictures):
    def resolve(job):
        words = [*pictures, *job.values()]
        config = Config(plain_values(composed := compose(words)), read_choices(composed.hydra), words)
        return resolve_auto(config, splits), splits

    splits, models = splits_of(*pictures), [{"model": "model=adapter"}, {"model": "model=huggingface"}]
    jobs, _ = share_settings(SimpleNamespace(resolve=resolve), models, None, only_steps=False)
    configs = [resolve(job)[0] for job in jobs]
    assert [(each.values["optimizer"]["lr"], each.model.backbone_lr_factor) for each in configs] == [
        (0.003, 1),
        (0.003, 0.003),
    ]


def test_a_plain_sweep_is_labelled_by_what_was_typed_and_names_what_followed(vectors, tmp_path):
    assert main(["train", "-m", *vectors, *QUICK, "model=mlp,adapter", f"hydra.sweep.dir={tmp_path}"]) == 0
    (found,) = batchlab.compare(tmp_path)["comparisons"]
    assert sorted(found["candidates"]) == ["adapter", "mlp"]
    assert "They differ in initial weights" in (report := (tmp_path / "report.md").read_text())
    assert "learning rate (0.01 and 0.003)" in report or "learning rate (0.003 and 0.01)" in report
