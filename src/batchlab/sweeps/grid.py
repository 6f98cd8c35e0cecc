"""The jobs that a sweep's overrides stand for."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from batchlab.config.compose import as_written, plain_values
from batchlab.errors import UserError
from batchlab.sweeps.folder import apply_sweep_defaults

Grid = dict[str, list[str]]
"""The overrides of a sweep by key, with one override for each of the key's values."""
Job = dict[str, str]
"""The overrides of one job by key."""


def sweeper_name(hydra_node: Any) -> str:
    """Return the name of the sweeper's class."""
    return str(hydra_node.sweeper._target_).rpartition(".")[2]


def typed_overrides(config: DictConfig) -> list[str]:
    return as_written(config.hydra.overrides.task)


def sweep_overrides(config: DictConfig) -> list[str]:
    """Return the overrides in the sweeper's config, followed by the typed ones, which win."""
    params = config.hydra.sweeper.get("params") or {}
    return [*(f"{key}={values}" for key, values in params.items()), *typed_overrides(config)]


def parse_grid(overrides: Sequence[str], skip_intervals: bool = False) -> Grid:
    grid = {}
    for override in OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides(list(overrides)):
        key, element = override.key_or_group, override.get_key_element()
        if not override.is_sweep_override():
            grid[key] = [str(override.input_line)]
        elif override.is_discrete_sweep():
            grid[key] = [f"{element}={value}" for value in override.sweep_string_iterator()]
        elif not skip_intervals:
            raise UserError(f"{override.input_line} has no end of values. List some: {element}=A,B,C.")
    return grid


def expand_grid(grid: Grid) -> Iterator[Job]:
    """Yield a job for every combination of the grid's values."""
    return (dict(zip(grid, words, strict=True)) for words in itertools.product(*grid.values()))


def swept_keys(grid: Grid) -> list[str]:
    return [key for key, words in grid.items() if len(words) > 1]


def job_config(sweep: DictConfig, job: Job) -> DictConfig:
    return GlobalHydra.instance().config_loader().load_sweep_config(sweep, list(job.values()))


def job_values(config: DictConfig, resolve: bool = True) -> dict[str, Any]:
    """Return the settings of a sweep's job, from its composed config."""
    return apply_sweep_defaults(Path(config.hydra.sweep.dir), plain_values(config, resolve), typed_overrides(config))


def job_folder(config: DictConfig) -> Path:
    if as_written(config.hydra.sweep)["subdir"] != "${job_name:}":
        raise UserError("A race finds its runs by their settings, so it needs hydra.sweep.subdir='${job_name:}'.")
    return Path(config.hydra.sweep.dir, config.hydra.sweep.subdir).absolute()
