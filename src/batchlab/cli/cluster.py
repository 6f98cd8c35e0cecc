"""The command `batchlab cluster`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import PATHS, Answer, add_force, add_model_parser, read_items
from batchlab.errors import first_few

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(
        commands, "cluster", _cluster, "group items by class, or classes by likeness", "unsorted --out groups.csv"
    )
    parser.add_argument("words", nargs="+", metavar="PATH", help=f"{PATHS}, or files of texts")
    parser.add_argument("--out", type=Path, required=True, metavar="F.csv", help="the table to write")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--clusters", type=int, metavar="N", help="make so many (default: by the run's thresholds)")
    either.add_argument("--threshold", type=float, metavar="SCORE", help="join groups down to this mean score")
    either.add_argument("--superclasses", type=int, metavar="N", help="group the classes of labelled folders instead")
    add_force(parser)


def _cluster(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    options = {name: getattr(arguments, name) for name in ("out", "clusters", "threshold", "superclasses", "force")}
    groups = model.cluster(read_items(model, arguments.words, []), **options)
    sizes, noun = list(map(len, groups)), "items" if arguments.superclasses is None else "classes"
    line = f"{sum(sizes):,} {noun} in {len(sizes):,} groups, of {first_few(sizes, 8)}. Saved {arguments.out}"
    return {"out": str(arguments.out), "groups": groups}, [line]
