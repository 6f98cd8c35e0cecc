"""The `batchlab` command. torch is imported only once there is work to do, so help is answered at once."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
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

Hydra's own flags work too: --cfg job prints every setting, and --config-dir DIR adds your own config files."""


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = _parser()
    arguments, unparsed = parser.parse_known_args(argv)
    if arguments.command != "train":  # Hydra has flags of its own, and parses that command again.
        if flags := [word for word in unparsed if word.startswith("-")]:
            parser.error(f"unrecognized arguments: {' '.join(flags)}")
        arguments.overrides += unparsed
    # As `python script.py` does, so that a `_target_` can name a module of the user's.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        if arguments.command == "train":
            _train(argv[1:])
        else:
            _inspect(arguments.overrides, arguments.config_dir)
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
    train.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings to change")
    train.add_argument("-m", "--multirun", action="store_true", help="run every combination of KEY=A,B,C")

    inspect = commands.add_parser(
        "inspect",
        help="show what each sampler would do on this data, with no training",
        description="Compare all the samplers on the training labels, at the same number of steps.",
        epilog="example: batchlab inspect dataset=folder dataset.root=photos/ batch_size=64 group_size=2",
    )
    inspect.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="the settings of `batchlab train`")
    inspect.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config files, samplers included")
    return parser


def _train(arguments: Sequence[str]) -> None:
    OmegaConf.register_new_resolver("job_name", _job_name, replace=True)
    with explained(arguments), _command_line(arguments):
        hydra.main(str(conf_folder()), "config", version_base="1.3")(task)()


def _inspect(overrides: Sequence[str], config_dir: Path | None) -> None:
    from batchlab.inspection import inspect

    inspect(overrides, config_dir)


def task(config: DictConfig) -> float | None:
    """One job. It returns the validation score that `trainer.monitor` names, for Hydra's sweepers."""
    from batchlab.experiment import run

    job = HydraConfig.get()
    try:
        metrics = run(config, job, Path(job.runtime.output_dir))
    except UserError as error:
        if job.mode == RunMode.MULTIRUN:  # The sweep goes on, and Hydra raises only its first error at the end.
            print(f"This job failed: {error}", file=sys.stderr, flush=True)
        raise
    return metrics["validation"].get(metrics["monitor"])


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
