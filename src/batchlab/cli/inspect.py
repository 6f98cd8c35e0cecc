"""The `batchlab inspect` command."""

import argparse
from pathlib import Path
from typing import Any

from batchlab.cli.model_command import add_force


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "inspect",
        help="show what each sampler would do on this data, with no training",
        description="Compare all the samplers on the training labels, at the same number of steps.",
        epilog="example: batchlab inspect dataset=folder dataset.root=photos/ batch_size=64 group_size=2",
    )
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help="the settings of `batchlab train`")
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config files, samplers included")
    add_force(parser)
    parser.set_defaults(handler=_inspect)


def _inspect(arguments: argparse.Namespace) -> None:
    from batchlab.sweeps.inspection import inspect_samplers

    inspect_samplers(arguments.words, arguments.config_dir, arguments.force)
