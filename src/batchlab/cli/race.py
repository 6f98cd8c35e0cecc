"""`batchlab race`"""

import argparse
from pathlib import Path
from typing import Any

from batchlab.cli.compare import add_goal
from batchlab.sweeps.launching import launch, race_arguments
from batchlab.sweeps.reporting import with_a_report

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
        description="Add replicates and drop losers until no row can beat the pick by more than a margin.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("words", nargs="*", metavar="KEY=A,B", help="the rows, and any setting of `batchlab train`")
    parser.add_argument(
        "--row", action="append", default=[], metavar="'KEY=A KEY=B'", help="one more row, with settings of its own"
    )
    add_goal(parser)
    parser.add_argument("--max-runs", type=int, metavar="N", help="stop after so many runs (default: 30 a row)")
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config files, samplers included")
    parser.set_defaults(handler=_race)


def _race(arguments: argparse.Namespace) -> None:
    settings = {name: getattr(arguments, name) for name in ("margin", "confidence", "max_runs", "best_over")}
    flags = ["--config-dir", str(arguments.config_dir)] if arguments.config_dir else []
    with_a_report(lambda: launch([*flags, *race_arguments(arguments.words, arguments.row, **settings)]))
