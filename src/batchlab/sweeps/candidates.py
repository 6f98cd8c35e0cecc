"""The candidates of a race, and the job for each replicate of a candidate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig

from batchlab.config.overrides import explain_override_errors
from batchlab.config.validate import Config
from batchlab.data.modalities.image.framing import Framing
from batchlab.data.settings import DataSettings
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.runs.identity import REPLICATE_KEYS
from batchlab.runs.race import RaceRecord, row_overrides
from batchlab.runs.upgrade import former_samplers
from batchlab.sweeps.folder import has_former_release
from batchlab.sweeps.grid import (
    Grid,
    Job,
    expand_grid,
    job_config,
    job_folder,
    parse_grid,
    sweep_overrides,
    swept_keys,
    typed_overrides,
)
from batchlab.sweeps.probing import Probe, monitored_metrics
from batchlab.sweeps.sharing import Shared, share_settings
from batchlab.system.cache import SweepCache

FRAMING_KEYS = {f"dataset.{name}" for name in (*(field.name for field in fields(Framing)), "channels", "align")}
NEAR_COPIES_DIFFER = (
    " Pictures can be near copies in one framing and not in another. To race the framings all the same, with near "
    "copies as separate items, use dataset.keep_together=[recordings]."
)


@dataclass(frozen=True)
class Candidates:
    """The candidates of a race, and the data that they are scored on.

    Args:
        overrides: The overrides of each candidate, by key.
        keys: The keys in which the candidates differ.
        unsuitable: The reason for leaving out each sampler that the race might have chosen.
        splits: The first candidate's splits, as `Splits.describe` gives them.
        shared: The overrides that the race added to the candidates.
    """

    overrides: list[Job]
    keys: list[str]
    unsuitable: dict[str, str]
    metric: str
    seed: int
    data: DataSettings
    splits: Mapping[str, Any]
    shared: Shared

    @property
    def draws_validation(self) -> bool:
        """True if the validation part comes from the training data, and so can be drawn anew."""
        return self.splits["shared_fingerprint"] is not None

    def label(self, number: int, without: str | None = None) -> str:
        return _label(self.overrides[number], [key for key in self.keys if key != without])

    def job(self, number: int, replicate: int) -> Job:
        """Return a candidate's job with the replicate's seed and validation split, which all candidates share."""
        values = {"seed": self.seed + replicate}
        if self.draws_validation:
            draw, fold = divmod(self.data.cv_fold + replicate, self.data.cv_folds or 1)
            values["dataset.validation_seed"] = (self.data.validation_seed or 0) + draw
            values |= {"dataset.cv_fold": fold} if self.data.cv_folds else {}
        return self.overrides[number] | {key: f"{key}={value}" for key, value in values.items()}


def find_candidates(sweep: DictConfig, best_over: str | None, further: Sequence[str], cache: SweepCache) -> Candidates:
    """Return the candidates that the sweep's overrides make. If they name no sampler, each suitable one is taken.

    Args:
        further: The values of `--row`. Each replaces the sweep's overrides for its keys, which makes more candidates.
    """
    grid, probe, folder = _parse_race_grid(sweep), Probe(sweep, cache), Path(sweep.hydra.sweep.dir)
    if best_over is not None and best_over not in swept_keys(grid):
        raise UserError(f"--best-over {best_over} needs values to choose from. Add {best_over}=A,B,C.")
    chooses = "sampler" not in grid
    if chooses:
        probe.resolve_usable(expand_grid(grid))  # Raises an error in the data, which is no fault of any sampler.
        names = GlobalHydra.instance().config_loader().get_group_options("sampler")
        names = former_samplers(names) if has_former_release(folder) else names
        grid = {"sampler": [f"sampler={name}" for name in names if name != "auto"]} | grid
    asked = [(job, own) for own in [{}, *map(_parse_row_grid, further)] for job in expand_grid(grid | own)]
    keys = list(dict.fromkeys(key for job, _ in asked for key in job))
    keys = [key for key in keys if len({job.get(key) for job, _ in asked}) > 1]
    jobs, shared = [job for job, _ in asked], Shared()
    if not has_former_release(folder):
        jobs, shared = share_settings(probe, jobs, RaceRecord.read(folder))
    entered = [
        (job, probe.find_objection(job) if chooses and "sampler" not in own else None)
        for job, (_, own) in zip(jobs, asked, strict=True)
    ]
    named_by = [key for key in keys if key != best_over]
    unsuitable = {_label(job, named_by): why for job, why in entered if why}
    by_folder: dict[Path, Job] = {}
    for job in (job for job, why in entered if not why):
        with explain_override_errors(list(job.values())):
            by_folder.setdefault(job_folder(job_config(sweep, job)), job)
    jobs = list(by_folder.values())
    if len({_label(job, named_by) for job in jobs}) < 2:
        reasons = "".join(f"\n  {label}: {why}" for label, why in unsuitable.items())
        raise UserError(f"A race needs two things to compare or more, such as sampler=random,meta.{reasons}")

    usable = probe.resolve_usable(jobs)
    metrics, (config, splits) = monitored_metrics(usable, "A race"), usable[0]
    if len(metrics) > 1 or len({_scoring_key(*job) for job in usable}) > 1:
        reframes = "near_copies" in config.data.keep_together and FRAMING_KEYS.intersection(keys)
        raise UserError(
            f"Over {', '.join(keys)}, the candidates would be scored on different data or in different ways, and "
            f"could not be compared. Run a race for each.{NEAR_COPIES_DIFFER if reframes else ''}"
        )
    return Candidates(jobs, keys, unsuitable, metrics[0], config.run.seed, config.data, splits.describe(), shared)


def _scoring_key(config: Config, splits: Splits) -> tuple[object, ...]:
    """Return a key that is equal for jobs whose scores can be compared."""
    # Near copies count as one recording, and so change the test pairs.
    recordings = len(splits.test) if splits.test.recordings is None else len(np.unique(splits.test.recordings))
    return splits.shared_fingerprint or splits.fingerprint, recordings, repr(config.evaluation)


def _parse_race_grid(sweep: DictConfig) -> Grid:
    """Return the sweep's grid without the seeds that a config file lists for a plain sweep."""
    if listed := [key for key in swept_keys(parse_grid(typed_overrides(sweep))) if key in REPLICATE_KEYS]:
        raise UserError(f"A race adds replicates itself. Leave {listed[0]} out, or give the first: {listed[0]}=0.")
    grid = parse_grid(sweep_overrides(sweep))
    return {key: words for key, words in grid.items() if key not in REPLICATE_KEYS or len(words) == 1}


def _parse_row_grid(row: str) -> Grid:
    with explain_override_errors(words := row_overrides(row)):
        grid = parse_grid(words)
    if not grid or any(key in REPLICATE_KEYS or key.startswith("hydra") for key in grid):
        raise UserError(
            f"--row {row!r} must have settings to train with, and no seed or split. "
            "Try --row 'sampler=meta loss.memory=512'."
        )
    return grid


def _label(job: Job, keys: list[str]) -> str:
    return " ".join(job[key].removeprefix("sampler=") for key in [key for key in keys if key in job] or ["sampler"])
