"""The set-up of Hydra's Optuna sweeper, which by default minimises any score and draws new trials on every start."""

from omegaconf import DictConfig, read_write

from batchlab.config.compose import as_written
from batchlab.errors import UserError
from batchlab.runs.scores import LOWER_IS_BETTER
from batchlab.sweeps.grid import expand_grid, parse_grid, sweep_overrides

SEED = "hydra.sweeper.sampler.seed"


class CannotReplay(UserError):
    """The error for resuming a search that would draw other trials."""


def prepare_search(sweep: DictConfig, resuming: bool) -> list[str]:
    """Set the search's direction and seed. Return the overrides that would repeat its trials."""
    search = sweep.hydra.sweeper
    # A stored study goes on from its own trials, and with a fixed seed would draw its first ones again.
    can_repeat = search.storage is None and "seed" in search.sampler
    if resuming and (not can_repeat or search.sampler.seed is None):
        raise CannotReplay("This search can't draw the same trials again, so no new ones are started.")
    direction = _find_direction(sweep)
    _check_stored_study(search, direction)
    with read_write(sweep):
        search.direction = direction
        if can_repeat and search.sampler.seed is None:
            search.sampler.seed = sweep.seed
            return [f"{SEED}={sweep.seed}"]
    return []


def _find_direction(sweep: DictConfig) -> str:
    from batchlab.sweeps.probing import Probe, monitored_metrics

    grid = parse_grid(sweep_overrides(sweep), skip_intervals=True)
    # Only these keys affect the metric. The others may have many values.
    grid = {key: words if key.startswith(("trainer.monitor", "dataset")) else words[:1] for key, words in grid.items()}
    metric, *others = monitored_metrics(Probe(sweep).resolve_usable(expand_grid(grid)), "A search")
    if others:
        raise UserError(f"The trials would be scored by {metric} and by {others[0]}. Set trainer.monitor={metric}.")
    direction = "minimize" if metric in LOWER_IS_BETTER else "maximize"
    typed = any("hydra.sweeper.direction=" in word for word in as_written(sweep.hydra.overrides.hydra))
    if typed and sweep.hydra.sweeper.direction not in (direction, [direction]):
        raise UserError(
            f"Each trial gives its validation {metric}, which a search must {direction}. "
            "Leave hydra.sweeper.direction out, or choose another trainer.monitor."
        )
    return direction


def _check_stored_study(search: DictConfig, direction: str) -> None:
    """Refuse a stored study with the other direction, which Optuna would keep."""
    if search.storage is None:
        return
    import optuna

    for study in optuna.get_all_study_summaries(search.storage):
        if study.study_name == search.study_name and study.direction.name.lower() != direction:
            raise UserError(
                f"The study {search.study_name} was not made to {direction}, so it would seek the worst trial. "
                "Start another with hydra.sweeper.study_name=NAME."
            )
