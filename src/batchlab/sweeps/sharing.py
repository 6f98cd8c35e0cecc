"""Resolving once, for all the candidates of a race, what they leave to `auto` or to a timing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from batchlab.builders.data import build_data
from batchlab.builders.model import build_compute
from batchlab.compute.ranks import Ranks
from batchlab.config.auto import describe_data
from batchlab.config.rule import RULE, fillable_group_size, wanted_group_size
from batchlab.config.validate import Config
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.options.wording import as_typed
from batchlab.runs.identity import flatten
from batchlab.runs.race import RaceRecord
from batchlab.samplers.sizes import auto_batch_size
from batchlab.stages.budget import fit_budget
from batchlab.sweeps.grid import Job
from batchlab.sweeps.probing import Probe, ignore_warnings

FACTOR = "model.backbone_lr_factor"
OWN_OPTIONS = ("sampler.small_classes", FACTOR)
"""The `auto`s whose values only make sense for the candidate's own sampler or model."""
Resolved = tuple[Config, Splits]


class Shared(NamedTuple):
    """The overrides that a race adds to its candidates, and the minutes from which any steps among them were timed."""

    overrides: Sequence[str] = ()
    minutes: float | None = None


def share_settings(
    probe: Probe, jobs: Sequence[Job], earlier: RaceRecord | None, only_steps: bool
) -> tuple[list[Job], Shared]:
    """Return the jobs with the overrides that make their `auto`s agree, and those overrides.

    Where the candidates' own values differ, all take the lowest. Different samplers get sizes that each can fill.

    Args:
        earlier: The last race in the folder. Its timing is kept, so that its runs are found again.
        only_steps: Every job keeps its own `auto`s, but takes the steps of the first.
    """
    jobs, shared = [dict(job) for job in jobs], []

    def share(numbers: Sequence[int], key: str, value: Any) -> None:
        shared.append(word := f"{key}={as_typed(value)}")
        for number in numbers:
            jobs[number][key] = word

    resolved, samplers_differ = _resolve_each(probe, jobs), len({job.get("sampler") for job in jobs}) > 1
    minutes, has_pairs = _shared_minutes(resolved), any(splits.by == "pairs" for _, splits in resolved.values())
    for key in ["trainer.steps"] if only_steps else [key for key in RULE if key not in OWN_OPTIONS]:
        if key == "trainer.steps" and minutes is not None:
            share(list(resolved), key, _timed_steps(next(iter(resolved.values())), minutes, earlier))
            for number in resolved:
                jobs[number]["trainer.minutes"] = "trainer.minutes=null"
            resolved = _resolve_each(probe, jobs)
        left_open = {number: each for number, each in resolved.items() if key in each[0].reasons}
        values = own = {flatten(config.values)[key] for config, _ in left_open.values()}
        if only_steps and left_open:
            values = {next(iter(left_open.values()))[0].trainer.steps}
        if samplers_differ and key in ("group_size", "batch_size") and not has_pairs:
            values = {_fillable_size(key, *each) for each in left_open.values()}
        if own and own != {min(values)}:
            if key == "optimizer.lr":  # A rate that is given would stop `auto` from slowing a transformer down.
                for number, (config, _) in left_open.items():
                    if config.reasons.get(FACTOR):
                        share([number], FACTOR, config.model.backbone_lr_factor)
            share(list(left_open), key, min(values))
            resolved = _resolve_each(probe, jobs)
    return jobs, Shared(list(dict.fromkeys(shared)), minutes)


def _resolve_each(probe: Probe, jobs: Sequence[Job]) -> dict[int, Resolved]:
    """Return the config and the data of each job, by its number. A job that can't be resolved fails when it runs."""
    resolved = {}
    for number, job in enumerate(jobs):
        with suppress(UserError):
            resolved[number] = probe.resolve(job)
    return resolved


def _shared_minutes(resolved: dict[int, Resolved]) -> float | None:
    minutes = {config.trainer.minutes for config, _ in resolved.values()}
    return minutes.pop() if len(minutes) == 1 else None


def _timed_steps(first: Resolved, minutes: float, earlier: RaceRecord | None) -> int:
    if earlier is not None and (steps := earlier.timed_steps(minutes)) is not None:
        return steps
    config, splits = first
    compute = build_compute(config, Ranks())
    with compute.tune(), ignore_warnings():
        return int(fit_budget(config, build_data(config, splits, compute.device), compute)[0].trainer.steps or 0)


def _fillable_size(key: str, config: Config, splits: Splits) -> int:
    """Return the group size or the batch size that every sampler can fill, whichever classes are drawn to validate."""
    assert splits.train is not None
    data = describe_data(splits.train.with_variants())
    if splits.by == "classes" and splits.validation is not None and splits.shared_fingerprint is not None:
        held_out = np.tile(splits.validation.class_sizes, len(splits.modality.variants))
        smallest = np.sort(np.concatenate([data.class_sizes, held_out]))[: len(data.class_sizes)]
        data = replace(data, class_sizes=smallest)
    if key == "batch_size":
        return auto_batch_size(data.class_sizes, int(config.run.group_size))
    asked = config.with_settings({"batch_size": "auto"}) if "batch_size" in config.reasons else config
    return fillable_group_size(asked, data, wanted_group_size(config))
