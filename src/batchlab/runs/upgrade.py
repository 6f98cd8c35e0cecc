"""Reading the settings that an earlier release stored. No other module knows how the releases differ."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from batchlab.options.wording import as_typed


class Change(NamedTuple):
    before: Any
    now: Any


CHANGED_DEFAULTS = {
    "dataset.split_version": Change(1, 2),
    "dataset.boxes": Change(False, True),
    "evaluation.balance_classes": Change(False, "auto"),
    "evaluation.across_recordings": Change(False, True),
    "evaluation.min_false_accepts": Change(0, 1),
}
"""The settings with which batchlab 0.1 behaved otherwise than today's defaults do."""
IMPLIED: dict[str, Any] = {key: change.before for key, change in CHANGED_DEFAULTS.items()} | {
    "dataset.encoding": None,
    "dataset.validation_seed": None,
    "dataset.cv_folds": None,
    "dataset.cv_fold": 0,
    "dataset.keep_together": ["recordings", "near_copies"],
    "dataset.ambiguous_labels": "ask",
    "dataset.shared_names": "ask",
    "dataset.recordings": None,
    "dataset.test_sets": None,
    "dataset.align": False,
    "dataset.detector": None,
    "dataset.channel": None,
    "dataset.vad": False,
    "dataset.span_unit": "auto",
    "dataset.enrollment": None,
    "dataset.metadata": None,
    "sampler.across_recordings": False,
    "sampler.clusters": None,
    "sampler.cluster_every": 50,
    "model.output_key": None,
    "loss.memory": 0,
    "loss.memory_warmup": 0,
    "loss.memory_align": True,
    "trainer.clip_grad_norm": None,
    "trainer.loggers": [],
    "trainer.winograd": True,
    "trainer.ema": None,
    "trainer.average_last": None,
    "large_margin.steps": 0,
    "large_margin.crop_frames": None,
    "large_margin.margin": None,
    "large_margin.scale": None,
    "large_margin.lr_factor": 0.1,
    "evaluation.groups": [],
    "evaluation.fpir": [],
    "evaluation.gallery_size": None,
}
"""Each key that a stored config may lack, with the value that its absence stands for. Never change a value here."""
PAIR_LOSSES = ("AngleProto", "Default", "GE2E", "PML", "Proto", "SoftmaxProto", "SupCon", "Triplet")
OPTION_OF = {
    "dataset.recordings": ("batchlab.data.table", "batchlab.data.tensor_file"),
    **dict.fromkeys(("dataset.boxes", "dataset.span_unit"), ("batchlab.data.table",)),
    **dict.fromkeys(("sampler.clusters", "sampler.cluster_every"), ("batchlab.samplers.HierarchicalSampler",)),
    **dict.fromkeys(
        ("loss.memory", "loss.memory_warmup", "loss.memory_align"),
        tuple(f"batchlab.losses.{name}Loss" for name in PAIR_LOSSES),
    ),
}
"""The `_target_`s that take a key, for the keys that are not common to all."""


def upgrade(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored config, or some sections of one, with today's keys and the behaviour that it had."""
    config = copy.deepcopy(dict(stored))
    if "split_version" in config.get("dataset", ()):  # Every config since 0.2 has it.
        return config
    for key, value in IMPLIED.items():
        section, name = key.split(".")
        values = config.setdefault(section, {})
        if key not in OPTION_OF or values.get("_target_") in OPTION_OF[key]:
            values.setdefault(name, copy.copy(value))
    return config


def without_implied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `upgrade` on flat settings, so that their digest is the same in every release."""
    return {key: value for key, value in settings.items() if (key, value) not in IMPLIED.items()}


def with_former_defaults(config: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Return a newly composed config as batchlab 0.1 would have composed it, for a folder which that release began."""
    typed = {word.lstrip("+").partition("=")[0] for word in overrides}
    return _replaced(
        config, {key: (now, before) for key, (before, now) in CHANGED_DEFAULTS.items() if key not in typed}
    )


def with_present_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return an upgraded config with today's defaults in place of its own, for data that its run never saw."""
    return _replaced(config, CHANGED_DEFAULTS)


def former_overrides(config: Mapping[str, Any], overrides: Sequence[str]) -> list[str]:
    """Return what has to be typed today, beside a run's own `overrides`, to get its upgraded config."""
    if not has_former_defaults(config, overrides):
        return []
    settings = {key: config[key.partition(".")[0]].get(key.partition(".")[2]) for key in CHANGED_DEFAULTS}
    return [f"{key}={as_typed(value)}" for key, value in settings.items() if value == CHANGED_DEFAULTS[key].before]


def has_former_defaults(config: Mapping[str, Any], overrides: Sequence[str]) -> bool:
    """Return True if an upgraded config is that of a run which batchlab 0.1 began, or of a job in such a sweep."""
    typed = any(word.lstrip("+").startswith("dataset.split_version=") for word in overrides)
    return config["dataset"]["split_version"] == 1 and not typed


def _replaced(config: Mapping[str, Any], changes: Mapping[str, tuple[Any, Any]]) -> dict[str, Any]:
    changed = copy.deepcopy(dict(config))
    for key, (old, new) in changes.items():
        section, name = key.split(".")
        if isinstance(values := changed.get(section), dict) and values.get(name) == old:
            values[name] = new
    return changed
