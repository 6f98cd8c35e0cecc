"""A common setting is declared once, and stored runs need no word of a new one."""

import importlib

import pytest

from batchlab.config.compose import compose, plain_values
from batchlab.options.settings import conf_folder
from batchlab.runs.identity import flatten
from batchlab.runs.upgrade import FIRST_KEYS, IMPLIED, upgrade, upgrade_overrides, upgrade_words
from tests.support import REPOSITORY


def test_the_file_of_defaults_is_what_the_source_declares(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "scripts")
    written = importlib.import_module("write_defaults").defaults_text()
    assert (conf_folder() / "common.yaml").read_text() == written, "Run: make settings"


def test_a_config_of_the_first_release_gets_every_later_setting():
    today = plain_values(compose([]))
    first = {section: {name: today[section][name] for name in names.split()} for section, names in FIRST_KEYS.items()}
    upgraded = upgrade(first)
    assert all(upgraded[section].keys() == today[section].keys() for section in ("trainer", "evaluation", "loader"))
    assert (upgraded["dataset"]["split_version"], upgraded["dataset"]["vad"]) == (1, False)


def test_the_absence_of_a_key_still_means_what_it_did():
    """A default of these may change only with an entry in CHANGED_DEFAULTS."""
    empty = ["evaluation.groups", "evaluation.fpir", "trainer.loggers"]
    off = ["dataset.align", "dataset.vad", "sampler.across_recordings", "dataset.cv_fold", "large_margin.steps"]
    null = (
        "dataset.encoding dataset.validation_seed dataset.cv_folds dataset.test_sets dataset.detector dataset.channel "
        "dataset.enrollment dataset.metadata model.output_key trainer.clip_grad_norm trainer.ema trainer.average_last "
        "large_margin.crop_frames large_margin.margin large_margin.scale evaluation.gallery_size"
    )
    expected = {key: [] for key in empty} | dict.fromkeys(off, 0) | dict.fromkeys(null.split())
    expected |= {"large_margin.lr_factor": 0.1, "dataset.keep_together": ["recordings", "near_copies"]}
    expected |= {"dataset.ambiguous_labels": "ask", "dataset.shared_names": "ask"}
    assert {key: IMPLIED[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("before", "today"),
    [
        ("-m experiment=lfw,lfw_aligned,orl dataset=lfw", "-m experiment=retired/lfw,lfw,orl dataset=lfw"),
        ("+experiment=speechocean762_best", "+experiment=speechocean762"),
        ("trainer.tensorboard=true seed=1", "trainer.loggers=[tensorboard] seed=1"),
        ("trainer.tensorboard=false seed=1", "seed=1"),
        ("trainer.loggers=[mlflow] trainer.tensorboard=true", "trainer.loggers=[tensorboard,mlflow]"),
        ("trainer.loggers=[] trainer.tensorboard=true", "trainer.loggers=[tensorboard]"),
        ("trainer.loggers=[tensorboard] trainer.tensorboard=true", "trainer.loggers=[tensorboard]"),
    ],
)
def test_stored_commands_get_todays_words(before, today):
    assert upgrade_words(before.split()) == today.split()


def test_a_stored_run_keeps_its_tensorboard_and_is_upgraded_once():
    stored, words = {"trainer": {"tensorboard": True}}, ["experiment=lfw_aligned"]
    assert flatten(config := upgrade(stored))["trainer.loggers"] == ["tensorboard"]
    assert "tensorboard" not in config["trainer"]
    assert upgrade_overrides(upgrade_overrides(words, stored), config) == ["experiment=lfw"]
