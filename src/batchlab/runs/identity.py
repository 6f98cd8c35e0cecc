"""A run's identity: the part of its config that affects its results."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from batchlab.runs.upgrade import without_implied

REPLICATE_KEYS = ("seed", "dataset.validation_seed", "dataset.cv_fold")
"""Runs that differ only in these repeat one experiment."""
MACHINE_KEYS = (
    "loader.workers",
    "loader.cache",
    "loader.cache_gb",
    "trainer.device",
    "trainer.compile",
    "trainer.winograd",
    "trainer.checkpoint_every",
    "trainer.loggers",
    "evaluation.batch_size",
)
LOCATION_KEYS = (
    "dataset.root",
    "dataset.test_root",
    "dataset.path",
    "dataset.test_path",
    "dataset.superclasses",
    "dataset.trials",
    "dataset.people",
    "dataset.enrollment",
    "dataset.metadata",
    "dataset.detector",
    "augment.noise_root",
    "augment.rir_root",
)
TEST_SET_KEYS = "dataset.test_sets."
"""Every key below it is a location."""


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_location(key: str, value: Any) -> bool:
    """Whether this setting is a path."""
    return isinstance(value, str) and (
        key in LOCATION_KEYS
        or key.startswith(TEST_SET_KEYS)
        or (key == "dataset.validation" and value.lower() != "none")
    )


def result_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The flat config, without what only says where and how fast it ran."""
    flat = without_implied(flatten(config))
    ignored = {*MACHINE_KEYS, *LOCATION_KEYS, "dataset.encoding"}  # The fingerprint covers what was read.
    if isinstance(flat.get("dataset.validation"), str):
        ignored.add("dataset.validation")
    return {key: value for key, value in flat.items() if key not in ignored and not key.startswith(TEST_SET_KEYS)}


def run_identity(config: Mapping[str, Any], data_fingerprint: str) -> str:
    """The same for two runs of one experiment, on any machine and wherever the data is kept."""
    return _digest(result_settings(config) | {"data": data_fingerprint})


def job_name(config: Mapping[str, Any], choices: Mapping[str, Any]) -> str:
    """The folder of a sweep's job, such as `glyphs-meta-default-seed0-3fa2c1d8`.

    It is named before the data is read, so the data's location stands in for its fingerprint.
    """
    words = [*(choices.get(group) for group in ("dataset", "sampler", "loss")), f"seed{config.get('seed')}"]
    readable = "-".join(re.sub(r"[^\w.]", "_", str(word))[:32] for word in words)
    settings = {key: value for key, value in without_implied(flatten(config)).items() if key not in MACHINE_KEYS}
    return f"{readable}-{_digest(settings)[:8]}"


def _digest(settings: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()[:16]
