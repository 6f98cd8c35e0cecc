"""The candidates of a race, and the job for each replicate of a candidate."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig

from batchlab.config.overrides import explain_override_errors
from batchlab.config.quoting import quote_paths
from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.data.modalities.image.framing import Framing
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.runs.identity import REPLICATE_KEYS, result_settings
from batchlab.runs.race import STEPS, RaceRecord, key_of, row_overrides
from batchlab.runs.request import PAUSE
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
from batchlab.sweeps.rivals import choose_rivals
from batchlab.sweeps.sharing import Shared, share_settings
from batchlab.system.cache import SweepCache

FRAMING_KEYS = {f"dataset.{name}" for name in (*(field.name for field in fields(Framing)), "channels", "align")}
JUDGED_EARLY = ("sampler", "loss", "group_size")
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
        unsuitable: The reason for leaving out each candidate that the race might have chosen.
        first: The first candidate's resolved config.
        splits: The first candidate's splits, as `Splits.describe` gives them.
        shared: The overrides that the race added to the candidates.
        rivals: The overrides of each rival of `auto`, if the race chose them. `auto` is then the first candidate.
        leaves_steps: True if every candidate left its steps to `auto`.
        all_train: True if every candidate takes steps.
        can_pause: False also where a run may not go on as it would have, since a user's sampler can hide its state.
    """

    overrides: list[Job]
    keys: list[str]
    unsuitable: dict[str, str]
    metric: str
    first: Config
    splits: Mapping[str, Any]
    shared: Shared
    rivals: list[str]
    leaves_steps: bool
    all_train: bool
    can_pause: bool

    @property
    def can_stop_early(self) -> bool:
        """True if the candidates differ only in keys under which partial runs have been shown to tell the order."""
        return self.can_pause and all(key.partition(".")[0] in JUDGED_EARLY for key in self.keys)

    @property
    def draws_validation(self) -> bool:
        """True if the validation part comes from the training data, and so can be drawn anew."""
        return self.splits["shared_fingerprint"] is not None

    def label(self, number: int, without: str | None = None) -> str:
        return _label(self.overrides[number], [key for key in self.keys if key != without])

    def own_overrides(self, number: int) -> list[str]:
        return [word for key, word in self.overrides[number].items() if key in self.keys]

    def with_steps(self, steps: int) -> "Candidates":
        word = f"{STEPS}={steps}"
        shared = [*(each for each in self.shared.overrides if key_of(each) != STEPS), word]
        return replace(self, overrides=[job | {STEPS: word} for job in self.overrides], shared=Shared(shared))

    def job(self, number: int, replicate: int, pause_at: float | None = None) -> Job:
        """Return a candidate's job with the replicate's seed and validation split, which all candidates share."""
        data, values = self.first.data, dict[str, float](seed=self.first.run.seed + replicate)
        if self.draws_validation:
            draw, fold = divmod(data.cv_fold + replicate, data.cv_folds or 1)
            values["dataset.validation_seed"] = (data.validation_seed or 0) + draw
            values |= {"dataset.cv_fold": fold} if data.cv_folds else {}
        values |= {} if pause_at is None else {PAUSE: pause_at}
        return self.overrides[number] | {key: f"{key}={value}" for key, value in values.items()}


def find_candidates(sweep: DictConfig, best_over: str | None, further: Sequence[str], cache: SweepCache) -> Candidates:
    """Return the candidates that the sweep's overrides make. If they make no list, those are `auto` and its rivals.

    Args:
        further: The values of `--row`. Each replaces the sweep's overrides for its keys, which makes more candidates.
    """
    grid, probe, folder = _parse_race_grid(sweep), Probe(sweep, cache), Path(sweep.hydra.sweep.dir)
    if best_over is not None and best_over not in swept_keys(grid):
        raise UserError(f"--best-over {best_over} needs values to choose from. Add {best_over}=A,B,C.")
    is_former, rivals = has_former_release(folder), list[Grid]()
    if takes_all := is_former and "sampler" not in grid:
        names = former_samplers(GlobalHydra.instance().config_loader().get_group_options("sampler"))
        grid = {"sampler": [f"sampler={name}" for name in names if name != "auto"]} | grid
    elif "sampler" not in grid and set(swept_keys(grid)) <= {best_over}:
        rivals = _new_rivals(probe, grid)
    rows = [{}, *rivals, *map(_parse_row_grid, further)]
    asked = [(job, own) for own in rows for job in expand_grid(grid | own)]
    keys = list(dict.fromkeys(key for job, _ in asked for key in job))
    keys = [key for key in keys if len({job.get(key) for job, _ in asked}) > 1]
    named_by, jobs, shared = [key for key in keys if key != best_over], [job for job, _ in asked], Shared()
    leaves_steps = all(_leaves_steps_open(config) for config, _ in probe.resolve_usable(jobs))
    if not is_former:
        jobs, shared = share_settings(probe, jobs, RaceRecord.read(folder), only_steps=bool(rivals))
    entered = [
        (job, probe.find_objection(job) if own in rivals or (takes_all and "sampler" not in own) else None)
        for job, (_, own) in zip(jobs, asked, strict=True)
    ]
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
    return Candidates(
        overrides=jobs,
        keys=keys,
        unsuitable=unsuitable,
        metric=metrics[0],
        first=config,
        splits=splits.describe(),
        shared=shared,
        rivals=[" ".join(word for (word,) in rival.values()) for rival in rivals],
        leaves_steps=leaves_steps,
        all_train=all(each.trainer.trains for each, _ in usable),
        can_pause=all(each.trainer.trains and not foreign_targets(each.values["sampler"]) for each, _ in usable),
    )


def _new_rivals(probe: Probe, grid: Grid) -> list[Grid]:
    """Return the rivals of `auto`, without those that come to the same settings as it, or as another."""
    default, first = probe.resolve_usable(expand_grid(grid))[0][0], next(expand_grid(grid))
    seen, rivals = [result_settings(default.values)], []
    for rival in choose_rivals(default, grid.keys()):
        settings = {}
        with suppress(UserError):  # The race says why it leaves that one out.
            settings = result_settings(probe.resolve(first | next(expand_grid(rival)))[0].values)
        if not settings or settings not in seen:
            seen.append(settings)
            rivals.append(rival)
    return rivals


def _leaves_steps_open(config: Config) -> bool:
    return STEPS in config.reasons and config.trainer.minutes is None


def _scoring_key(config: Config, splits: Splits) -> tuple[object, ...]:
    """Return a key that is equal for jobs whose scores can be compared."""
    # Near copies count as one recording, and so change the test pairs.
    recordings = len(splits.test) if splits.test.recordings is None else len(np.unique(splits.test.recordings))
    return splits.shared_fingerprint or splits.fingerprint, recordings, repr(config.evaluation)


def _parse_race_grid(sweep: DictConfig) -> Grid:
    """Return the sweep's grid without the seeds that a config file lists for a plain sweep."""
    if listed := [key for key in swept_keys(parse_grid(typed_overrides(sweep))) if key in REPLICATE_KEYS]:
        raise UserError(f"A race adds replicates itself. Leave {listed[0]} out, or give the first: {listed[0]}=0.")
    if PAUSE in (grid := parse_grid(sweep_overrides(sweep))):
        raise UserError(f"A race pauses its runs itself. Leave {PAUSE} out. To limit the time, use --minutes 10.")
    return {key: words for key, words in grid.items() if key not in REPLICATE_KEYS or len(words) == 1}


def _parse_row_grid(row: str) -> Grid:
    with explain_override_errors(words := quote_paths(row_overrides(row))):
        grid = parse_grid(words)
    if not grid or any(key in REPLICATE_KEYS or key.startswith("hydra") for key in grid):
        raise UserError(
            f"--row {row!r} must have settings to train with, and no seed or split. "
            "Try --row 'sampler=meta loss.memory=512'."
        )
    return grid


def _label(job: Job, keys: list[str]) -> str:
    words = [job[key] for key in keys if key in job] or [job.get("sampler", "auto")]
    return " ".join(word.removeprefix("sampler=") for word in words)
