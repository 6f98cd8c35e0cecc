"""A run's identity: the part of its config that affects its results."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from batchlab.runs.upgrade import without_implied

REPLICATE_KEYS = ("seed", "dataset.validation_seed", "dataset.cv_fold")
"""The keys in which the replicates of one experiment differ."""
MACHINE_KEYS = (
    "loader.workers",
    "loader.cache",
    "loader.cache_gb",
    "trainer.device",
    "trainer.compile",
    "trainer.winograd",
    "trainer.checkpoint_every",
    "trainer.pause_at",
    "trainer.loggers",
    "evaluation.batch_size",
)
LOCATION_KEYS = (
    "dataset.root",
    "dataset.test_root",
    "dataset.path",
    "dataset.test_path",
    "dataset.corpus",
    "dataset.superclasses",
    "dataset.trials",
    "dataset.people",
    "dataset.enrollment",
    "dataset.metadata",
    "dataset.detector",
    "augment.noise_root",
    "augment.rir_root",
)
AUTO_CHOICES = {
    "batchlab.samplers.DistinctSampler": "distinct",
    "batchlab.samplers.MPerClassSampler": "m_per_class",
    "batchlab.losses.DefaultLoss": "default",
}
TEST_SET_KEYS = "dataset.test_sets."
"""The prefix of the keys of named test sets, all of which are paths."""


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return a nested config with dotted keys: `{"a": {"b": 1}}` becomes `{"a.b": 1}`."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_location(key: str, value: Any) -> bool:
    """Return True if this setting is a path."""
    return isinstance(value, str) and (
        key in LOCATION_KEYS
        or key.startswith(TEST_SET_KEYS)
        or (key == "dataset.validation" and value.lower() != "none")
    )


def result_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flat config, without the keys that only say where and how fast it ran."""
    flat = without_implied(flatten(config))
    ignored = {*MACHINE_KEYS, *LOCATION_KEYS, "dataset.encoding"}  # The fingerprint covers what was read.
    if isinstance(flat.get("dataset.validation"), str):
        ignored.add("dataset.validation")
    return {key: value for key, value in flat.items() if key not in ignored and not key.startswith(TEST_SET_KEYS)}


def run_identity(config: Mapping[str, Any], data_fingerprint: str) -> str:
    """Return a digest that two runs of one experiment share, on any machine and wherever the data is kept."""
    return _digest(result_settings(config) | {"data": data_fingerprint})


def name_choices(config: Mapping[str, Any], choices: Mapping[str, str]) -> dict[str, str]:
    """Return the choices as runs record them: a sampler or a loss of `auto` by its class, and none as `retired/`."""
    named = dict(choices)
    for group in ("sampler", "loss"):
        if named.get(group) == "auto":
            named[group] = AUTO_CHOICES.get(config[group].get("_target_"), "auto")
        elif isinstance(named.get(group), str):
            named[group] = named[group].removeprefix("retired/")
    return named


def job_name(config: Mapping[str, Any], choices: Mapping[str, Any]) -> str:
    """Return the name of the folder of a sweep's job, such as `glyphs-meta-default-seed0-3fa2c1d8`.

    It is named before the data is read, so the data's location stands in for its fingerprint.
    """
    choices = name_choices(config, choices)
    words = [*(choices.get(group) for group in ("dataset", "sampler", "loss")), f"seed{config.get('seed')}"]
    readable = "-".join(re.sub(r"[^\w.]", "_", str(word))[:32] for word in words)
    settings = {key: value for key, value in without_implied(flatten(config)).items() if key not in MACHINE_KEYS}
    return f"{readable}-{_digest(settings)[:8]}"


def _digest(settings: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()[:16]
