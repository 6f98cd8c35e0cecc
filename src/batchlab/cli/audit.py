"""The command `batchlab audit`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import Answer, add_force, add_model_parser

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(commands, "audit", _audit, "find wrong labels, duplicates and leaks", "--out audit")
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help="other data than the run's, as for evaluate")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets the tables and the page")
    add_force(parser)


def _audit(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    from batchlab.report.audit import SECTIONS

    found = model.audit(*arguments.words, out=arguments.out, force=arguments.force)
    lines = [f"Likely faults among {found['items']:,} items in {found['classes']:,} classes:"]
    for name, (heading, _) in SECTIONS.items():
        count = "not looked for, as the data is not split" if name == "leaks" and found["splits"] == 1 else found[name]
        lines.append(f"  {heading}: {count}")
    return found, [*lines, f"See {arguments.out / 'audit.html'}, and the tables beside it."]
