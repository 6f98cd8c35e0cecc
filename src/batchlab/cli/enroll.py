"""The command `batchlab enroll`."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import Answer, add_model_parser, add_texts, read_items
from batchlab.errors import first_few

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(
        commands, "enroll", _enroll, "make or change a gallery for identify", "staff --gallery staff.gallery"
    )
    parser.add_argument("words", nargs="*", metavar="PATH", help="files, or folders with a folder or a file a name")
    add_texts(parser)
    parser.add_argument("--gallery", type=Path, required=True, metavar="F.gallery", help="the file to make or change")
    parser.add_argument("--name", metavar="NAME", help="all the files are of this one")
    parser.add_argument("--remove", action="append", default=[], metavar="NAME", help="drop its items, before adding")


def _enroll(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    items = read_items(model, arguments.words, arguments.text)
    done = model.enroll(items, arguments.gallery, name=arguments.name, remove=arguments.remove)
    lines = [f"Removed {done.removed:,} items of {first_few(arguments.remove)}."] * bool(done.removed)
    lines += [f"Added {sum(done.added.values()):,} items of {first_few(done.added)}."] * bool(done.added)
    lines += [f"{done.skipped:,} items were there already."] * bool(done.skipped)
    lines.append(f"Now in {arguments.gallery}: names {len(done.names):,}, items {sum(done.names.values()):,}.")
    return asdict(done), lines
