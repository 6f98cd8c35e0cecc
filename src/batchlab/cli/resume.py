"""The `batchlab resume` command."""

import argparse
from pathlib import Path
from typing import Any


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "resume",
        help="resume a run or a sweep that was stopped",
        description="Resume from the last checkpoint, with the settings that the folder holds.",
        epilog="example: batchlab resume outputs/DATE/TIME trainer.steps=5000",
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder of a run or a sweep")
    parser.add_argument(
        "words", nargs="*", default=[], metavar="KEY=VALUE", help="a larger budget, workers, the device, paths"
    )
    parser.add_argument("--trust", action="store_true", help="let the folder's settings run code from outside batchlab")
    parser.set_defaults(handler=_resume)


def _resume(arguments: argparse.Namespace) -> None:
    from batchlab.sweeps.resuming import resume

    resume(arguments.folder.expanduser().absolute(), arguments.words, arguments.trust)
