"""Metric-learning experiments: train embeddings and find out which batch sampler suits your data."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.errors import UserError
from batchlab.system.version import __version__

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel

__all__ = ["UserError", "__version__", "compare", "load", "race", "train"]


def train(*overrides: str, data: Any = None, folder: str | Path | None = None, force: bool = False) -> dict[str, Any]:
    """Train and score one run, as `batchlab train` does, and return the contents of its metrics.json.

    Args:
        overrides: Settings as on the command line, such as "sampler=meta".
        data: A Hugging Face dataset, or one from `batchlab.data.in_memory`, in place of a dataset on disk.
        folder: The run folder. By default `hydra.run.dir`. If it holds this run, unfinished, it resumes.
        force: Replace files in that folder that batchlab did not write.
    """
    # Imported here, so that `batchlab.samplers` loads neither torch nor Hydra.
    from batchlab.builders.corpus import choice_for
    from batchlab.config.compose import as_written, compose, make_request
    from batchlab.config.overrides import explain_override_errors
    from batchlab.config.quoting import quote_paths
    from batchlab.experiment import run
    from batchlab.report.result import RunResult

    arguments = [*([] if data is None else [f"dataset={choice_for(data)}"]), *quote_paths(overrides)]
    with explain_override_errors(arguments):
        config = compose(arguments)
    if config.hydra.sweeper.get("params"):
        raise UserError(f"These settings make a sweep. Run it as a command: batchlab train {' '.join(overrides)}")
    if folder is None and "${now:" not in as_written(config.hydra.run)["dir"]:
        folder = config.hydra.run.dir
    elif folder is None:  # A loop of small runs can start two in one second.
        names = (f"{config.hydra.run.dir}{f'-{number}' if number > 1 else ''}" for number in count(1))
        folder = next(name for name in names if not Path(name, "metrics.json").exists())
    request, path = make_request(config, config.hydra, data is not None), Path(folder).expanduser().absolute()
    return RunResult(run(request, path, data, force), path)


def race(
    *overrides: str,
    margin: float | None = None,
    confidence: float | None = None,
    max_runs: int | None = None,
    best_over: str | None = None,
    rows: Sequence[str] = (),
    folder: str | Path | None = None,
    minutes: float | None = None,
    early_stop: bool = True,
    final: bool = True,
) -> dict[str, Any]:
    """Run a race, as `batchlab race` does, and return the contents of verdict.json. A notebook shows the report.

    Args:
        overrides: Settings as on the command line, such as "sampler=random,meta".
        rows: Further candidates, such as ["sampler=meta loss.memory=512"].
        folder: The sweep folder. By default one in `outputs/sweeps/races/` that is named from the overrides.
        minutes: A limit on the time of the whole race.
        early_stop: Narrow the candidates down on partial runs.
        final: Train the pick once more, so that `batchlab.load` takes the folder.
    """
    from batchlab.config.quoting import quote_value
    from batchlab.sweeps.command_line import race_arguments
    from batchlab.sweeps.launching import launch

    words = [*overrides, *([] if folder is None else [f"hydra.sweep.dir={quote_value(Path(folder).expanduser())}"])]
    arguments = race_arguments(
        words,
        [rows] if isinstance(rows, str) else rows,
        margin=margin,
        confidence=confidence,
        max_runs=max_runs,
        best_over=best_over,
        minutes=minutes,
        early_stop=None if early_stop else False,
        final=None if final else False,
    )
    return launch(arguments)


def compare(
    *folders: str | Path,
    metric: str | None = None,
    baseline: str | None = None,
    margin: float | None = None,
    confidence: float | None = None,
    best_over: str | None = None,
    rename: Mapping[str, str] | None = None,
    formats: Sequence[str] = (),
    out: str | Path | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Compare runs, as `batchlab compare` does, and return the contents of verdict.json. A notebook shows the report.

    Args:
        formats: Further formats to write, from "pdf", "svg" and "tex".
        out: The folder to write the report to. Without it, nothing is written or printed.
        force: Replace files there that batchlab did not write.
    """
    from batchlab.comparison.options import Options
    from batchlab.report.writing import Report, write_report

    if not folders or (formats and out is None):
        raise UserError("Name the folders to compare, and for any formats, the folder to write to: out='report'.")
    renames = [f"{old}={new}" for old, new in (rename or {}).items()]
    kinds = formats.split(",") if isinstance(formats, str) else formats
    options = Options(metric, baseline, margin, confidence, best_over, renames, kinds)
    paths = [Path(folder).expanduser() for folder in folders]
    return Report(paths, options) if out is None else write_report(paths, Path(out).expanduser(), options, force)


def load(
    run: str | Path,
    *,
    device: str = "auto",
    trust: bool = False,
    align: bool | None = None,
    detector: str | Path | None = None,
    channel: int | None = None,
) -> "TrainedModel":
    """Load the model of a finished run. It needs nothing but the run folder.

    Args:
        trust: Let the folder's settings build classes from outside batchlab, such as a model of your own.
        align: Find and align the face in each picture. By default, as the run did.
        detector: The ONNX file of YuNet. By default the run's own, or else it is downloaded.
        channel: The channel to take of each audio file, from 0. By default their mean.
    """
    from batchlab.inference import TrainedModel

    return TrainedModel(run, device, trust, align, detector, channel)
