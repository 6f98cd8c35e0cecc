"""Building the loggers that a config names."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from batchlab.compute.ranks import Ranks
from batchlab.config.components import instantiate
from batchlab.config.trust import logger_section
from batchlab.config.validate import Config
from batchlab.errors import UserError, install_hint
from batchlab.runs.folder import RunFolder
from batchlab.training.loggers import ConsoleLogger, HistoryLogger, Logger
from batchlab.training.trackers.guard import Guarded
from batchlab.training.trackers.mlflow import MLflowLogger
from batchlab.training.trackers.tensorboard import TensorBoardLogger
from batchlab.training.trackers.wandb import WandbLogger

TRACKERS: dict[str, type[Logger]] = {"tensorboard": TensorBoardLogger, "mlflow": MLflowLogger, "wandb": WandbLogger}
"""The shipped loggers by the name of their package, which is also the name of their extra."""


def build_loggers(config: Config, folder: RunFolder, ranks: Ranks) -> list[Logger]:
    """Return the main rank's loggers, and none on the other ranks. No logger writes before it is started."""
    entries = config.trainer.loggers
    named = [_build(entry) for place, entry in enumerate(entries) if entry not in entries[:place]]
    return [HistoryLogger(folder.history), ConsoleLogger(), *named] if ranks.is_main else []


def _build(entry: str | Mapping[str, Any]) -> Guarded:
    if isinstance(entry, str) and entry in TRACKERS:
        # A folder of that name, as W&B leaves behind, would pass for the package.
        if getattr(find_spec(entry), "origin", None) is None:
            raise UserError(f"The logger {entry} needs its package. {install_hint(entry)}")
        return Guarded(entry, TRACKERS[entry]())
    if (section := logger_section(entry)) is None:
        raise UserError(
            f"trainer.loggers has {entry}. Each must be {', '.join(TRACKERS)} or a class, such as "
            "'trainer.loggers=[mlflow,my_module.MyLogger]'."
        )
    if not isinstance(logger := instantiate("trainer.loggers", section), Logger):
        raise UserError(f"trainer.loggers has {section['_target_']}. Make it a subclass of batchlab.training.Logger.")
    return Guarded(section["_target_"], logger)
