"""Composing the configs of a sweep's jobs, most of which differ only in values."""

import pickle
from collections.abc import Sequence
from functools import cache

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from batchlab.config.compose import as_written


class QuickComposer:
    """`load_sweep_config`, which reads and merges the files once for each choice of them."""

    def __init__(self, loader: ConfigLoader) -> None:
        self._compose, self._composed = loader.load_sweep_config, dict[tuple[str, ...], bytes]()
        self._parsed = cache(OverridesParser.create().parse_override)
        self._is_group = cache(lambda key: bool(loader.get_group_options(key)))

    def __call__(self, master_config: DictConfig, sweep_overrides: Sequence[str]) -> DictConfig:
        try:
            return self._with_values(master_config, list(map(self._parsed, sweep_overrides)))
        except (HydraException, OmegaConfBaseException, ValueError):  # Hydra words the error, or takes what this can't.
            return self._compose(master_config, list(sweep_overrides))

    def _with_values(self, master: DictConfig, overrides: list[Override]) -> DictConfig:
        if any(each.is_hydra_override() or each.is_sweep_override() for each in overrides):
            raise ValueError("Not the overrides of one job")
        files = [str(each.input_line) for each in overrides if self._is_group(each.key_or_group)]
        if (key := (*as_written(master.hydra.overrides.hydra), *files)) not in self._composed:
            self._composed[key] = pickle.dumps(self._compose(master, files))  # It loads faster than it is copied.
        config = pickle.loads(self._composed[key])
        ConfigLoaderImpl._apply_overrides_to_config(
            [each for each in overrides if each.input_line not in files], config
        )
        config.hydra.overrides.task = [each.input_line for each in overrides]
        naming = config.hydra.job.config.override_dirname
        config.hydra.job.override_dirname = get_overrides_dirname(
            overrides, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        OmegaConf.copy_cache(master, config)
        return config
