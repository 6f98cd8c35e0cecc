"""The `batchlab` command. torch is imported only once there is work to do, so help is answered at once."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from batchlab.cli.model_command import add_model_commands, use_model
from batchlab.config.compose import config_groups
from batchlab.config.trust import find_modules_here
from batchlab.errors import UserError
from batchlab.sweeps.folder import SweepWatcher
from batchlab.sweeps.launching import launch
from batchlab.system.machine import import_quickly
from batchlab.system.version import __version__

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
        takes_words = arguments.command not in ("verify", "export")
        if flags := [word for word in unparsed if word.startswith("-") or not takes_words]:
            parser.error(f"unrecognized arguments: {' '.join(flags)}")
        arguments.words = [*arguments.words, *unparsed]
    find_modules_here()
    try:
        if arguments.command == "train":
            _train(argv[1:])
        elif arguments.command == "resume":
            _resume(arguments.folder, arguments.words, arguments.trust)
        elif arguments.command == "inspect":
            _inspect(arguments.words, arguments.config_dir)
        elif arguments.command != "compare":
            use_model(arguments)
        else:
            folders = [Path(word).expanduser() for word in arguments.words]
            _compare(folders, arguments.out, arguments.metric, arguments.baseline)
    except (UserError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print("Interrupted.", file=sys.stderr)
        return 128 + getattr(stop, "number", signal.SIGINT)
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

    resume = commands.add_parser(
        "resume",
        help="carry on with a run or a sweep that was stopped",
        description="Carry on from the last checkpoint, with the settings that the folder holds.",
        epilog="example: batchlab resume outputs/DATE/TIME trainer.steps=5000",
    )
    resume.add_argument("folder", type=Path, metavar="DIR", help="the folder of a run or a sweep")
    resume.add_argument(
        "words", nargs="*", default=[], metavar="KEY=VALUE", help="a larger budget, workers, the device, paths"
    )
    resume.add_argument("--trust", action="store_true", help="let the folder's settings run code from outside batchlab")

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
    add_model_commands(commands)
    return parser


def _train(arguments: Sequence[str]) -> None:
    with _reporting_a_sweep():
        launch(arguments)


def _resume(folder: Path, overrides: Sequence[str], trust: bool) -> None:
    from batchlab.sweeps.resuming import resume

    with _reporting_a_sweep():
        resume(folder.expanduser().absolute(), overrides, trust)


@contextmanager
def _reporting_a_sweep() -> Iterator[None]:
    """Also after a job has failed, but not after Ctrl-C."""
    SweepWatcher.folder = None
    try:
        yield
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
    import_quickly("batchlab.report.writing")
    from batchlab.report.writing import write_report

    dated = Path("outputs/reports", time.strftime("%Y-%m-%d/%H-%M-%S"))
    write_report(folders, (out or (folders[0] if len(folders) == 1 else dated)).absolute(), metric, baseline)


def _inspect(overrides: Sequence[str], config_dir: Path | None) -> None:
    from batchlab.sweeps.inspection import inspect

    inspect(overrides, config_dir)
