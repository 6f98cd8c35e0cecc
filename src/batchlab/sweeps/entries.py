"""The rows of a race, and the job that each replicate of a row is."""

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
from batchlab.runs.race import row_overrides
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

FRAMING_KEYS = {f"dataset.{name}" for name in (*(field.name for field in fields(Framing)), "channels", "align")}
NEAR_COPIES_DIFFER = (
    " Pictures can be near copies in one framing and not in another. To race the framings all the same, with near "
    "copies as separate items, use dataset.keep_together=[recordings]."
)


@dataclass(frozen=True)
class Entries:
    """What races, and on which data.

    Args:
        rows: Each as an override for each key that it sets.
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


def enter(sweep: DictConfig, best_over: str | None, further: Sequence[str] = ()) -> Entries:
    """The rows that the sweep's overrides make. With no sampler named, they have each sampler that suits them.

    Args:
        further: Each has overrides that, in place of the sweep's own for those keys, make more rows.
    """
    grid, probe = _grid(sweep), Probe(sweep)
    if best_over is not None and best_over not in swept_keys(grid):
        raise UserError(f"--best-over {best_over} needs values to choose from. Add {best_over}=A,B,C.")
    chooses = "sampler" not in grid
    if chooses:
        probe.usable(jobs_of(grid))  # What is wrong with the data is no fault of any sampler.
        names = GlobalHydra.instance().config_loader().get_group_options("sampler")
        grid = {"sampler": [f"sampler={name}" for name in names]} | grid
    entered = [
        (row, probe.objection(row) if chooses and "sampler" not in own else None)
        for own in [{}, *map(_own_grid, further)]
        for row in jobs_of(grid | own)
    ]
    keys = list(dict.fromkeys(key for row, _ in entered for key in row))
    keys = [key for key in keys if len({row.get(key) for row, _ in entered}) > 1]
    named_by = [key for key in keys if key != best_over]
    unsuitable = {_label(row, named_by): why for row, why in entered if why}
    rows = [row for row, why in entered if not why]
    by_folder: dict[Path, dict[str, str]] = {}
    for row in rows:
        with explain_override_errors(list(row.values())):
            by_folder.setdefault(job_folder(job_config(sweep, row)), row)
    rows = list(by_folder.values())
    if len({_label(row, named_by) for row in rows}) < 2:
        reasons = "".join(f"\n  {label}: {why}" for label, why in unsuitable.items())
        raise UserError(f"A race needs two things to compare or more, such as sampler=random,meta.{reasons}")

    usable = probe.usable(rows)
    metrics, (config, splits) = monitored_metrics(usable, "A race"), usable[0]
    if len(metrics) > 1 or len({_scored_on(*job) for job in usable}) > 1:
        reframes = "near_copies" in config.data.keep_together and FRAMING_KEYS.intersection(keys)
        raise UserError(
            f"Over {', '.join(keys)}, the rows would be scored on different data or in different ways, and could not "
            f"be compared. Run a race for each.{NEAR_COPIES_DIFFER if reframes else ''}"
        )
    return Entries(rows, keys, unsuitable, metrics[0], config.run.seed, config.data, splits.describe())


def _scored_on(config: Config, splits: Splits) -> tuple[object, ...]:
    """Equal for jobs that can be compared. Near copies count as one recording, and so change the test pairs."""
    recordings = len(splits.test) if splits.test.recordings is None else len(np.unique(splits.test.recordings))
    return splits.shared_fingerprint or splits.fingerprint, recordings, repr(config.evaluation)


def _grid(sweep: DictConfig) -> Grid:
    """Seeds that a config file lists are for a plain sweep."""
    if listed := [key for key in swept_keys(grid_of(typed_overrides(sweep))) if key in REPLICATE_KEYS]:
        raise UserError(f"A race adds replicates itself. Leave {listed[0]} out, or give the first: {listed[0]}=0.")
    grid = grid_of(sweep_overrides(sweep))
    return {key: words for key, words in grid.items() if key not in REPLICATE_KEYS or len(words) == 1}


def _own_grid(row: str) -> Grid:
    with explain_override_errors(words := row_overrides(row)):
        grid = grid_of(words)
    if not grid or any(key in REPLICATE_KEYS or key.startswith("hydra") for key in grid):
        raise UserError(
            f"--row {row!r} must have settings to train with, and no seed or split. "
            "Try --row 'sampler=meta loss.memory=512'."
        )
    return grid


def _label(row: Mapping[str, str], keys: list[str]) -> str:
    return " ".join(row[key].removeprefix("sampler=") for key in [key for key in keys if key in row] or ["sampler"])
