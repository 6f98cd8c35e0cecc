"""`hydra/launcher=local`. Every Hydra program on the machine imports this file, so batchlab is imported on use."""

from collections.abc import Sequence
from dataclasses import dataclass

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


@dataclass
class LocalConf:
    _target_: str = "hydra_plugins.batchlab_local.LocalLauncher"
    jobs: int | None = None  # Jobs at a time. By default as many as the cores, the GPUs and the memory allow.
    threads: int = 1  # Threads of each job. They change how sums are rounded, so they never follow `jobs`.


class LocalLauncher(Launcher):
    def __init__(self, jobs: int | None = None, threads: int = 1) -> None:
        self._settings = jobs, threads

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from batchlab.sweeps.local.launcher import SideBySide

        self._launcher = SideBySide(hydra_context, task_function, *self._settings)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        return self._launcher.launch(job_overrides, initial_job_idx)


ConfigStore.instance().store(group="hydra/launcher", name="local", node=LocalConf, provider="batchlab")
