"""The arguments and the output, as text or JSON, of the commands that use a finished run."""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.errors import Note, UserError
from batchlab.system.machine import import_quickly

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel

Answer = tuple[dict[str, Any], list[str]]
"""A command's result, as a dict for programs and as lines for people."""
Command = Callable[["TrainedModel", argparse.Namespace], Answer]
PATHS = "files, or folders of them"


def add_model_parser(commands: Any, name: str, command: Command, summary: str, example: str) -> argparse.ArgumentParser:
    epilog = f"example: batchlab {name} runs/faces {example}"
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", epilog=epilog)
    parser.add_argument("run", type=Path, metavar="RUN", help="the folder of a finished run")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 or mps (default: the fastest)")
    parser.add_argument("--trust", action="store_true", help="let its settings run code from outside batchlab")
    if name != "export":
        align = "find and align the face in each picture (default: as the run did)"
        parser.add_argument("--align", action=argparse.BooleanOptionalAction, help=align)
        parser.add_argument("--detector", metavar="F.onnx", help="YuNet (default: the run's own, or a download)")
        parser.add_argument("--channel", type=int, metavar="N", help="of audio files, from 0 (default: their mean)")
    parser.set_defaults(handler=partial(_answer, command), align=None, detector=None, channel=None)
    return parser


def add_texts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--text", action="append", default=[], help="for a model of text: one text. Repeatable")


def read_items(model: "TrainedModel", paths: list[str], texts: list[str]) -> list[Any]:
    """Return the items that a command names. Whether a word is a path follows from its place alone."""
    if model.modality == "texts":
        return [*map(Path, paths), *texts]
    if texts:
        raise UserError(f"This model takes {model.modality}, and no texts. Name files.")
    return list(paths)


def note_files_among(model: "TrainedModel", words: list[str], way_out: str) -> None:
    """Say so if a model of text gets the name of a file as a text."""
    if model.modality == "texts" and (files := [word for word in words if os.path.isfile(word)]):  # noqa: PTH113
        warnings.warn(f"{files[0]} is taken as a text, and not as a file. {way_out}", Note, stacklevel=2)


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace files that this command did not write")


def add_threshold(parser: argparse.ArgumentParser, far: str) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--far", type=float, metavar="RATE", help=far)
    either.add_argument("--threshold", type=float, metavar="SCORE", help="in place of a fitted one")


def _answer(command: Command, arguments: argparse.Namespace) -> None:
    """Load the model, run the command and print its answer. Everything else goes to standard error."""
    remarks: dict[str, list[str]] = {"warnings": [], "notes": []}

    def remark(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        kind = "note" if issubclass(category, Note) else "warning"
        remarks[f"{kind}s"].append(str(message))
        print(f"{kind}: {message}", file=sys.stderr)

    import_quickly("batchlab.inference")
    from batchlab.inference import TrainedModel

    with warnings.catch_warnings(), redirect_stdout(sys.stderr):
        warnings.showwarning = remark
        inputs = arguments.align, arguments.detector, arguments.channel
        model = TrainedModel(arguments.run, arguments.device, arguments.trust, *inputs)
        answer, lines = command(model, arguments)
    text = json.dumps(answer | remarks, indent=2) if arguments.json else "\n".join(lines)
    print(text.encode(encoding := sys.stdout.encoding or "utf-8", "backslashreplace").decode(encoding))
