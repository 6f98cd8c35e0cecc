"""The command `batchlab identify`."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import PATHS, Answer, add_model_parser, add_threshold, note_files_among, read_items

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(
        commands, "identify", _identify, "find files' best matches in a gallery", "--gallery staff visitor.jpg"
    )
    parser.add_argument("words", nargs="*", metavar="ITEM", help=f"{PATHS}. For a model of text, texts")
    parser.add_argument("--file", action="append", default=[], metavar="F", help="a file of items, such as of texts")
    parser.add_argument(
        "--gallery", required=True, metavar="F.gallery", help="from enroll, or a folder as enroll takes it"
    )
    parser.add_argument("--top", type=int, default=5, metavar="N", help="names to show (default: 5)")
    add_threshold(parser, "the share of strangers that may be given a name (default: 0.01)")


def _identify(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    options = {name: getattr(arguments, name) for name in ("top", "far", "threshold")}
    note_files_among(model, arguments.words, "For the texts in it, use --file.")
    items = [*arguments.words, *read_items(model, arguments.file, [])]
    results, lines = model.identify(items, *read_items(model, [arguments.gallery], []), **options), []
    for found in results:
        line = " (no threshold)" if found.threshold is None else f" (threshold {found.threshold:.4f})"
        lines.append(f"{found.item}: {'unknown' if found.name is None else found.name}{line}")
        lines += [f"  {each.score:7.4f}  {'  '.join(dict.fromkeys([each.name, each.item]))}" for each in found.matches]
    return {"results": [asdict(found) for found in results]}, lines
