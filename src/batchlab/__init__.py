"""Metric-learning experiments: train embeddings and find out which batch sampler suits your data."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.errors import UserError
from batchlab.system.version import __version__

if TYPE_CHECKING:
    from batchlab.data.corpus import Corpus
    from batchlab.inference import TrainedModel

__all__ = ["UserError", "__version__", "load", "train"]


def train(*overrides: str, data: "Corpus | None" = None, folder: str | Path | None = None) -> dict[str, Any]:
    """One run of `batchlab train`, from Python. Returns what its metrics.json holds.

    Args:
        overrides: As on the command line, such as "sampler=meta".
        data: From `batchlab.data.in_memory`, in place of a dataset on disk.
        folder: The run folder. By default `outputs/<date>/<time>`. If it holds this run, unfinished, it resumes.
    """
    # Imported here, so that `batchlab.samplers` loads neither torch nor Hydra.
    from batchlab.config.compose import compose, request_of
    from batchlab.config.overrides import explained
    from batchlab.experiment import run

    arguments = [*([] if data is None else ["dataset=tensor"]), *overrides]
    with explained(arguments):
        config = compose(arguments)
    if config.hydra.sweeper.get("params"):
        raise UserError(f"These settings make a sweep. Run it as a command: batchlab train {' '.join(overrides)}")
    if folder is None:  # A loop of small runs can start two in one second.
        names = (f"{config.hydra.run.dir}{f'-{number}' if number > 1 else ''}" for number in count(1))
        folder = next(name for name in names if not Path(name, "metrics.json").exists())
    return run(request_of(config, config.hydra, data_from_python=data is not None), Path(folder).absolute(), data)


def load(run: str | Path, *, device: str = "auto", trust: bool = False) -> "TrainedModel":
    """The model of a finished run, which needs nothing but that folder.

    Args:
        trust: Let the folder's settings build classes from outside batchlab, such as a model of your own.
    """
    from batchlab.inference import TrainedModel

    return TrainedModel(run, device, trust)
