"""The command `batchlab export`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import Answer, add_force, add_model_parser

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(
        commands, "export", _export, "write the model as ONNX, or for sentence-transformers", "--out faces.onnx"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="F.onnx", help="the file or the folder to write")
    parser.add_argument("--format", choices=("onnx", "sentence-transformers"), default="onnx")
    parser.add_argument(
        "--no-preprocessing",
        dest="preprocessing",
        action="store_false",
        help="leave the run's transform, VAD or crops to whoever uses the file",
    )
    add_force(parser)


def _export(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    options = {name: getattr(arguments, name) for name in ("preprocessing", "force", "format")}
    if (difference := model.export(arguments.out, **options)) is None:
        return {"out": str(arguments.out)}, [
            f"Saved {arguments.out}. Load it with SentenceTransformer({str(arguments.out)!r})."
        ]
    return {"out": str(arguments.out), "largest_difference": difference}, [
        f"Saved {arguments.out}. onnxruntime's embeddings differ from torch's by at most {difference:.1e}.",
        "Its metadata says how to frame or align its inputs, and what else the run does to items and scores.",
    ]
