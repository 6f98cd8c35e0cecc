"""A run's identity: the part of its config that affects its results."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

MACHINE_KEYS = (
    "loader.workers",
    "trainer.device",
    "trainer.checkpoint_every",
    "trainer.tensorboard",
    "evaluation.batch_size",
)
LOCATION_KEYS = ("dataset.root", "dataset.test_root", "dataset.path", "dataset.superclasses")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def run_identity(config: Mapping[str, Any], data_fingerprint: str) -> str:
    """The same for two runs of one experiment, on any machine and wherever the data is kept."""
    located: tuple[str, ...] = LOCATION_KEYS
    if isinstance(config["dataset"]["validation"], str):
        located += ("dataset.validation",)
    return _digest({**config, "data": data_fingerprint}, MACHINE_KEYS + located)


def job_name(config: Mapping[str, Any], choices: Mapping[str, Any]) -> str:
    """The folder of a sweep's job, such as `glyphs-meta-default-seed0-3fa2c1d8`.

    It is named before the data is read, so the data's location stands in for its fingerprint.
    """
    words = [*(choices.get(group) for group in ("dataset", "sampler", "loss")), f"seed{config.get('seed')}"]
    readable = "-".join(re.sub(r"[^\w.]", "_", str(word))[:32] for word in words)
    return f"{readable}-{_digest(config, MACHINE_KEYS)[:8]}"


def _digest(config: Mapping[str, Any], ignored: Iterable[str]) -> str:
    kept = {key: value for key, value in flatten(config).items() if key not in ignored}
    return hashlib.sha256(json.dumps(kept, sort_keys=True, default=str).encode()).hexdigest()[:16]
