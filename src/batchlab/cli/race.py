"""The `batchlab race` command."""

import argparse
from pathlib import Path
from typing import Any

from batchlab.cli.compare import add_goal
from batchlab.sweeps.command_line import race_arguments
from batchlab.sweeps.launching import launch

EXAMPLES = """\
examples:
  batchlab race dataset=folder dataset.root=photos/     every sampler that suits the data and the loss
  batchlab race sampler=random,meta,hard --margin 0.005
  batchlab race sampler=random,meta optimizer.lr=0.001,0.003,0.01 --best-over optimizer.lr
  batchlab race --row 'sampler=meta loss.memory=512'    those samplers, and cross-batch memory

Give the same command again to resume."""


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "race",
        help="find the best sampler, or other setting, in as few runs as it takes",
        description="Add replicates and drop losers until no candidate can beat the pick by more than a margin.",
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
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config files, samplers included")
    parser.set_defaults(handler=_race)


def _race(arguments: argparse.Namespace) -> None:
    settings = {name: getattr(arguments, name) for name in ("margin", "confidence", "max_runs", "best_over")}
    flags = ["--config-dir", str(arguments.config_dir)] if arguments.config_dir else []
    launch([*flags, *race_arguments(arguments.words, arguments.row, **settings)])
