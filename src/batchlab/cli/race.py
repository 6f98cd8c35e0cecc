"""The `batchlab race` command."""

import argparse
from pathlib import Path
from typing import Any

from batchlab.cli.compare import add_goal
from batchlab.sweeps.command_line import race_arguments
from batchlab.sweeps.launching import launch

EXAMPLES = """\
examples:
  batchlab race dataset=folder dataset.root=photos/     the default settings against their few real rivals
  batchlab race dataset=folder dataset.root=photos/ --minutes 10
  batchlab race sampler=random,meta,hard --margin 0.005
  batchlab race sampler=random,meta optimizer.lr=0.001,0.003,0.01 --best-over optimizer.lr
  batchlab race --row 'sampler=meta loss.memory=512'    those rivals, and cross-batch memory

Give the same command again to resume. Other commands take the race's folder as its model."""


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "race",
        help="find the best sampler, loss or other setting, and train its model",
        description="Stop losers early, add replicates until the pick is within a margin of the best, and train it.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("words", nargs="*", metavar="KEY=A,B", help="candidates, and any `batchlab train` setting")
    parser.add_argument(
        "--row",
        action="append",
        default=[],
        metavar="'KEY=A KEY=B'",
        help="one more candidate, with its own settings",
    )
    add_goal(parser)
    parser.add_argument("--max-runs", type=int, metavar="N", help="the limit on runs (default: 30 a candidate)")
    parser.add_argument("--minutes", type=float, metavar="N", help="end within this time, with the best pick so far")
    for name, meaning in (("early-stop", "train every run to its last step"), ("final", "don't train the pick again")):
        parser.add_argument(
            f"--no-{name}", action="store_const", const=False, dest=name.replace("-", "_"), help=meaning
        )
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config files, samplers included")
    parser.set_defaults(handler=_race)


def _race(arguments: argparse.Namespace) -> None:
    names = ("margin", "confidence", "max_runs", "best_over", "minutes", "early_stop", "final")
    settings = {name: getattr(arguments, name) for name in names}
    flags = ["--config-dir", str(arguments.config_dir)] if arguments.config_dir else []
    launch([*flags, *race_arguments(arguments.words, arguments.row, **settings)])
