"""`hydra/sweeper=race`. Every Hydra program on the machine imports this file, so batchlab is imported on use."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from hydra_plugins import batchlab_local


@dataclass
class RaceConf:
    _target_: str = "hydra_plugins.batchlab_race.RaceSweeper"
    margin: float | None = None  # By default it depends on the metric.
    confidence: float = 0.95
    max_runs: int | None = None  # By default it depends on the number of candidates.
    best_over: str | None = None
    rows: list[str] = field(default_factory=list)  # Further candidates, each as overrides with spaces between.
    minutes: float | None = None  # A limit on the time of the whole race.
    early_stop: bool = True
    final: bool = True  # Train the pick once more, into best/.
    params: dict[str, str] | None = None


class RaceSweeper(Sweeper):
    def __init__(self, **settings: Any) -> None:
        """Ignore the settings. The race reads them from the config, where a callback may have changed them."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from batchlab.errors import UserError
        from batchlab.sweeps.sweep import Sweep

        if not isinstance(task_function, Sweep):
            raise UserError("hydra/sweeper=race races batchlab's own runs. Use batchlab race.")
        self._sweep = task_function
        typed: Any = OmegaConf.to_container(config.hydra.overrides.hydra)
        chosen = any(word.startswith("hydra/launcher=") for word in typed)
        if chosen or config.hydra.runtime.choices["hydra/launcher"] != "basic":
            self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)
        else:
            self.launcher = batchlab_local.LocalLauncher()
            self.launcher.setup(hydra_context=hydra_context, task_function=task_function, config=config)

    def sweep(self, arguments: list[str]) -> None:
        from batchlab.system.machine import import_quickly

        import_quickly("batchlab.sweeps.racing")
        from batchlab.sweeps.racing import run_race

        run_race(self._sweep)


ConfigStore.instance().store(group="hydra/sweeper", name="race", node=RaceConf, provider="batchlab")
