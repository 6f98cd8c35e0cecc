"""The `batchlab` command. torch is imported only once there is work to do, so help is answered at once."""

import argparse
import gc
import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from batchlab import __version__
from batchlab.config import conf_folder, plain_values
from batchlab.errors import UserError
from batchlab.identity import job_name
from batchlab.overrides import config_groups, explained

TRAIN_EXAMPLES = """\
examples:
  batchlab train sampler=hierarchical
  batchlab train dataset=folder dataset.root=photos/ trainer.steps=2000
  batchlab train -m sampler=random,meta seed=0,1,2
  batchlab train experiment=compare_samplers

Hydra's own flags work too: --cfg job prints every setting, and --config-dir DIR adds your own config files."""


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = _parser()
    arguments, unparsed = parser.parse_known_args(argv)
    if arguments.command != "train":  # Hydra has flags of its own, and parses that command again.
        if flags := [word for word in unparsed if word.startswith("-")]:
            parser.error(f"unrecognized arguments: {' '.join(flags)}")
        arguments.words += unparsed
    # As `python script.py` does, so that a `_target_` can name a module of the user's.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        if arguments.command == "train":
            _train(argv[1:])
        elif arguments.command == "inspect":
            _inspect(arguments.words, arguments.config_dir)
        else:
            folders = [Path(word).expanduser() for word in arguments.words]
            _compare(folders, arguments.out, arguments.metric, arguments.baseline)
    except (UserError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="batchlab", description="Metric-learning experiments.")
    parser.add_argument("--version", action="version", version=f"batchlab {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")

    choices = "\n".join(f"  {group}={'|'.join(names)}" for group, names in config_groups().items())
    train = commands.add_parser(
        "train",
        help="train and score a model, or a sweep of them",
        description="Train an embedding model, and score it on held-out data.",
        epilog=f"choices:\n{choices}\n\n{TRAIN_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    train.add_argument("words", nargs="*", metavar="KEY=VALUE", help="settings to change")
    train.add_argument("-m", "--multirun", action="store_true", help="run every combination of KEY=A,B,C")

    inspect = commands.add_parser(
        "inspect",
        help="show what each sampler would do on this data, with no training",
        description="Compare all the samplers on the training labels, at the same number of steps.",
        epilog="example: batchlab inspect dataset=folder dataset.root=photos/ batch_size=64 group_size=2",
    )
    inspect.add_argument("words", nargs="*", metavar="KEY=VALUE", help="the settings of `batchlab train`")
    inspect.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config files, samplers included")

    compare = commands.add_parser(
        "compare",
        help="say which setting is best, and how surely, from run or sweep folders",
        description="Rank runs by validation, and write report.html, report.md and summary.csv.",
    )
    compare.add_argument("words", nargs="+", metavar="DIR", help="folders of runs or sweeps, or folders above those")
    compare.add_argument("--metric", help="rank by this, such as eer (default: what the runs monitored)")
    compare.add_argument("--baseline", metavar="ROW", help="set the others against this row (default: the best)")
    compare.add_argument("--out", type=Path, metavar="DIR", help="default: the one DIR, or outputs/reports/DATE/TIME")
    return parser


class SweepWatcher(Callback):
    """Notes a sweep's folder. Hydra calls nothing at the end of a sweep in which a job failed, so it can't report."""

    folder: ClassVar[Path | None] = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        SweepWatcher.folder = Path(config.hydra.sweep.dir).absolute()


def _train(arguments: Sequence[str]) -> None:
    OmegaConf.register_new_resolver("job_name", _job_name, replace=True)
    SweepWatcher.folder = None
    try:
        with explained(arguments), _command_line(arguments):
            hydra.main(str(conf_folder()), "config", version_base="1.3")(task)()
    except Exception:
        _report_sweep()
        raise
    _report_sweep()


def _report_sweep() -> None:
    folder = SweepWatcher.folder
    if folder is not None and any(folder.glob("**/metrics.json")):
        _compare([folder])


def _compare(
    folders: Sequence[Path], out: Path | None = None, metric: str | None = None, baseline: str | None = None
) -> None:
    from batchlab.report.writing import write_report

    dated = Path("outputs/reports", time.strftime("%Y-%m-%d/%H-%M-%S"))
    write_report(folders, (out or (folders[0] if len(folders) == 1 else dated)).absolute(), metric, baseline)


def _inspect(overrides: Sequence[str], config_dir: Path | None) -> None:
    from batchlab.inspection import inspect

    inspect(overrides, config_dir)


def task(config: DictConfig) -> float | None:
    """One job. It returns the validation score that `trainer.monitor` names, for Hydra's sweepers."""
    from batchlab.experiment import run

    job = HydraConfig.get()
    try:
        metrics = run(config, job, Path(job.runtime.output_dir))
    except Exception as error:
        if job.mode == RunMode.MULTIRUN:  # The sweep goes on, and Hydra raises only its first error at the end.
            print(f"This job failed: {error}", file=sys.stderr, flush=True)
            _release_frames(error)
        raise
    finally:
        gc.collect()  # A sweep's jobs share a process, and a model sits in reference cycles.
    return metrics["validation"].get(metrics["monitor"])


def _release_frames(error: BaseException | None) -> None:
    """Hydra keeps a job's error until the sweep ends, and its traceback would keep the job's model and data."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__


def _job_name(*, _root_: DictConfig) -> str:
    return job_name(plain_values(_root_, resolve=False), _root_.hydra.runtime.choices)


@contextmanager
def _command_line(arguments: Sequence[str]) -> Iterator[None]:
    """Hydra reads sys.argv, and prints errors and exits unless this variable tells it to raise them."""
    argv, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR")
    # Hydra's parser takes the overrides only as one unbroken run, so -m goes first wherever it was typed.
    sys.argv = ["batchlab train", *sorted(arguments, key=lambda word: word not in ("-m", "--multirun"))]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = argv
        if full_error is None:
            del os.environ["HYDRA_FULL_ERROR"]
        else:
            os.environ["HYDRA_FULL_ERROR"] = full_error
