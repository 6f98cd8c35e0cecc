"""Reading the settings that an earlier release stored. No other module knows how the releases differ."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from batchlab.options.settings import common_defaults
from batchlab.options.wording import as_typed, typed_keys


class Change(NamedTuple):
    before: Any
    now: Any


CHANGED_DEFAULTS = {
    "dataset.split_version": Change(1, 2),
    "dataset.boxes": Change(False, True),
    "evaluation.balance_classes": Change(False, "auto"),
    "evaluation.across_recordings": Change(False, True),
    "evaluation.min_false_accepts": Change(0, 1),
    "sampler.across_recordings": Change(False, "auto"),
    "model.standardize": Change(False, True),
}
"""The settings with which batchlab 0.1 behaved otherwise than today's defaults do, and which a config may lack."""
NOW_AUTO = {
    "sampler.small_classes": Change("repeat", "auto"),
    "sampler._target_": Change("batchlab.samplers.MPerClassSampler", "batchlab.samplers.DistinctSampler"),
    "model.embedding_dim": Change(128, "auto"),
    "model.scale": Change(0.1, None),
    "model.backbone_lr_factor": Change(1, "auto"),
    "loss.class_weight": Change(0.5, "auto"),
    "optimizer.lr": Change(0.003, "auto"),
    "trainer.steps": Change(600, "auto"),
    "trainer.eval_every": Change(200, "auto"),
}
"""The defaults that batchlab 0.1 had in every config, and that are resolved from the data today."""
CHANGED_IN_RECIPES = {"trainer.sync_batch_norm": Change(True, False)}
"""The settings that some recipes have gained since batchlab 0.1, and whose defaults are as they were."""
FIRST_KEYS = {
    "dataset": "split split_seed validation test on_error transform train_transform",
    "model": "weights backbone_lr_factor freeze_batch_norm",
    "trainer": "steps epochs device precision micro_batch_size compile eval_every checkpoint_every monitor",
    "loader": "workers cache cache_gb",
    "evaluation": "batch_size recall_at far target_prior eer max_pairs crops crop_frames subtract_mean as_norm "
    "items_per_class_mean flip all_orientations folds ways shots episodes",
}
"""The common settings of the first release, which every stored config has. This list never changes."""
ADDED_SETTINGS = {
    f"{section}.{name}": default
    for section, defaults in common_defaults().items()
    if isinstance(defaults, dict)
    for name, default in defaults.items()
    if name not in FIRST_KEYS.get(section, "").split()
}
ADDED_OPTIONS = {
    "dataset.recordings": None,
    "dataset.span_unit": "auto",
    "dataset.column": None,
    "dataset.label": None,
    "sampler.clusters": None,
    "sampler.cluster_every": 50,
    "loss.memory": 0,
    "loss.memory_warmup": 0,
    "loss.memory_align": True,
}
"""The options that single choices have gained, with the values that behave as the choices did without them."""
IMPLIED = ADDED_SETTINGS | ADDED_OPTIONS | {key: change.before for key, change in CHANGED_DEFAULTS.items()}
"""The keys that a stored config may lack, each with the value that its absence stands for."""
PAIR_LOSSES = ("AngleProto", "Default", "GE2E", "PML", "Proto", "SoftmaxProto", "SupCon", "Triplet")
OPTION_OF = {
    "model.standardize": ("batchlab.models.Adapter",),
    "dataset.recordings": ("batchlab.data.table", "batchlab.data.tensor_file"),
    **dict.fromkeys(
        ("dataset.boxes", "dataset.span_unit", "dataset.column", "dataset.label"), ("batchlab.data.table",)
    ),
    **dict.fromkeys(("sampler.clusters", "sampler.cluster_every"), ("batchlab.samplers.HierarchicalSampler",)),
    **dict.fromkeys(
        ("loss.memory", "loss.memory_warmup", "loss.memory_align"),
        tuple(f"batchlab.losses.{name}Loss" for name in PAIR_LOSSES),
    ),
}
"""The `_target_`s that take a key, for the keys that are not common to all."""
FIRST_OPTIONS = {"batchlab.data.huggingface": ("dataset.column", "dataset.label")}
"""The keys that a dataset always had, and that another has gained."""
ADDED_CHOICES = {
    "dataset": ("beir", "pairs"),
    "experiment": ("photos",),
    "loss": ("cosent", "infonce"),
    "model": ("text",),
    "sampler": ("distinct", "neighbors", "no_duplicates"),
}
"""The choices that batchlab 0.1 lacked, whose names a user may have given to files of their own."""
RENAMED_CHOICES = {
    "experiment=lfw": "retired/lfw",
    "experiment=lfw_aligned": "lfw",
    "experiment=speechocean762": "retired/speechocean762",
    "experiment=speechocean762_best": "speechocean762",
    "experiment=voxceleb_ecapa": "retired/voxceleb_ecapa",
    "sampler=priority": "retired/priority",
}
"""The choices of batchlab 0.1 that have another name today."""


def upgrade(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored config, or some sections of one, with today's keys and the behaviour that it had."""
    config = copy.deepcopy(dict(stored))
    is_of_0_1 = "split_version" not in config.get("dataset", ())
    for key, value in IMPLIED.items():
        section, name = key.split(".")
        values = config.setdefault(section, {})
        if key not in OPTION_OF or (is_of_0_1 and values.get("_target_") in OPTION_OF[key]):
            values.setdefault(name, copy.copy(value))
    if (trainer := config["trainer"]).pop("tensorboard", False) and "tensorboard" not in trainer["loggers"]:
        trainer["loggers"].append("tensorboard")
    return config


def upgrade_overrides(overrides: Sequence[str], stored: Mapping[str, Any]) -> list[str]:
    """Return a run's overrides in today's words. Its `stored` config tells by a removed key whether they are older."""
    return upgrade_words(overrides) if "tensorboard" in stored["trainer"] else list(overrides)


def upgrade_words(words: Sequence[str]) -> list[str]:
    """Return a command or the overrides of batchlab 0.1 in the words that mean the same today."""

    def rename(found: re.Match[str]) -> str:
        group, names = found.groups()
        return group + ",".join(RENAMED_CHOICES.get(group + name, name) for name in names.split(","))

    today = [re.sub(r"\b(experiment=|sampler=)([\w,]+)", rename, word) for word in words]
    flag = next((word for word in today if word.lstrip("+").startswith("trainer.tensorboard=")), None)
    if flag is None:
        return today
    others = next((word for word in today if word.lstrip("+").startswith("trainer.loggers=[")), "")
    if not flag.lower().endswith("=true") or "tensorboard" in others:
        return [word for word in today if word != flag]
    loggers = f"trainer.loggers=[tensorboard,{others.partition('[')[2] or ']'}".replace(",]", "]")
    return [loggers if word == flag else word for word in today if word != others]


def former_samplers(names: Sequence[str]) -> list[str]:
    """Return today's choices of `sampler` as batchlab 0.1 had them, so that its races keep their candidates."""
    return sorted(
        {*names, "retired/priority"} - {*ADDED_CHOICES["sampler"]},
        key=lambda name: name.removeprefix("retired/"),
    )


def without_implied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `upgrade` on flat settings, so that their digest is the same in every release."""
    kept = FIRST_OPTIONS.get(settings.get("dataset._target_", ""), ())
    return {key: value for key, value in settings.items() if key in kept or (key, value) not in IMPLIED.items()}


def with_former_defaults(config: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Return a newly composed config as batchlab 0.1 would have composed it, for a folder which that release began."""
    changes = _untyped(overrides, CHANGED_IN_RECIPES)
    return _replace_values(config, {key: (now, before) for key, (before, now) in changes.items()})


def with_present_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return an upgraded config with today's defaults in place of its own, for data that its run never saw."""
    return _replace_values(config, CHANGED_DEFAULTS)


def former_overrides(config: Mapping[str, Any], overrides: Sequence[str]) -> list[str]:
    """Return what has to be typed today, beside a run's own `overrides`, to get its upgraded config."""
    if not has_former_defaults(config, overrides):
        return []
    changes = _untyped(overrides)
    settings = {key: config[key.partition(".")[0]].get(key.partition(".")[2]) for key in changes}
    words = {key: f"{key}={as_typed(value)}" for key, value in settings.items() if value == changes[key].before}
    words.pop("sampler.small_classes", None)
    if "sampler._target_" in words:
        words["sampler._target_"] = "sampler=m_per_class"
    return list(words.values())


def has_former_defaults(config: Mapping[str, Any], overrides: Sequence[str]) -> bool:
    """Return True if an upgraded config is that of a run which batchlab 0.1 began, or of a job in such a sweep."""
    return config["dataset"]["split_version"] == 1 and "dataset.split_version" not in typed_keys(overrides)


def _untyped(overrides: Sequence[str], further: Mapping[str, Change] = {}) -> dict[str, Change]:
    """Return the changed defaults that these overrides leave in force."""
    typed = typed_keys(overrides)
    typed |= {"sampler._target_", "sampler.small_classes"} if "sampler" in typed else set()
    return {key: change for key, change in {**CHANGED_DEFAULTS, **NOW_AUTO, **further}.items() if key not in typed}


def _replace_values(config: Mapping[str, Any], changes: Mapping[str, tuple[Any, Any]]) -> dict[str, Any]:
    changed = copy.deepcopy(dict(config))
    for key, (old, new) in changes.items():
        section, name = key.split(".")
        if isinstance(values := changed.get(section), dict) and name in values and values[name] == old:
            values[name] = new
    return changed
