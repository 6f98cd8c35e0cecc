"""The rows of a race, and the job that each replicate of a row is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig

from batchlab.config.schema import DataSettings
from batchlab.errors import UserError
from batchlab.runs.identity import REPLICATE_KEYS
from batchlab.sweeps.grid import (
    Grid,
    grid_of,
    job_config,
    job_folder,
    jobs_of,
    sweep_overrides,
    swept_keys,
    typed_overrides,
)
from batchlab.sweeps.probing import Probe, monitored_metrics


@dataclass(frozen=True)
class Entries:
    """What races, and on which data.

    Args:
        rows: Each as an override for each key.
        keys: Those in which the rows differ.
        unsuitable: Why each sampler that the race might have chosen was left out.
        splits: Those of the first row, as `Splits.describe` gives them.
    """

    rows: list[dict[str, str]]
    keys: list[str]
    unsuitable: dict[str, str]
    metric: str
    seed: int
    data: DataSettings
    splits: Mapping[str, Any]

    @property
    def draws_validation(self) -> bool:
        """Whether that part comes from the training data, and so can be drawn anew."""
        return self.splits["shared_fingerprint"] is not None

    def label(self, row: int, without: str | None = None) -> str:
        return _label(self.rows[row], [key for key in self.keys if key != without])

    def job(self, row: int, replicate: int) -> dict[str, str]:
        """A new seed and, where there can be one, a new validation split. Both are the same for every row."""
        values = {"seed": self.seed + replicate}
        if self.draws_validation:
            draw, fold = divmod(self.data.cv_fold + replicate, self.data.cv_folds or 1)
            values["dataset.validation_seed"] = (self.data.validation_seed or 0) + draw
            values |= {"dataset.cv_fold": fold} if self.data.cv_folds else {}
        return self.rows[row] | {key: f"{key}={value}" for key, value in values.items()}


def enter(sweep: DictConfig, best_over: str | None) -> Entries:
    """The rows that the sweep's overrides make. With no sampler named, they have each sampler that suits them."""
    grid, probe = _grid(sweep), Probe(sweep)
    if best_over is not None and best_over not in swept_keys(grid):
        raise UserError(f"--best-over {best_over} needs values to choose from. Add {best_over}=A,B,C.")
    chooses = "sampler" not in grid
    if chooses:
        probe.usable(jobs_of(grid))  # What is wrong with the data is no fault of any sampler.
        names = GlobalHydra.instance().config_loader().get_group_options("sampler")
        grid = {"sampler": [f"sampler={name}" for name in names]} | grid
    rows, keys, unsuitable = list(jobs_of(grid)), swept_keys(grid), {}
    if chooses:
        objections = [probe.objection(row) for row in rows]
        named_by = [key for key in keys if key != best_over]
        unsuitable = {_label(row, named_by): why for row, why in zip(rows, objections, strict=True) if why}
        rows = [row for row, why in zip(rows, objections, strict=True) if not why]
    rows = list({job_folder(job_config(sweep, row)): row for row in rows}.values())
    if len({_label(row, [key for key in keys if key != best_over]) for row in rows}) < 2:
        reasons = "".join(f"\n  {label}: {why}" for label, why in unsuitable.items())
        raise UserError(f"A race needs two things to compare or more, such as sampler=random,meta.{reasons}")

    usable = probe.usable(rows)
    metrics, (config, splits) = monitored_metrics(usable, "A race"), usable[0]
    scored_on = {(each.shared_fingerprint or each.fingerprint, repr(own.evaluation)) for own, each in usable}
    if len(metrics) > 1 or len(scored_on) > 1:
        raise UserError(
            f"Over {', '.join(keys)}, the rows would be scored on different data or in different ways, and could not "
            "be compared. Run a race for each."
        )
    return Entries(rows, keys, unsuitable, metrics[0], config.run.seed, config.data, splits.describe())


def _grid(sweep: DictConfig) -> Grid:
    """Seeds that a config file lists are for a plain sweep."""
    if listed := [key for key in swept_keys(grid_of(typed_overrides(sweep))) if key in REPLICATE_KEYS]:
        raise UserError(f"A race adds replicates itself. Leave {listed[0]} out, or give the first: {listed[0]}=0.")
    grid = grid_of(sweep_overrides(sweep))
    return {key: words for key, words in grid.items() if key not in REPLICATE_KEYS or len(words) == 1}


def _label(row: Mapping[str, str], keys: list[str]) -> str:
    return " ".join(row[key].removeprefix("sampler=") for key in keys)
