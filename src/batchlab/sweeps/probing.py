"""Checking a sweep's jobs against their data before any of them trains."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from omegaconf import DictConfig

from batchlab.builders.data import build_splits
from batchlab.builders.relations import check_relation
from batchlab.builders.sampler import build_sampler
from batchlab.config.auto import resolve_auto
from batchlab.config.compose import explicit_keys, read_choices
from batchlab.config.inheritance import settings_to_inherit, with_inherited
from batchlab.config.overrides import explain_override_errors
from batchlab.config.validate import Config
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.losses.needs import Needs
from batchlab.runs.identity import REPLICATE_KEYS
from batchlab.samplers.steps import batches_between
from batchlab.sweeps.grid import Job, job_config, job_values
from batchlab.system.cache import SweepCache

PROBED_BATCHES = 50


class Probe:
    """A dry run of a sweep's jobs, which reads each dataset once and leaves the warnings to the jobs."""

    def __init__(self, sweep: DictConfig, cache: SweepCache | None = None) -> None:
        self._sweep, self._cache = sweep, cache
        self._splits: dict[str, Splits] = {}
        self._resolved: dict[tuple[str, ...], tuple[Config, Splits]] = {}

    def resolve(self, job: Job) -> tuple[Config, Splits]:
        """Return the job's config with every `auto` decided, and its data."""
        if (words := tuple(job.values())) not in self._resolved:
            self._resolved[words] = self._resolve(job)
        return self._resolved[words]

    def _resolve(self, job: Job) -> tuple[Config, Splits]:
        words = list(job.values())
        with explain_override_errors(words), ignore_warnings():
            composed = job_config(self._sweep, job)
            values, choices = job_values(composed), read_choices(composed.hydra)
            config = Config(values, choices, words, explicit_keys(values, choices, words))
            config = with_inherited(config, settings_to_inherit(config, None))
            data = json.dumps([config.values["dataset"], config.model.weights], default=str)
            if data not in self._splits:
                self._splits[data] = build_splits(config, cache=self._cache)
            return resolve_auto(config, self._splits[data]), self._splits[data]

    def resolve_usable(self, jobs: Iterable[Job]) -> list[tuple[Config, Splits]]:
        """Resolve each job that can be resolved. The others will fail when they run, each with its own reason."""
        found, errors = [], []
        for job in jobs:
            try:
                found.append(self.resolve(job))
            except UserError as error:
                errors.append(error)
        if not found:
            raise errors[0]
        return found

    def find_objection(self, job: Job) -> str | None:
        """Return the reason why the job's sampler does not suit its data and its loss, or None if it does."""
        if job.get("sampler") == "sampler=sequential":
            return "It keeps the data's order, which is for debugging."
        try:
            config, splits = self.resolve({key: job[key] for key in job if key not in REPLICATE_KEYS})
            if splits.train is None or not config.trainer.trains:
                raise UserError("Nothing is trained.")
            items = splits.train.with_variants()
            with ignore_warnings():
                sampler = build_sampler(config, items)
                check_relation(config.component("loss"), items)
                loss = config.component("loss").build(embedding_dim=2, embedding_size=2, num_classes=len(items.classes))
        except UserError as error:
            return re.split(r"(?<=\.)\s", str(error).removeprefix(f"{job.get('sampler')}: "))[0]
        needs = getattr(loss, "needs", Needs()) if items.relation == "classes" else Needs()
        met = sum(needs.met_by(items.labels[list(batch)]) for batch in batches_between(sampler, 0, PROBED_BATCHES))
        if 2 * met < PROBED_BATCHES:
            return (
                f"{met} of its first {PROBED_BATCHES} batches have the pairs that loss={config.choices['loss']} needs."
            )
        return None


def monitored_metrics(jobs: Iterable[tuple[Config, Splits]], needed_by: str) -> list[str]:
    metrics = []
    for config, splits in jobs:
        if splits.validation is None:
            raise UserError(
                f"{needed_by} needs validation data, since test scores must not choose. Use dataset.validation=0.15."
            )
        metrics.append(config.trainer.monitor)
    return list(dict.fromkeys(metrics))


@contextmanager
def ignore_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
