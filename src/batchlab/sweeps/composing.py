"""Composing the configs of a sweep's jobs, most of which differ only in values."""

import pickle
from contextlib import suppress
from functools import lru_cache

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from batchlab.config.compose import as_written


class SweepConfigLoader(ConfigLoaderImpl):
    """A config loader that reads and merges the files once for each choice of them, not once for each job."""

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self._composed: dict[tuple[str, ...], bytes] = {}
        self._is_group: dict[str, bool] = {}

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        with suppress(HydraException, OmegaConfBaseException, ValueError):  # Hydra words the error below.
            overrides = list(map(_parse_override, sweep_overrides))
            are_plain = not any(each.is_hydra_override() or each.is_sweep_override() for each in overrides)
            if are_plain and not master_config.hydra.searchpath:  # `get_group_options` does not look there.
                return self._compose_from_cache(master_config, overrides)
        return super().load_sweep_config(master_config, sweep_overrides)

    def _compose_from_cache(self, master: DictConfig, overrides: list[Override]) -> DictConfig:
        for name in {each.key_or_group for each in overrides} - self._is_group.keys():
            self._is_group[name] = bool(self.get_group_options(name))
        files = [str(each.input_line) for each in overrides if self._is_group[each.key_or_group]]
        if (key := (*as_written(master.hydra.overrides.hydra), *files)) not in self._composed:
            self._composed[key] = pickle.dumps(super().load_sweep_config(master, files))
        config = pickle.loads(self._composed[key])  # Faster than a deep copy.
        self._apply_overrides_to_config([each for each in overrides if each.input_line not in files], config)
        config.hydra.overrides.task = [each.input_line for each in overrides]
        naming = config.hydra.job.config.override_dirname
        config.hydra.job.override_dirname = get_overrides_dirname(
            overrides, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        OmegaConf.copy_cache(master, config)
        return config


@lru_cache(maxsize=1024)
def _parse_override(word: str) -> Override:
    return OverridesParser.create().parse_override(word)
