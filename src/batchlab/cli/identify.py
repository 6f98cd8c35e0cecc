"""The command `batchlab identify`."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import PATHS, Answer, add_model_parser, add_threshold

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(
        commands, "identify", _identify, "find files' best matches in a gallery", "--gallery staff visitor.jpg"
    )
    parser.add_argument("words", nargs="+", metavar="PATH", help=PATHS)
    parser.add_argument(
        "--gallery", required=True, metavar="F.gallery", help="from enroll, or a folder as enroll takes it"
    )
    parser.add_argument("--top", type=int, default=5, metavar="N", help="names to show (default: 5)")
    add_threshold(parser, "the share of strangers that may be given a name (default: 0.01)")


def _identify(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    options = {name: getattr(arguments, name) for name in ("top", "far", "threshold")}
    results, lines = model.identify(arguments.words, arguments.gallery, **options), []
    for found in results:
        line = " (no threshold)" if found.threshold is None else f" (threshold {found.threshold:.4f})"
        lines.append(f"{found.item}: {'unknown' if found.name is None else found.name}{line}")
        lines += [f"  {match.score:7.4f}  {match.name}  {match.item}" for match in found.matches]
    return {"results": [asdict(found) for found in results]}, lines
